import { afterEach, expect, jest, test } from '@jest/globals';
import { createLoopWorker } from '../../src/worker/index.js';
import { collect, eventually, loopOf, useWorld, WORKFLOW_BUNDLE } from '../support/world.js';
import { spiedSessions } from './spy.js';

const world = useWorld();
afterEach(() => void jest.restoreAllMocks());

test('no field of any command can be so large that it reaches the server', async () => {
  const spy = await spiedSessions(world);
  const session = spy.sessions.session('large', { loop: 'agent' });
  const [id, text] = ['request', 'x'.repeat(2_500_000)];
  const refusals = {
    too_large: [
      () => session.notify({ event: 'mail', payload: text }),
      () => session.answer({ id, answer: text }),
      () => session.decide({ id, approved: true, arguments: { text } }),
      () => session.settle({ id, result: { text } }),
      () => spy.sessions.session('large', { loop: 'agent', context: text }).start(),
    ],
    invalid_input: [
      () => session.send('Hi', { actor: text }),
      () => session.notify({ event: text }),
      () => session.decide({ id, approved: false, reason: text }),
      () => session.cancelWait({ id: text }),
      () => session.adopt({ fingerprint: text }),
      () => session.resume({ reason: text }),
      () => session.interrupt({ reason: text }),
      () => session.setMode(text),
      () => session.close({ other: text } as any),
      () => session.settle({ id, result: 1n as any }),
      () => spy.sessions.session('large', { loop: 'agent', mode: text }).start(),
    ],
  };
  for (const [code, calls] of Object.entries(refusals)) {
    for (const call of calls) await expect(Promise.resolve().then<unknown>(call)).rejects.toMatchObject({ code });
  }
  expect(spy.requests).toEqual([]);
});

test('labels that together pass the size of a search attribute are kept, and found', async () => {
  await world.deploy(loopOf(), { searchAttributes: true });
  // Each is 255 characters once it is percent-encoded.
  const labels = [...'абвгдежз'].map((letter) => `${letter.repeat(42)}-01`);
  const [many, one] = [world.session({ labels }), world.session({ labels: labels.slice(0, 1) })];
  for (const session of [many, one]) expect((await session.ask('Hi')).outcome).toBe('answered');
  const indexed = `TaskQueue = '${world.taskQueue}' AND LongloopLastOutcome = 'answered'`;
  await eventually(async () => (await world.client.workflow.count(indexed)).count === 2);

  const { sessions } = await spiedSessions(world, { searchAttributes: true });
  expect(await collect(sessions.list({ labels }))).toMatchObject([{ id: many.id, labels }]);
  expect(await collect(sessions.list({ labels: labels.slice(0, 1) }))).toHaveLength(2);
});

test('listings at the same time share their requests', async () => {
  await world.deploy(loopOf());
  await Promise.all([world.session().start(), world.session().start()]);
  await eventually(async () => (await collect(world.sessions.list())).length === 2);
  const spy = await spiedSessions(world);
  const firstOnly = spy.sessions.list().next();
  const listings = await Promise.all(Array.from({ length: 300 }, () => collect(spy.sessions.list())));
  expect(listings.map(({ length }) => length)).toEqual(Array(300).fill(2));
  expect((await firstOnly).done).toBe(false);
  expect(spy.named('listWorkflowExecutions')).toHaveLength(2);
});

test.each(['1.26.1', '1.9.30'])('a worker refuses a server of version %s', async (serverVersion) => {
  const { native: connection, taskQueue } = world;
  jest.spyOn(connection.workflowService, 'getSystemInfo').mockResolvedValue({ serverVersion } as never);
  await expect(
    createLoopWorker({ loops: [loopOf()], connection, taskQueue, workflowBundle: WORKFLOW_BUNDLE }),
  ).rejects.toMatchObject({
    code: 'upgrade_needed',
    message: expect.stringContaining(`version ${serverVersion}, and longloop needs 1.26.2`),
  });
});
