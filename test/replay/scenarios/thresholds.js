// Each scenario goes to just under one threshold and then over it, so that a move in either direction changes a replay.
import { Buffer } from 'node:buffer';
import { calling, script, times, until } from '../stage.js';

const KB = 1024;
const sessionRuns = (runs) => runs.filter(({ type }) => type === 'loopSession');

async function tailBytes({ handle }) {
  let bytes = 0;
  for (let from = 0; ;) {
    const { records } = await handle.query('longloop.tail', { from });
    if (records.length === 0) return bytes;
    for (const record of records) bytes += Buffer.byteLength(JSON.stringify(record));
    from += records.length;
  }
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

/** An exchange takes 64 messages, and a session remembers 1,000. */
export async function rememberedMessages(stage) {
  await stage.deploy({ compaction: false });
  const send = (index, text = 'Go on.') => stage.handle.signal('send', { id: `${index}`, text, whenBusy: 'steer' });
  let sent = 0;
  while (sent < 1_001) {
    await stage.session.send(script(calling('pay')), { id: `${sent++}` });
    await stage.pending();
    await Promise.all(times(Math.min(64, 1_001 - sent), () => send(sent++)));
    await stage.decide({ approved: false });
    await stage.status(({ state }) => state === 'idle');
  }
  // The second message is the oldest that is remembered, so only the first id can be used again.
  for (const index of [await secondMessage(stage), 0]) await send(index, 'Something else.');
  await stage.ask();
  return (runs) => sessionRuns(runs).slice(-2);
}

async function secondMessage({ session }) {
  for await (const { type, id } of session.log()) if (type === 'message' && id !== '0') return id;
}

export async function rememberedDecisions(stage) {
  await stage.deploy();
  const decided = [];
  for (const count of [...times(12, () => 40), 21]) {
    await stage.during([calling(...times(count, () => 'pay'))], async () => {
      for (const { id } of await stage.pending(count)) {
        await stage.forward('decide', { id, approved: false });
        decided.push(id);
      }
    });
  }
  // Of these 501 decisions the first is forgotten, so reversing it is refused in other words.
  for (const id of decided.slice(0, 2)) await stage.forward('decide', { id, approved: true });
  await stage.ask();
  return (runs) => sessionRuns(runs).slice(-2);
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
