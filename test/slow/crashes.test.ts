import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { Worker } from '@temporalio/worker';
import { readableText } from '../support/history.js';
import { API_KEY, type SeenRequest } from '../support/provider.js';
import { concurrentTest, entriesOf, eventually, gate, useWorld, WORKFLOW_BUNDLE } from '../support/world.js';

useWorld();
/** Short, so that a dead worker is noticed soon. */
const toolOptions = { heartbeatTimeout: '5s' };
const never = new Promise<never>(() => {});
const results = (request: SeenRequest) =>
  request.messages.filter(({ role }) => role === 'tool').map(({ text }) => text);

concurrentTest(
  'kill -9 mid-stream, mid-tool and while idle repeats no finished turn or tool, and no at-most-once effect',
  async (world) => {
    const pay = { name: 'pay', arguments: { to: 'a', cents: 5 } };
    const provider = await world.provider((request) => {
      const seen = results(request).length;
      if (request.index === 1) return { text: 'Hel', end: 'hang' };
      if (seen === 0) return { calls: [{ name: 'pay', arguments: { first: true } }], signed: true };
      if (seen === 1) return { calls: [pay, { name: 'charge' }], signed: true };
      if (seen === 3) return { calls: [{ name: 'pay', arguments: '{ "cents": 5, "to": "a" }' }] };
      return { text: 'Finished' };
    });
    const tools = await world.tools(({ name }, index) => (index === 1 || index === 2 ? never : `${name} ok`));
    const spawn = () =>
      world.spawnWorker({ protocol: 'anthropic', modelUrl: provider.url, toolsUrl: tools.url, toolOptions });

    let worker = await spawn();
    const session = world.session();
    const reply = session.ask('Pay');
    await eventually(() => provider.requests.length === 2);
    await worker.kill();
    worker = await spawn();
    await eventually(() => tools.calls.length === 3);
    await worker.kill();
    worker = await spawn();
    const repeat = await eventually(async () => (await session.status()).pending[0]);
    expect(repeat).toMatchObject({ kind: 'approval', tool: 'pay' });
    await session.decide({ id: repeat.id, approved: false, reason: 'It was paid.' });
    expect(await reply).toMatchObject({ outcome: 'answered', text: 'Finished' });
    await worker.kill();
    await spawn();
    expect((await session.ask('Thanks')).text).toBe('Finished');

    expect(provider.requests.map((request) => results(request).length)).toEqual([0, 1, 1, 3, 4, 4]);
    expect(provider.requests.filter(({ rejected }) => rejected)).toEqual([]);
    expect(results(provider.requests.at(-1)!)).toEqual([
      'pay ok',
      expect.stringMatching(/^Outcome unknown: the worker died/),
      'charge ok',
      expect.stringContaining('It was paid.'),
    ]);
    const keysOf = (tool: string) => tools.calls.filter(({ name }) => name === tool).map((call) => call.idempotencyKey);
    expect(new Set(keysOf('pay')).size).toBe(2);
    expect(keysOf('pay')).toHaveLength(2);
    expect(keysOf('charge')).toEqual([keysOf('charge')[0], keysOf('charge')[0]]);

    const history = readableText(await world.runsOf(session));
    expect(history).toContain('Finished');
    for (const secret of [API_KEY, new URL(provider.url).host]) expect(history).not.toContain(secret);
  },
);

concurrentTest('a model call that kills every worker is given up, and the caller is told why', async (world) => {
  let worker: { kill: () => Promise<unknown> };
  const spawn = async () => (worker = await world.spawnWorker({ modelUrl: provider.url, limits: { attempts: 2 } }));
  const provider = await world.provider(async ({ index }) => {
    if (index < 2) await worker.kill().then(spawn);
    return { text: 'Alive' };
  });
  await spawn();
  const session = world.session();

  const { outcome, error } = await session.ask('Hi');
  expect([outcome, error?.code, provider.requests.length]).toEqual(['failed', 'worker_lost', 2]);
  expect(error?.message).toMatch(/failed 2 times.*worker died/);
  expect((await session.ask('Hi again')).text).toBe('Alive');
});

for (const company of ['nothing', 'a message'] as const) {
  concurrentTest(`a run that a query made run ahead still replays, when ${company} joins its task`, async (world) => {
    const provider = await world.provider(({ index }) => ({
      calls: index === 0 ? [{ name: 'ask' }] : [],
      text: 'Done',
    }));
    const options = { maxCachedWorkflows: 2, maxConcurrentWorkflowTaskExecutions: 2 };
    const { pid } = await world.spawnWorker({ modelUrl: provider.url, options });
    const session = world.session();
    const { id } = await session.send('Go');
    const has = async (kind: string) =>
      (await world.handle(session).fetchHistory()).events!.some((event: any) => event[kind]);
    await eventually(() => has('timerStartedEventAttributes'));
    for (const other of [world.session(), world.session()]) await other.start();

    // The worker has evicted the session. It takes a query, and fetches the history only after the approval has expired.
    process.kill(pid, 'SIGSTOP');
    const status = world.handle(session).query('status');
    await eventually(() => has('timerFiredEventAttributes'));
    const more = company === 'a message' && session.ask('More');
    await sleep(500);
    process.kill(pid, 'SIGCONT');
    expect(await status).toMatchObject({ loop: expect.any(String) });

    expect((await session.reply(id)).text).toBe('Done');
    expect((await (more || session.ask('More'))).text).toBe('Done');
    expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'denied' }]);
    expect((await world.taskFailures(session)).filter((message) => !message.includes('run ahead'))).toEqual([]);
    const sinks = { longloop: { origin: { fn: () => {} }, record: { fn: () => {} } } };
    for (const { history } of await world.runsOf(session)) {
      await Worker.runReplayHistory({ workflowBundle: WORKFLOW_BUNDLE, sinks }, history, session.id);
    }
  });
}

concurrentTest('SIGTERM lets a running tool finish', async (world) => {
  const tool = gate<string>();
  const provider = await world.provider((request) =>
    request.index === 0 ? { calls: [{ name: 'pay' }] } : { text: results(request) },
  );
  const tools = await world.tools(() => tool.opened);
  const settings = { modelUrl: provider.url, toolsUrl: tools.url, toolOptions };
  const worker = await world.spawnWorker(settings);
  const reply = world.session().ask('Pay');
  await eventually(() => tools.calls.length === 1);

  const exited = worker.kill('SIGTERM');
  await world.spawnWorker(settings);
  // Past the heartbeat timeout, so the draining worker must still be heartbeating.
  setTimeout(tool.open, 6_000, 'paid');
  expect((await reply).text).toBe('paid');
  expect(await exited).toEqual([0, null]);
});

concurrentTest('three delegates each finish once through a kill -9 and rollovers of their parent', async (world) => {
  const release = gate();
  const provider = await world.provider((request) => {
    const task = request.messages[0]!.text;
    if (results(request).length > 0) return { text: results(request).join(', ') };
    if (request.system === 'helper') return { calls: [{ name: 'charge', arguments: { task } }] };
    return { calls: ['a', 'b', 'c'].map((name) => ({ name: 'helper', arguments: { task: name } })) };
  });
  const tools = await world.tools(async ({ input }) => (await release.opened, `${input.task} done`));
  const settings = { modelUrl: provider.url, toolsUrl: tools.url, housekeeping: { rolloverEvents: 1 } };
  const worker = await world.spawnWorker(settings);
  const session = world.session();
  const reply = session.ask('Go');
  await eventually(() => tools.calls.length === 3);
  await eventually(async () => {
    const { history } = (await world.runsOf(session)).at(-1)!;
    return !history.events.some((event: any) => event.startChildWorkflowExecutionInitiatedEventAttributes);
  });
  await worker.kill();
  await world.spawnWorker(settings);
  release.open();

  expect((await reply).text).toBe('a done, b done, c done');
  expect(await entriesOf(session, 'delegated')).toHaveLength(3);
  expect(new Set(tools.calls.map((call) => call.idempotencyKey)).size).toBe(3);
  expect(provider.requests.filter(({ system }) => system === 'helper')).toHaveLength(6);
});
