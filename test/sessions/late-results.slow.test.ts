import { describe, expect, test } from '@jest/globals';
import { readableText, variedText } from '../support/history.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();

/** Starts an exchange whose one call ignores its signal, and runs until the test ends it. */
async function startPayment(toolOptions: object, workerOptions: object = {}) {
  const outcomes = [gate<string>(), gate<string>()];
  const requests: any[] = [];
  const runs: AbortSignal[] = [];
  const pay = toolOf('pay', (_input, { signal }) => outcomes[runs.push(signal) - 1]!.opened, toolOptions);
  const script = (request: any) =>
    requests.push(request) === 1 ? { calls: [{ name: 'pay' }] } : (request.messages.at(-1).message.content ?? 'Ok');
  await world.deploy(loopOf({ tools: [pay], script }), workerOptions);
  const session = world.session();
  await session.send('Pay', { id: 'pay' });
  await eventually(() => runs.length === 1);
  return {
    session,
    runs,
    finish: (result: string, run = 0) => outcomes[run]!.open(result),
    lateResult: () => eventually(async () => (await entriesOf(session, 'late_result'))[0]),
    /** How often the model's latest request says `text`. */
    mentions: (text: string) => readableText(requests.at(-1).messages).split(text).length - 1,
  };
}

async function hasSignal(session: { id: string }) {
  const { events } = await world.handle(session).fetchHistory();
  return events!.some((event) => event.workflowExecutionSignaledEventAttributes);
}

describe('a result that comes after its call was given up', () => {
  const timeout = '1s';

  test('is logged, and the model is told once, at its next turn', async () => {
    const { session, runs, finish, lateResult, mentions } = await startPayment({ timeout });
    expect((await session.reply('pay')).text).toMatch(/^Outcome unknown/);
    finish('receipt 17');

    expect(readableText(await lateResult())).toContain('receipt 17');
    expect((await session.status()).state).toBe('idle');
    for (const text of ['And?', 'Sure?']) {
      await session.ask(text);
      expect(mentions('receipt 17')).toBe(1);
    }
    expect(runs).toHaveLength(1);
  });

  test('settles a hold, after a rollover too, and is whole however large', async () => {
    const housekeeping = { rolloverEvents: 1 };
    const { session, runs, finish } = await startPayment({ timeout, onUnknownOutcome: 'hold' }, { housekeeping });
    const { runId } = await world.handle(session).describe();
    const [held] = await pendingOf(session);
    await eventually(async () => (await world.handle(session).describe()).runId !== runId);
    const statement = variedText(300_000);
    finish(statement);

    expect((await session.reply('pay')).text.slice(0, 100)).toBe(statement.slice(0, 100));
    const results = await entriesOf(session, 'result');
    expect(results.map(({ status, message }) => [status, message.content === statement])).toEqual([['ok', true]]);
    await expect(session.settle({ id: held!.id, rerun: true })).rejects.toMatchObject({ code: 'conflict' });
    expect(runs).toHaveLength(1);
  });

  test("does not replace an operator's settlement, but the model is told of it", async () => {
    const { session, finish, lateResult, mentions } = await startPayment({ timeout, onUnknownOutcome: 'hold' });
    await session.settle({ id: (await pendingOf(session))[0]!.id, result: 'Not paid' });
    expect((await session.reply('pay')).text).toBe('Not paid');
    finish('receipt 17');
    await lateResult();

    await session.ask('And?');
    expect(mentions('receipt 17')).toBe(1);
    expect(await entriesOf(session, 'result')).toMatchObject([{ message: { content: 'Not paid' } }]);
  });

  test('is kept beside the result of a second run that an operator has asked for', async () => {
    const { session, runs, finish, mentions } = await startPayment({ timeout: '3s', onUnknownOutcome: 'hold' });
    await session.settle({ id: (await pendingOf(session))[0]!.id, rerun: true });
    await eventually(() => runs.length === 2);
    finish('receipt 17');
    await eventually(() => hasSignal(session));
    finish('receipt 18', 1);

    expect((await session.reply('pay')).outcome).toBe('answered');
    await eventually(async () => readableText(await entriesOf(session)).includes('receipt 18'));
    await session.ask('And?');
    expect([mentions('receipt 17') > 0, mentions('receipt 18') > 0]).toEqual([true, true]);
    expect(await entriesOf(session, 'result')).toHaveLength(1);
  });

  test('is kept after an interrupt', async () => {
    const { session, finish, lateResult, mentions } = await startPayment({});
    await session.interrupt();
    expect((await session.reply('pay')).outcome).toBe('interrupted');
    finish('receipt 17');
    await lateResult();

    await session.ask('And?');
    expect(mentions('receipt 17')).toBe(1);
  });

  test('is kept for an operator if its session has closed, and goes when that is deleted', async () => {
    const { session, finish } = await startPayment({});
    expect(await session.resultsAfterClose()).toEqual([]);
    await session.close();
    finish('receipt 17');

    const kept = await eventually(async () => (await session.resultsAfterClose())[0]);
    expect(kept).toMatchObject({ tool: 'pay', status: 'ok', text: 'receipt 17' });
    await session.delete();
    await expect(world.client.workflow.getHandle(kept.workflowId).describe()).rejects.toThrow(/not found/i);
  });

  test('is kept for an operator if its delegate has closed', async () => {
    const bank = gate<string>();
    const tools = [toolOf('pay', () => bank.opened, { timeout })];
    const helper = loopOf({ name: 'helper', description: 'Helps.', tools, script: callsThenEchoes({ name: 'pay' }) });
    await world.deploy(
      loopOf({ delegates: [helper], script: callsThenEchoes({ name: 'helper', arguments: { task: 'Pay' } }) }),
    );
    const session = world.session();
    await session.ask('Pay');
    const delegate = world.sessions.session((await entriesOf(session, 'delegated'))[0].session);
    await eventually(async () => (await world.handle(delegate).describe()).closeTime);
    bank.open('receipt 17');
    expect(await eventually(async () => (await delegate.resultsAfterClose())[0])).toMatchObject({ text: 'receipt 17' });
  });

  test('never reaches a new session that has the same id', async () => {
    const { session, finish, mentions } = await startPayment({ timeout });
    await session.reply('pay');
    await session.delete();
    await session.ask('Anew');
    finish('receipt 17');

    await eventually(() => hasSignal(session));
    await session.ask('And?');
    expect([mentions('receipt 17'), await entriesOf(session, 'late_result')]).toEqual([0, []]);
  });
});
