import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { DriftError, waitFor } from '../../src/index.js';
import { entriesOf, eventually, pendingOf, toolOf, useWorld } from '../support/world.js';
import { agentOf, calling, endsOf, replyToWake, STATE, TOOLS, waitsOf } from './agent.js';

const world = useWorld();
const driftOf = (session: any) => eventually(async () => (await session.status()).drift);

test('waits, kept events, work, state and a failing delivery all outlast rollovers and a new worker', async () => {
  const session = world.session();
  const delivered: string[] = [];
  let isDown = true;
  const onReply = ({ id }: any, { sessionId }: any) =>
    sessionId === session.id && (isDown ? Promise.reject(new Error('Down')) : delivered.push(id));
  const deploy = () => world.deploy(agentOf({ onReply }), { housekeeping: { rolloverEvents: 20 } });
  await deploy();
  const job = { loop: 'agent', once: true, message: calling(['hold', { question: 'Done?' }]) };
  const workflow = { type: 'loopSession', taskQueue: world.taskQueue, args: [job] };
  await session.ask(calling(['add', { item: 'a', wait: { workflow, background: 'Started.' } }]), { id: 'first' });
  const [work] = await waitsOf(session);
  await session.notify({ event: 'early', payload: 'E', id: 'e' });
  await session.send(calling(['hold', { event: 'late' }]), { id: 'second' });
  await waitsOf(session, 2);
  const runs = (await world.runsOf(session)).length;
  await eventually(async () => {
    await session.send('Queued');
    return (await world.runsOf(session)).length > runs;
  });
  await deploy();

  await session.notify({ event: 'early', payload: 'again', id: 'e' });
  await session.notify({ event: 'late', payload: 'L' });
  expect((await session.reply('second')).text).toBe('L');
  const early = ['hold', { event: 'early', timeout: 1 }] as any;
  expect((await session.ask(calling(early, early))).text.split(' | ').sort()).toEqual([
    'E',
    expect.stringMatching(/^Nothing/),
  ]);
  const { workflowId } = await eventually(async () =>
    (await world.workflows('loopSession')).find((run) => run.workflowId !== session.id),
  );
  const running = world.sessions.session(workflowId);
  await running.answer({ id: (await pendingOf(running))[0]!.id, answer: 'Yes' });
  await replyToWake(session, work!.id);
  expect((await session.state()).items).toEqual(['a', 'a woke']);
  expect((await endsOf(session)).sort()).toEqual(['event', 'event', 'finished', 'timeout']);

  isDown = false;
  const replies = (await entriesOf(session, 'reply')).map(({ ids }) => ids[0]);
  await eventually(() => delivered.includes(work!.id));
  expect([...new Set(delivered)]).toEqual(replies);
  expect(await world.taskFailures(session)).toEqual([]);
});

test('plan names the waits whose tool changes or goes, and no wake runs until the change is adopted', async () => {
  await world.deploy(agentOf());
  const [changed, removed] = [world.session(), world.session()];
  await changed.send(calling(['pay', { cents: 5, wait: { event: 'go', background: 'Later.' } }]));
  await changed.decide({ id: (await pendingOf(changed))[0]!.id, approved: true });
  await removed.ask(calling(['job', { event: 'go', background: 'Started.' }]));
  const [[payment], [wait]] = await Promise.all([waitsOf(changed), waitsOf(removed)]);

  const pay = toolOf('pay', () => 'paid', { approval: true, onWake: ({ cents }: any) => `new build paid ${cents}` });
  const next = agentOf({ tools: [TOOLS.hold, pay] });
  const waiting = await eventually(async () => {
    const found = (await world.sessions.plan({ loops: [next] })).groups.flatMap((group) => group.waiting);
    return found.length === 2 ? found : undefined;
  });
  expect(waiting).toContainEqual({ session: changed.id, tool: 'pay' });
  expect(waiting).toContainEqual({ session: removed.id, tool: 'job' });

  await eventually(async () => (await changed.status()).state === 'idle');
  await world.deploy(next);
  for (const session of [changed, removed]) {
    await session.notify({ event: 'go' });
    await session.adopt({ fingerprint: (await driftOf(session)).fingerprint });
  }
  await changed.decide({ id: (await pendingOf(changed))[0]!.id, approved: true, arguments: { cents: 4 } });
  expect((await replyToWake(changed, payment!.id)).text).toContain('arguments to: {"cents":4}]\nnew build paid 4');
  expect((await replyToWake(removed, wait!.id)).text).toContain('was not run: there is no tool of that name');
  expect([await endsOf(changed), await endsOf(removed)]).toEqual([['event'], ['event']]);
});

test('wakes take turns once a deploy lets their tool write state, and a wait that began with no onWake gets the new one', async () => {
  const remind = (name: string, options: object) =>
    toolOf(name, () => waitFor({ time: '1 day', background: 'Set.' }), options);
  const deploy = (...tools: unknown[]) => world.deploy(agentOf({ tools }), { testClock: true });
  await deploy(remind('note', { onWake: () => 'Woke.' }), remind('plain', {}));
  const session = world.session();
  await session.ask(calling(['note', { item: 'a' }], ['note', { item: 'b' }], ['plain', { item: 'c' }]));
  const waits = await waitsOf(session, 3);

  const onWake = ({ item }: any, _: any, { state, setState }: any) =>
    setState({ items: [...state.items, `${item} woke`] });
  await deploy(remind('note', { writesState: true, onWake }), remind('plain', { writesState: true, onWake }));
  await world.client.workflow.getHandle(session.id).executeUpdate('longloop.advance', { args: [{ ms: 86_400_000 }] });
  for (const { id } of waits) await replyToWake(session, id);
  expect((await session.state()).items.sort()).toEqual(['a woke', 'b woke', 'c woke']);
});

test('edits to the wakes of background calls are refused past the limit on what waits carry', async () => {
  const wait = { event: 'go', background: 'Later.' };
  const payOf = (description: string) =>
    toolOf('pay', () => waitFor(wait), { description, approval: true, onWake: () => waitFor({ event: 'never' }) });
  await world.deploy(agentOf({ tools: [payOf('Pays.')] }));
  const session = world.session();
  const { id } = await session.send(calling(['pay'], ['pay'], ['pay']));
  for (const request of await pendingOf(session, 3)) await session.decide({ id: request.id, approved: true });
  await session.reply(id);
  await world.deploy(agentOf({ tools: [payOf('Pays more.')] }));
  for (let sent = 0; sent < 3; sent += 1) await session.notify({ event: 'go' });
  await session.adopt({ fingerprint: (await driftOf(session)).fingerprint });

  const requests = await pendingOf(session, 3);
  const edit = (index: number) =>
    session.decide({ id: requests[index]!.id, approved: true, arguments: { memo: 'x'.repeat(50_000) } });
  await edit(0);
  await edit(1);
  await expect(edit(2)).rejects.toMatchObject({ code: 'too_large' });
  expect((await session.status()).pending).toMatchObject([{ id: requests[2]!.id }]);
});

test('a schema that refuses the stored state blocks the session, and one that takes it does not', async () => {
  await world.deploy(agentOf());
  const session = world.session();
  await session.ask(calling(['add', { item: 'a' }]));
  await world.deploy(agentOf({ state: z.object({ items: z.array(z.number()).default([]) }) }));
  await expect(session.ask('Hi', { id: 'hi' })).rejects.toThrow(DriftError);
  expect((await driftOf(session)).changes).toMatchObject([{ field: 'state', now: expect.stringContaining('items') }]);
  await world.deploy(agentOf({ state: STATE.extend({ total: z.number().default(0) }) }));
  await session.resume();
  await session.reply('hi');
  expect(await session.state()).toEqual({ items: ['a'], owner: 'nobody', total: 0 });
});
