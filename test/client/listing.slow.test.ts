import { expect, test } from '@jest/globals';
import { activityInfo } from '@temporalio/activity';
import { InferenceError, SessionClient, waitFor } from '../../src/index.js';
import { variedText } from '../support/history.js';
import { callsThenEchoes, collect, eventually, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { spiedSessions } from './spy.js';

const world = useWorld();

async function listedIds(sessions: SessionClient, options: any): Promise<string[]> {
  return (await collect(sessions.list(options))).map(({ id }) => id).sort();
}

test('sessions are found by label and last outcome, with search attributes and without, and resumed', async () => {
  const ODD = `it's "odd" \\' OR 1=1`;
  let isDown = true;
  const script = ({ messages }: any) =>
    isDown && messages[0].message.text === 'Fail' ? Promise.reject(new InferenceError('permanent', 'Down')) : 'Ok';
  const named = (name: string, labels?: string[]) =>
    world.sessions.session(`${world.taskQueue}-${name}`, { loop: 'agent', labels });
  const [a, b, c, d] = [named('a', ['acme']), named('b', ['acme', ODD]), named('c', ['acme-2']), named('d')];
  // The first session has no search attributes, as one that has been idle since they were turned on.
  await world.deploy(loopOf({ script }));
  await a.ask('Fail');
  await world.deploy(loopOf({ script }), { searchAttributes: true });
  await Promise.all([b.ask('Hi'), c.ask('Fail'), d.ask('Hi')]);
  await eventually(
    async () => (await collect(world.sessions.list())).filter(({ lastReply }) => lastReply).length === 4,
  );

  const spy = await spiedSessions(world, { searchAttributes: true });
  for (const sessions of [world.sessions, spy.sessions]) {
    expect(await listedIds(sessions, { labels: ['acme'] })).toEqual([a.id, b.id]);
    expect(await listedIds(sessions, { labels: ['acme', ODD] })).toEqual([b.id]);
    expect(await listedIds(sessions, { labels: ['acme'], lastOutcome: 'failed' })).toEqual([a.id]);
    expect(await listedIds(sessions, { loop: 'agent', state: 'idle', lastOutcome: 'failed' })).toEqual([a.id, c.id]);
  }
  const fromServer = spy.named('listWorkflowExecutions').at(-1)!.response.executions;
  expect(fromServer.map(({ execution }: any) => execution.workflowId).sort()).toEqual([a.id, c.id]);
  expect(await collect(world.sessions.list({ labels: ['acme-2'] }))).toMatchObject([
    {
      labels: ['acme-2'],
      lastReply: { outcome: 'failed', code: 'provider_error' },
      startedAt: expect.any(Number),
      activeAt: expect.any(Number),
      usage: { totalTokens: 0 },
    },
  ]);

  isDown = false;
  expect(await world.sessions.resumeAll({ loop: 'agent', actor: 'ann' })).toEqual({
    resumed: [a.id, c.id],
    failed: [],
  });
  await eventually(async () => (await listedIds(world.sessions, { lastOutcome: 'answered' })).length === 4);
  expect(() => named('e', ['x'.repeat(65)])).toThrow(/labels/);
});

test('labels and priority reach activities, delegates, later runs and forks', async () => {
  const priority = { priorityKey: 2, fairnessKey: 'acme', fairnessWeight: 4 };
  const seen: unknown[] = [];
  const tools = [toolOf('look', () => seen.push(activityInfo().priority))];
  const helper = loopOf({ name: 'helper', description: 'Helps.', tools, script: callsThenEchoes({ name: 'look' }) });
  const script = callsThenEchoes({ name: 'look' }, { name: 'helper', arguments: { task: 'Help' } });
  // A rate limit turns eager dispatch off. An eager activity passes no queue, and is not told its priority.
  const options = { housekeeping: { rolloverEvents: 1 }, maxTaskQueueActivitiesPerSecond: 1_000 };
  await world.deploy(loopOf({ tools, script, delegates: [helper] }), options);
  const session = world.session({ priority, labels: ['acme'] });
  await session.ask('Go');
  const fork = await session.fork(`${session.id}-fork`);
  await fork.ask('Again');

  expect((await world.runsOf(session)).length).toBeGreaterThan(1);
  expect(seen).toEqual(Array(4).fill(priority));
  await eventually(async () => (await listedIds(world.sessions, { labels: ['acme'] })).length === 4);
  expect(() => world.session({ priority: { fairnessKey: 'é'.repeat(33) } })).toThrow(/fairnessKey/);
});

test('a listing shows each request, and since when it waits', async () => {
  const tools = [toolOf('pay', () => 'Paid', { approval: true })];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
  const session = world.session();
  await session.send('Pay');
  const { id, since } = (await pendingOf(session))[0]!;
  const listed = await eventually(async () => (await collect(world.sessions.list({ state: 'waiting' })))[0]);
  expect(listed.requests).toEqual([{ id, tool: 'pay', kind: 'approval', since }]);
});

test('a plan is refused for a task queue that has no worker and no session, but for a first deploy', async () => {
  const loops = [loopOf()];
  await expect(world.sessions.plan({ loops })).rejects.toMatchObject({
    code: 'no_worker',
    message: expect.stringContaining(world.taskQueue),
  });
  expect((await world.sessions.plan({ loops, firstDeploy: true })).groups).toEqual([]);
  await world.deploy(loops);
  expect((await eventually(() => world.sessions.plan({ loops }).catch(() => undefined))).groups).toEqual([]);
});

test('a deletion removes the work of a wait too, says when it has finished, and lists at a bounded rate', async () => {
  const job = { type: 'job', taskQueue: `${world.taskQueue}-unserved` };
  const tools = [toolOf('big', () => variedText(200_000)), toolOf('job', () => waitFor({ activity: job }))];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'big' }, { name: 'job' }) }));
  const session = world.session();
  await session.send('Go');
  const remains = async () =>
    (await Promise.all(['loopSession', 'loopSegment', 'loopWork'].map(world.workflows))).flat();
  await eventually(async () => (await remains()).length === 3);

  const spy = await spiedSessions(world);
  expect(await spy.sessions.session(session.id).delete()).toEqual({ finished: true });
  await expect(world.handle(session).fetchHistory()).rejects.toThrow();
  await eventually(async () => (await remains()).length === 0);
  const times = spy.named('listWorkflowExecutions').map(({ time }) => time);
  const inOneSecond = (start: number) => times.filter((time) => time >= start && time < start + 1_000).length;
  expect(times.length).toBeGreaterThan(3);
  expect(Math.max(...times.map(inOneSecond))).toBeLessThan(10);
});
