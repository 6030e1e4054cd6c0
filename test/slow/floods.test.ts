import { expect, test } from '@jest/globals';
import pMap from 'p-map';
import type { Session } from '../../src/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { readableText } from '../support/history.js';
import {
  callsThenEchoes,
  entriesOf,
  eventually,
  gate,
  loopOf,
  toolOf,
  useWorld,
  WORKFLOW_BUNDLE,
} from '../support/world.js';

const world = useWorld();
const LONG = 400_000;
const count = (length: number) => Array.from({ length }, (_, n) => n);

/** Waits for `work`, but fails at once if the worker dies. */
function whileAlive<T>(worker: { exited: Promise<unknown> }, work: Promise<T>): Promise<T> {
  return Promise.race([work, worker.exited.then(() => Promise.reject(new Error('The worker died')))]);
}

const isIdle = (session: Session) =>
  session.status().then(
    ({ state, queued }) => state === 'idle' && queued === 0,
    () => false,
  );

async function sendRefusedMegabytes(session: Session, megabytes: number) {
  const refusals = async () => (await entriesOf(session, 'signal_refused')).length;
  const before = await refusals();
  for (const n of count(megabytes)) {
    await world.handle(session).signal('send', { text: 'x'.repeat(1_000_000) });
    // No session can keep up with a sender that is faster than its worker.
    if (n % 5 === 4) await eventually(async () => (await refusals()) > before + n, LONG);
  }
}

test("the SDK takes our limit on a task's time in the sandbox, since its own 5 s would abort a starved worker", async () => {
  const { native: connection, taskQueue } = world;
  const worker = await createLoopWorker({ loops: [loopOf()], connection, taskQueue, workflowBundle: WORKFLOW_BUNDLE });
  await worker.runUntil(Promise.resolve());
  expect(worker.options.isolateExecutionTimeoutMs).toBe(120_000);
});

test(
  '9,000 signals sent while no worker ran are each answered or refused by a worker on half a CPU',
  async () => {
    const provider = await world.provider(() => ({ text: 'Hi' }));
    const first = await world.spawnWorker({ modelUrl: provider.url });
    const session = world.session();
    // A session's usual 8 s would make this a test of the machine's speed.
    await world.client.workflow.start('loopSession', {
      workflowId: session.id,
      taskQueue: world.taskQueue,
      workflowTaskTimeout: '1 minute',
      args: [{ loop: 'agent' }],
    });
    await session.ask('Before');
    await first.kill('SIGTERM');
    const handle = world.handle(session);
    await handle.signal('send', { id: 'm0', text: 'Hi' });
    await pMap(count(9_000).slice(1), (n) => handle.signal('send', { id: `m${n}`, text: 'Hi' }), { concurrency: 10 });

    const worker = await world.spawnWorker({ modelUrl: provider.url });
    worker.throttle(0.5);
    await whileAlive(
      worker,
      eventually(() => isIdle(session), LONG),
    );

    expect((await session.reply('m0')).text).toBe('Hi');
    const entries = await entriesOf(session);
    const [messages, refused] = ['message', 'signal_refused'].map((type) => entries.filter((e) => e.type === type));
    expect(messages!.length + refused!.length).toBe(1 + 9_000);
    expect(new Set(refused!.map(({ error }) => error.code))).toEqual(new Set(['queue_full']));
    expect((await session.ask('After')).text).toBe('Hi');
    expect(await world.taskFailures(session)).toEqual([]);
  },
  LONG,
);

test(
  'a turn with 3,000 calls gives each a result, on a worker with half a CPU',
  async () => {
    const turnOf = (name: string) => ({ calls: count(3_000).map((n) => ({ name, arguments: { n } })) });
    const provider = await world.provider(({ messages }) => {
      const { role, text } = messages.at(-1)!;
      return role === 'user' && text !== 'Hi' ? turnOf(text) : { text: 'Done' };
    });
    const tools = await world.tools(() => 'paid');
    const worker = await world.spawnWorker({ modelUrl: provider.url, toolsUrl: tools.url, limits: { calls: 20 } });
    worker.throttle(0.5);

    for (const tool of ['pay', 'invented']) {
      const session = world.session();
      expect(await whileAlive(worker, session.ask(tool))).toMatchObject({ outcome: 'limit', limit: 'calls' });
      expect(await entriesOf(session, 'result')).toHaveLength(3_000);
      expect((await session.ask('Hi')).text).toBe('Done');
      expect(await world.taskFailures(session)).toEqual([]);
    }
    expect(new Set(tools.calls.map(({ input }) => input.n))).toEqual(new Set(count(20)));
    expect(tools.calls).toHaveLength(20);
  },
  LONG,
);

test(
  '60 MB of refused signals while a tool runs neither end the session nor lose the result',
  async () => {
    const bank = gate<string>();
    const runs: AbortSignal[] = [];
    const tools = [
      toolOf('pay', (_input, { signal }) => (runs.push(signal), bank.opened), { onUnknownOutcome: 'hold' }),
    ];
    await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
    const session = world.session();
    const { id } = await session.send('Pay');
    await eventually(() => runs.length === 1);

    await sendRefusedMegabytes(session, 60);
    expect(runs[0]!.aborted).toBe(false);
    bank.open('receipt 17');

    expect((await session.reply(id)).text).toContain('receipt 17');
    expect(runs).toHaveLength(1);
    expect(await entriesOf(session, 'signal_refused')).toHaveLength(60);
    expect(readableText(await session.transcript())).toContain('receipt 17');
    expect((await world.handle(session).describe()).status.name).toBe('RUNNING');
  },
  LONG,
);

test('an interrupt reaches a tool that a flood has detached, whose result comes late', async () => {
  const bank = gate<string>();
  const runs: AbortSignal[] = [];
  const tools = [toolOf('pay', (_input, { signal }) => (runs.push(signal), bank.opened))];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
  const session = world.session();
  const { id } = await session.send('Pay');
  await eventually(() => runs.length === 1);
  await sendRefusedMegabytes(session, 18);
  await eventually(async () => (await entriesOf(session, 'detached')).length === 1);

  await session.interrupt();
  expect((await session.reply(id)).outcome).toBe('interrupted');
  expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'unknown' }]);
  await eventually(() => runs[0]!.aborted);
  bank.open('receipt 17');
  await eventually(async () => readableText(await entriesOf(session, 'late_result')).includes('receipt 17'));
});

test('the death of a worker whose tools a flood has detached is noticed by their heartbeats', async () => {
  const provider = await world.provider(({ messages }) =>
    messages.at(-1)!.role === 'user' ? { calls: [{ name: 'pay' }, { name: 'charge' }] } : { text: 'Done' },
  );
  const tools = await world.tools(() => (tools.calls.length > 2 ? 'Seen' : new Promise(() => {})));
  const settings = { modelUrl: provider.url, toolsUrl: tools.url, toolOptions: { heartbeatTimeout: '10s' } };
  const first = await world.spawnWorker(settings);
  const session = world.session();
  const { id } = await session.send('Pay');
  await eventually(() => tools.calls.length === 2);
  await sendRefusedMegabytes(session, 18);
  await eventually(async () => (await entriesOf(session, 'detached')).length === 2);
  await eventually(async () => {
    const { pendingActivities } = (await world.handle(session).describe()).raw;
    return pendingActivities!.filter(({ lastHeartbeatTime }) => lastHeartbeatTime).length === 2;
  });
  expect(await entriesOf(session, 'attempt_lost')).toEqual([]);

  await first.kill();
  await world.spawnWorker(settings);
  expect((await session.reply(id)).text).toBe('Done');
  const results = await entriesOf(session, 'result');
  expect(results.map(({ tool, status }) => `${tool} ${status}`).sort()).toEqual(['charge ok', 'pay unknown']);
});
