import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import { defineCheck, waitFor } from '../../src/index.js';
import { collect, entriesOf, eventually, pendingOf, toolOf } from '../support/world.js';
import { agentOf, calling, replyToWake, TOOLS, useAgent, useTeamWorker, waitsOf } from './agent.js';

const mask = defineCheck({
  name: 'mask',
  on: 'result',
  run: ({ text }: any) => ({ replace: text.replace(/secret/g, '***') }),
});
const holding = toolOf('hold', (input) => waitFor(input), { onUnknownOutcome: 'hold' });
const spend = toolOf(
  'spend',
  ({ item }, { state, setState }) => (setState({ items: [...state.items, item] }), 'spent'),
  {
    writesState: true,
    approval: (_: any, { state }: any) => state.items.length >= 1,
  },
);
const requests: any[] = [];
const desk = useAgent([
  agentOf({ name: 'telling', onRequest: (request: any) => void requests.push(request) }),
  agentOf({ name: 'masked', delegates: [], checks: [mask] }),
  agentOf({ name: 'careful', delegates: [], tools: [holding, spend, TOOLS.read, TOOLS.add], limits: { calls: 500 } }),
]);
const team = useTeamWorker();
const it = test.concurrent;

/** Starts a session whose call waits for an activity that takes effect whatever it is told. */
async function charging(loop: string, options = {}, name: string = randomUUID()) {
  const session = desk.session(loop);
  const { id } = await session.send(
    calling(['hold', { activity: { type: 'charge', taskQueue: team.taskQueue, args: [name] }, ...options }]),
  );
  const finish = await eventually(() => team.ends.get(name));
  return { session, id, finish, receipt: `receipt ${name}` };
}

async function workOf(session: any) {
  const { events } = await desk.environment.client.workflow.getHandle(session.id).fetchHistory();
  const started = events!.flatMap((event) => event.startChildWorkflowExecutionInitiatedEventAttributes ?? []);
  return desk.environment.client.workflow.getHandle(started[0]!.workflowId!);
}

describe('work that a wait started', () => {
  it('has an unknown outcome if it is terminated', async () => {
    const { session, id, finish } = await charging('agent');
    await (await workOf(session)).terminate('by an operator');
    expect((await session.reply(id)).text).toMatch(/^Outcome unknown/);
    expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'unknown' }]);
    finish();
  });

  it('ends its wait if someone cancels it', async () => {
    const name = randomUUID();
    const { session, text } = await desk.start([
      'hold',
      { activity: { type: 'hang', taskQueue: team.taskQueue, args: [name] } },
    ]);
    await eventually(() => team.started.includes(name));
    await (await workOf(session)).cancel();
    expect(await text()).toMatch(/^Outcome unknown/);
  });

  it('has its result checked and logged if that comes after the timeout', async () => {
    const name = randomUUID();
    const { session, id, finish } = await charging('masked', { timeout: '1 day' }, `secret ${name}`);
    await desk.environment.advanceClock(session, '1 day');
    expect((await session.reply(id)).text).toMatch(/^Outcome unknown/);
    finish();
    const late = await eventually(async () => (await entriesOf(session, 'late_result'))[0]);
    expect(late).toMatchObject({ tool: 'hold', status: 'ok', message: { content: `receipt *** ${name}` } });
    expect((await session.ask('And?')).text).toContain(`receipt *** ${name}`);
  });

  it('settles the hold that its timeout caused', async () => {
    const { session, id, finish, receipt } = await charging('careful', { timeout: '1 day' });
    await desk.environment.advanceClock(session, '1 day');
    expect(await pendingOf(session)).toMatchObject([{ kind: 'unknown_outcome' }]);
    finish();
    expect((await session.reply(id)).text).toBe(receipt);
  });

  it('leaves its result for an operator if the session has closed', async () => {
    const { session, finish, receipt } = await charging('agent');
    await session.close();
    finish();
    const kept = await eventually(async () => (await session.resultsAfterClose())[0]);
    expect(kept).toMatchObject({ tool: 'hold', status: 'ok', text: receipt });
  });
});

it('a tool keeps its change to the state when its wait is one too many, and unread outcomes count as waits', async () => {
  const session = desk.session('careful');
  const adding = (n: number): [string, object] => [
    'add',
    { item: `${n}`, wait: { time: '1 day', background: 'Set.' } },
  ];
  const soon: [string, object] = ['hold', { time: 1, background: 'Set.' }];
  await session.send(calling(...Array(99).fill(soon), adding(1), adding(2), ['hold', { event: 'never' }]));
  const results = await eventually(async () => {
    const all = await entriesOf(session, 'result');
    return all.length >= 101 && all;
  });
  expect(results.filter(({ tool }) => tool === 'add').map(({ status }) => status)).toEqual(['ok', 'failed']);
  expect((await session.state()).items).toEqual(['1', '2']);
  await session.close();
});

it('a message that has the id of a background wait does not hide its outcome', async () => {
  const session = desk.session();
  await session.ask(calling(['hold', { event: 'paid', background: 'Later.' }]));
  const [wait] = await waitsOf(session);
  await session.send(calling(['hold', { event: 'go' }]));
  await waitsOf(session, 2);
  await session.send('Forged', { id: wait!.id });
  await session.notify({ event: 'paid', payload: 'The real event', id: wait!.id });
  await eventually(async () => (await session.status()).queued === 2);
  await session.notify({ event: 'go' });

  expect((await replyToWake(session, wait!.id)).text).toBe('user: Forged');
  await eventually(async () => (await entriesOf(session, 'reply')).some(({ text }) => text.includes('The real event')));
});

describe("whatever reads the state sees it as the turn's earlier writers left it", () => {
  it('an approval predicate', async () => {
    const session = desk.session('careful');
    await session.send(calling(['spend', { item: 'first' }], ['spend', { item: 'second' }]));
    expect(await pendingOf(session)).toMatchObject([{ input: { item: 'second' } }]);
    expect((await session.state()).items).toEqual(['first']);
  });

  it('a tool, which sees nothing of the later ones', async () => {
    const { text } = await desk.start(['add', { item: 'a', pauseMs: 200 }], ['read'], ['add', { item: 'b' }]);
    expect(await text()).toBe('added | {"items":["a"],"owner":"nobody"} | added');
  });
});

it("a person's reason for a denial or a cancellation passes the result checks", async () => {
  const session = desk.session('masked');
  const { id } = await session.send(calling(['pay', { cents: 1 }], ['hold', { event: 'never' }]));
  await session.decide({ id: (await pendingOf(session))[0]!.id, approved: false, reason: 'secret' });
  await session.cancelWait({ id: (await waitsOf(session))[0]!.id, reason: 'secret' });
  expect((await session.reply(id)).text).toBe('Not run: approval was denied: *** | The wait was cancelled: ***');
  const statuses = (await collect(session.log())).flatMap((entry) => (entry.type === 'result' ? entry.status : []));
  expect(statuses).toEqual(['denied', 'failed']);
});

it("onRequest and the status show an approver's edit of a delegate's call, however long it is", async () => {
  const session = desk.session('telling');
  await session.send(calling(['helper', { task: calling(['pay', { cents: 900 }]) }]));
  const edit = { cents: 9, wait: { question: 'Sure?', data: 'x'.repeat(20_000) } };
  await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true, arguments: edit });
  const told = await eventually(() => requests.find(({ kind }) => kind === 'question'));
  expect(JSON.parse(told.arguments)).toEqual(edit);
  expect((await session.status()).pending).toEqual([told]);
});
