// Each scenario goes to just under one threshold and then over it, so that a move in either direction changes a replay.
import pMap from 'p-map';
import { calling, script, times, until } from '../stage.js';

const KB = 1024;
const sessionRuns = (runs) => runs.filter(({ type }) => type === 'loopSession');

async function tailBytes({ build, client, handle }) {
  const { RunFold } = await build.load('src/store/history/run-fold.js');
  const fold = new RunFold(client, handle.workflowId);
  await fold.add((await handle.fetchHistory()).events);
  return fold.tail.bytes;
}

/** Grows the log of a session's first run to within a few bytes of `target`. */
async function fillTo(stage, target) {
  await stage.session.ask('x');
  const before = await tailBytes(stage);
  await stage.session.ask('x');
  let size = await tailBytes(stage);
  const overhead = size - before;
  while (target - size > overhead) {
    const room = target - size - overhead;
    await stage.session.ask('x'.repeat(room > 120_000 ? 100_000 : room));
    size = await tailBytes(stage);
  }
}

export async function idleTail(stage) {
  await stage.deploy({ compaction: false });
  await fillTo(stage, 256 * KB - 50);
  await stage.ask();
  await stage.rollOver(() => {});
  await stage.ask();
}

export async function rolloverEvents(stage) {
  await stage.deploy();
  for (const steps of [60, 45]) await stage.ask(...times(steps, () => calling('look')));
}

export async function runBytes(stage) {
  await stage.deploy({ compaction: false });
  await fillTo(stage, 2 * KB * KB - 50);
  await stage.ask();
  await until(async () => sessionRuns(await stage.runs()).length > 1);
}

/** The server suggests a rollover once a history holds 4 MB. */
export async function rolloverSuggested(stage) {
  await stage.deploy();
  await stage.ask();
  await stage.rollOver(() => stage.handle.signal('send', { text: 'x'.repeat(400 * KB) }));
  await stage.ask();
}

async function rollOverWithTail(stage, bytes) {
  await stage.deploy({}, { housekeeping: { rolloverEvents: 66 } });
  await fillTo(stage, bytes);
  await stage.rollOver();
}

export const tailCarried = (stage) => rollOverWithTail(stage, 32 * KB - 20);
export const tailSealed = (stage) => rollOverWithTail(stage, 32 * KB + 20);

/** The carried state keeps the replies that fit in 64 KB. Here the first of three does not. */
export async function recentReplies(stage) {
  await stage.deploy({}, { housekeeping: { rolloverEvents: 66 } });
  for (const bytes of [1, 32 * KB - 110, 32 * KB - 110]) await stage.ask({ bytes });
  await stage.rollOver();
}

/** An exchange takes 64 messages. */
export async function steeredMessages(stage) {
  await stage.deploy();
  await stage.during([calling('pay')], async () => {
    await stage.pending();
    await Promise.all(times(64, (id) => stage.handle.signal('send', { id: `${id}`, text: 'Go.', whenBusy: 'steer' })));
    await stage.decide({ approved: false });
  });
  await stage.idle();
}

/** A rollover carries 1,000 receipts. With one more it seals the older half, and a repeat of those is looked up. */
export async function sealedReceipts(stage) {
  const { session, handle } = stage;
  const send = (id, text = 'Go.') => handle.signal('send', { id: `${id}`, text, whenBusy: 'steer' });
  await stage.deploy({ compaction: false }, { housekeeping: { rolloverEvents: 420 } });
  let receipts = 0;
  while (receipts < 1_000) {
    // The message that opens an exchange and the decision that ends it have a receipt each.
    const count = Math.min(60, 1_000 - receipts - 2);
    await stage.during([calling('pay')], async () => {
      await stage.pending();
      await pMap(
        times(count, (index) => receipts + index),
        (id) => send(id),
        { concurrency: 8 },
      );
      await stage.decide({ approved: false });
    });
    await stage.idle();
    receipts += count + 2;
  }
  await stage.rollOver();
  await stage.ask();
  await stage.rollOver();
  await send(0);
  await stage.logged(() => send(1, 'Something else.'));
  await session.ask('Go.', { id: '2', whenBusy: 'steer' });
  await stage.ask();
  return (runs) => sessionRuns(runs).slice(-3);
}

export async function rememberedFingerprints(stage) {
  const retained = times(101, (index) => stage.loop({ revision: `${index}` }));
  await stage.deploy({}, { retained, housekeeping: { rolloverEvents: 420 } });
  await stage.session.start();
  for (const loop of retained) {
    // A plan is refused while the listing lags behind the last adoption.
    const plan = () => stage.sessions.plan({ loops: [loop] }).catch(() => undefined);
    const { fingerprint } = await until(async () => (await plan())?.groups[0]);
    await stage.session.adopt({ fingerprint });
  }
  await stage.rollOver();
  return (runs) => runs.slice(-2);
}

/** The memo names 32 tools that wait, so a request for a 33rd does not rewrite it. */
export async function memoTools(stage) {
  const tools = times(33, (index) => stage.tool(`pay${index}`, () => 'paid', { approval: true }));
  await stage.deploy({ tools, limits: { parallel: 1 } });
  await stage.session.send(script(calling(...tools.map(({ name }) => name))));
  await stage.pending(33);
}
