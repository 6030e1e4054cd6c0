import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { waitFor } from '../../src/index.js';
import { entriesOf, eventually, pendingOf, toolOf } from '../support/world.js';
import { agentOf, attemptsOf, calling, TOOLS, useAgent, useTeamWorker, waitsOf } from './agent.js';

let rate = 1;
const convert = toolOf('convert', () => waitFor({ event: 'due' }), {
  input: z.object({ cents: z.number().transform((cents) => cents * rate) }),
  approval: true,
  onWake: ({ cents }: any) => `paid ${cents}`,
});
const desk = useAgent([
  agentOf({ name: 'careful', onUnknownOutcome: 'hold', tools: [TOOLS.job, convert], delegates: [] }),
]);
const team = useTeamWorker();
const it = test.concurrent;
const hang = (name: string, options = {}) => ({ type: 'hang', taskQueue: team.taskQueue, args: [name], ...options });

it('a wake does not run on another input than the one that was approved', async () => {
  const session = desk.session('careful');
  const { id } = await session.send(calling(['convert', { cents: 5 }]));
  await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true });
  await waitsOf(session);
  rate = 100;
  await session.notify({ event: 'due' });
  expect((await session.reply(id)).text).toMatch(/after its wait was not run: its input is no longer the one/);
});

it("a wait's timeout leaves its activity in doubt, so it has no wake", async () => {
  const name = randomUUID();
  const { session, text } = await desk.start(['job', { activity: hang(name), timeout: '1 day' }]);
  await eventually(() => team.started.includes(name));
  await desk.environment.advanceClock(session, '1 day');
  expect(await text()).toMatch(/^Outcome unknown/);
  expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'unknown' }]);
  expect(attemptsOf(session).map(({ what }) => what)).toEqual(['run']);
  await eventually(() => team.cancelled.includes(name));
});

it('an activity in doubt stays held when a frozen attempt reports, and only an operator starts it again', async () => {
  const [session, name] = [desk.session('careful'), randomUUID()];
  await session.ask(calling(['job', { activity: hang(name), timeout: '1 day', background: 'Started.' }]));
  await eventually(() => team.started.includes(name));
  await desk.environment.advanceClock(session, '1 day');
  const [held] = await pendingOf(session);
  expect(held).toMatchObject({ kind: 'unknown_outcome' });

  const outcome = { kind: 'wait', wait: { kind: 'activity', activity: hang(name) } };
  const late = { key: attemptsOf(session)[0]!.key, outcome };
  await desk.environment.client.workflow.getHandle(session.id).signal('longloop.late', late);
  await session.ask('Hi');
  expect(await session.status()).toMatchObject({ pending: [{ id: held!.id }], waits: [] });

  await session.settle({ id: held!.id, rerun: true });
  await eventually(() => team.started.filter((other) => other === name).length === 2);
  await session.close();
});

it('edited arguments count towards the limit on what waits carry', async () => {
  const wait = { event: 'never', background: 'Later.' };
  const { session, text } = await desk.start(...Array(3).fill(['pay', { cents: 1, wait }]));
  const edit = { cents: 2, wait: { ...wait, data: 'x'.repeat(50_000) } };
  for (const { id } of await pendingOf(session, 3)) await session.decide({ id, approved: true, arguments: edit });
  expect((await text()).match(/its wait could not be kept/g)).toHaveLength(1);
  expect((await session.status()).waits).toHaveLength(2);
});

it("a delegate's question is cancelled or answered, never both, and its approval is no wait", async () => {
  const task = calling(['hold', { question: 'Well?' }], ['pay', { cents: 1 }]);
  const { session, text } = await desk.start(['helper', { task }]);
  const pending = await pendingOf(session, 2);
  const idOf = (kind: string) => pending.find((request) => request.kind === kind)!.id;
  const id = idOf('question');
  await expect(session.cancelWait({ id: idOf('approval') })).rejects.toMatchObject({ code: 'not_found' });
  await session.cancelWait({ id, actor: 'clerk' });
  await expect(session.answer({ id, answer: 'Yes' })).rejects.toMatchObject({ code: 'conflict' });
  await session.cancelWait({ id });
  await session.decide({ id: idOf('approval'), approved: true });
  expect(await text()).toBe('The wait was cancelled. | paid 1');
  expect(await entriesOf(session, 'wait_ended')).toMatchObject([{ id, cause: 'cancelled', actor: 'clerk' }]);
});

it('queued outcomes take no room from messages', async () => {
  const reminder = ['hold', { time: '1 day', background: 'Set.' }];
  const session = desk.session();
  for (let batch = 0; batch < 4; batch += 1) await session.ask(calling(...Array(16).fill(reminder)));
  await session.send(calling(['hold', { event: 'never' }]));
  await waitsOf(session, 65);
  await desk.environment.advanceClock(session, '1 day');
  await eventually(async () => (await session.status()).queued === 64);
  await session.send('Hi');
  expect((await session.status()).queued).toBe(65);
  await session.close();
});
