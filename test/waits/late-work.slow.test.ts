import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { Worker } from '@temporalio/worker';
import { defineCheck, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, eventually, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { useTeamWorker } from './agent.js';

const world = useWorld();
const team = useTeamWorker();
const script = callsThenEchoes({ name: 'pay' });
const checks = [defineCheck({ name: 'shout', on: 'result', run: ({ text }: any) => ({ replace: `${text}!` }) })];

/** Runs a session until its wait has timed out, while the activity goes on. */
async function timedOut(loop: object, tool: object) {
  const name = randomUUID();
  const activity = { type: 'charge', taskQueue: team.taskQueue, args: [name] };
  const options = { ...loop, script, tools: [toolOf('pay', () => waitFor({ activity, timeout: '1 day' }), tool)] };
  await world.deploy(loopOf(options), { testClock: true });
  const session = world.session();
  const { id } = await session.send('Go');
  const finish = await eventually(() => team.ends.get(name));
  await world.handle(session).executeUpdate('longloop.advance', { args: [{ ms: 2 * 86_400_000 }] });
  return { session, id, finish, options, receipt: `receipt ${name}` };
}

test('a result that settles a hold goes through onWake', async () => {
  const onWake = (_: unknown, { reason, value }: any) => `${reason}: ${value}`;
  const { session, id, finish, receipt } = await timedOut({}, { onUnknownOutcome: 'hold', onWake });
  await pendingOf(session);
  finish();
  expect((await session.reply(id)).text).toBe(`finished: ${receipt}`);
});

test.each(['hold', 'report'])('a late result waits out a block for its checks (%s)', async (onUnknownOutcome) => {
  const { session, id, finish, options, receipt } = await timedOut({ checks }, { onUnknownOutcome });
  await (onUnknownOutcome === 'hold' ? pendingOf(session) : session.reply(id));
  await world.deploy(loopOf({ ...options, system: 'Another' }));
  finish();
  await eventually(async () => (await session.status()).state === 'blocked');

  await world.deploy(loopOf(options));
  await session.resume();
  await eventually(async () => JSON.stringify(await entriesOf(session)).includes(`${receipt}!`));
});

test('an activity that fails after an attempt that was lost has an unknown outcome', async () => {
  const activity = { type: 'chargeTwice', taskQueue: team.taskQueue, timeout: 500, attempts: 2 };
  await world.deploy(loopOf({ script, tools: [toolOf('pay', () => waitFor({ activity }))] }));
  expect((await world.session().ask('Go')).text).toMatch(/^Outcome unknown/);
});

test('a workflow that fails because its own activity was lost has an unknown outcome', async () => {
  const { taskQueue } = world;
  const workflowsPath = fileURLToPath(new URL('team-workflow.js', import.meta.url));
  const worker = await Worker.create({ connection: world.native, taskQueue: `${taskQueue}-team`, workflowsPath });
  const workflow = { type: 'chargeOnce', taskQueue: `${taskQueue}-team`, args: [team.taskQueue] };
  await world.deploy(loopOf({ script, tools: [toolOf('pay', () => waitFor({ workflow }))] }));
  expect((await worker.runUntil(world.session().ask('Go'))).text).toMatch(/^Outcome unknown/);
});

test('work that is terminated after a rollover ends its wait, with an unknown outcome', async () => {
  const name = randomUUID();
  const activity = { type: 'hang', taskQueue: team.taskQueue, args: [name] };
  const tools = [toolOf('pay', () => waitFor({ activity }))];
  await world.deploy(loopOf({ script, tools }), { housekeeping: { rolloverEvents: 1, maxProbeMs: 200 } });
  const session = world.session();
  const { id } = await session.send('Go');
  await eventually(() => team.started.includes(name));
  await eventually(async () => {
    await session.notify({ event: 'other' });
    return (await world.handle(session).describe()).raw.pendingChildren!.length === 0;
  });
  const { workflowId } = await eventually(async () => (await world.workflows('loopWork'))[0]);
  await world.client.workflow.getHandle(workflowId).terminate();
  expect((await session.reply(id)).text).toMatch(/^Outcome unknown/);
});
