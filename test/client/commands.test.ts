import { afterEach, expect, jest, test } from '@jest/globals';
import { Client, NamespaceNotFoundError } from '@temporalio/client';
import { z } from 'zod';
import { SessionClient, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, eventually, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { spiedSessions } from './spy.js';

const world = useWorld();
afterEach(() => void jest.restoreAllMocks());

const paying = (pay: (input: any) => unknown = () => 'Paid') =>
  loopOf({ tools: [toolOf('pay', pay, { approval: true })], script: callsThenEchoes({ name: 'pay' }) });

test('a command that no worker took says so, and is not applied when one comes', async () => {
  await world.deploy(paying());
  const session = world.session();
  await session.send('Pay');
  const { id } = (await pendingOf(session))[0]!;
  await world.stopWorkers();

  const hasty = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 2_000 }).session(session.id);
  const refusal = { code: 'no_worker', mayApply: false, message: expect.stringContaining('will not be') };
  await Promise.all([
    expect(hasty.decide({ id, approved: true })).rejects.toMatchObject(refusal),
    expect(hasty.close()).rejects.toMatchObject(refusal),
    expect(hasty.send('Later', { id: 'later' })).rejects.toMatchObject({ code: 'no_worker', mayApply: true }),
  ]);

  // The message does not expire, and it came with the commands, so by its entry the session has seen them too.
  await world.deploy(paying());
  await eventually(async () => (await entriesOf(session, 'message')).length === 2);
  expect(await session.status()).toMatchObject({ state: 'waiting', pending: [{ id }] });
});

test.each([
  ['knows', 1],
  ['does not know', 0],
])('a client that %s the time of the server sets no expiry by a clock that runs ahead', async (_, commandsBefore) => {
  await world.deploy(loopOf());
  const session = world.session();
  await session.start();
  const spy = await spiedSessions(world, { timeoutMs: 2_000 });
  const hasty = spy.sessions.session(session.id);
  if (commandsBefore) await eventually(() => hasty.interrupt().catch(() => undefined));
  await world.stopWorkers();
  const { now } = Date;
  jest.spyOn(Date, 'now').mockImplementation(() => now() + 600_000);

  await expect(hasty.close()).rejects.toMatchObject({ code: 'no_worker', mayApply: false });
  jest.restoreAllMocks();
  const [, envelope] = spy.named('updateWorkflowExecution').at(-1)!.request.request.input.args.payloads;
  expect(JSON.parse(Buffer.from(envelope.data).toString()).expiresAt).toBeLessThan(Date.now());
  await world.deploy(loopOf());
  expect((await session.ask('Still open?')).outcome).toBe('answered');
});

test('a command works after the machine has slept', async () => {
  await world.deploy(loopOf({ modes: { other: {} } }));
  const { sessions } = await spiedSessions(world);
  const session = sessions.session(world.session().id, { loop: 'agent' });
  await session.start();
  await session.setMode(null);
  // The monotonic clock has missed an hour.
  const now = performance.now.bind(performance);
  jest.spyOn(performance, 'now').mockImplementation(() => now() - 3_600_000);
  await session.setMode('other');
  expect((await session.status()).mode).toBe('other');
});

test('a command works from a clock that is wrong, and makes no query', async () => {
  await world.deploy(loopOf({ modes: { other: {} } }));
  const session = world.session({ context: 'a' });
  await session.start();
  const spy = await spiedSessions(world);
  const { now } = Date;
  jest.spyOn(Date, 'now').mockImplementation(() => now() + 600_000);

  await spy.sessions.session(session.id, { loop: 'agent', context: 'a' }).setMode('other');
  expect(spy.named('updateWorkflowExecution')).toHaveLength(2);
  const stranger = spy.sessions.session(session.id, { context: 'b' });
  await expect(stranger.setMode(null)).rejects.toMatchObject({ code: 'session_mismatch' });
  expect([spy.named('updateWorkflowExecution').length, spy.queries()]).toEqual([3, []]);
  expect((await session.status()).mode).toBe('other');
});

test('a watcher outlasts a restarting server that denies its namespace', async () => {
  await world.deploy(paying());
  const session = world.session();
  await session.send('Pay');
  await pendingOf(session);
  let denials = 0;
  const describe = (input: any, next: any) =>
    denials-- > 0 ? Promise.reject(new NamespaceNotFoundError('default')) : next(input);
  const client = new Client({ connection: world.client.connection, interceptors: { workflow: [{ describe }] } });
  const types: string[] = [];
  for await (const event of new SessionClient(client).session(session.id).watch()) {
    if (event.type === 'entry' && types.push(event.entry.type) && event.entry.type === 'approval_requested') {
      denials = 2;
      await session.close();
    }
  }
  expect([types.at(-1), denials < 0]).toEqual(['reply', true]);
});

test('a caller edits an approval, notifies, answers, cancels a wait and reads the state', async () => {
  const note = (input: any, { setState }: any) => (setState({ cents: input.cents }), 'Noted');
  const tools = [
    toolOf('listen', () => waitFor({ event: 'mail' })),
    toolOf('inquire', () => waitFor({ question: 'Which?' })),
    toolOf('nap', () => waitFor({ time: '1 day' })),
    toolOf('note', note, { approval: true, writesState: true }),
  ];
  const options = { state: z.object({ cents: z.int().default(0) }), script: callsThenEchoes(...tools) };
  await world.deploy(loopOf({ ...options, tools }));
  const session = world.session();
  const { id } = await session.send('Go', { actor: 'ann' });
  const pending = await pendingOf(session, 2);
  const waits = await eventually(() => session.status().then(({ waits }) => waits.length === 2 && waits));
  const idOf = (items: any, tool: string) => items.find((item: any) => item.tool === tool).id;
  expect(await session.state()).toEqual({ cents: 0 });
  const withoutNap = loopOf({ ...options, tools: tools.filter(({ name }) => name !== 'nap') });
  await eventually(async () => (await world.sessions.plan({ loops: [withoutNap] })).groups[0]?.waiting.length);
  expect((await world.sessions.plan({ loops: [withoutNap] })).groups).toMatchObject([
    { waiting: [{ session: session.id, tool: 'nap' }] },
  ]);

  await session.decide({ id: idOf(pending, 'note'), approved: true, arguments: { cents: 5 } });
  await session.answer({ id: idOf(pending, 'inquire'), answer: 'The red one' });
  await expect(session.notify({ event: '' })).rejects.toMatchObject({ code: 'invalid_input' });
  const receipt = await session.notify({ event: 'mail', payload: { from: 'Bo' } });
  await session.notify({ event: 'mail', payload: { from: 'Bo' }, ...receipt });
  await session.cancelWait({ id: idOf(waits as any, 'nap'), reason: 'no time' });

  expect((await session.reply(id)).text).toMatch(/Bo.*The red one.*no time.*Noted/s);
  expect(await session.state()).toEqual({ cents: 5 });
  expect(await entriesOf(session, 'notified')).toHaveLength(1);
  expect(await entriesOf(session, 'message')).toMatchObject([{ actor: 'ann' }]);
});
