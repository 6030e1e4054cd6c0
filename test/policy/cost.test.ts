import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import { defineCheck, InferenceError } from '../../src/index.js';
import { NO_USAGE } from '../../src/messages/values.js';
import { runInProcess } from '../cli/in-process.js';
import { aborted, ADDRESS, collect, entriesOf, eventually, loopOf, pendingOf, toolOf } from '../support/world.js';
import { useSharedWorker } from './shared-worker.js';

const usage = { inputTokens: 1_000, outputTokens: 100, totalTokens: 1_100 };
/** A request with that usage costs ten cents on `dear`, and one on `cheap`. */
const dear = { provider: 'test', name: 'dear', price: { input: 50, output: 500 } };
const cheap = { provider: 'test', name: 'cheap', price: { input: 5, output: 50 } };

const answers = () => ({ text: 'Done.', usage });
const neverAnswers = () => ({ calls: [{ name: 'look' }], usage });
const callsOnce =
  (name: string) =>
  ({ messages, purpose }: any) =>
    purpose === 'summary' || messages.at(-1).message.role === 'tool'
      ? answers()
      : { calls: [{ name, arguments: { task: 'Help.' } }], usage };
const tools = [toolOf('look', () => 'Found.')];
const helperOf = (name: string, options: object) => loopOf({ name, description: 'Helps.', tools, ...options });
const helper = helperOf('helper', { model: cheap, script: answers });
const failing = (error: InferenceError, reports = false) => ({
  async infer(_request: unknown, { onProgress }: any) {
    if (reports) onProgress({ type: 'usage', usage });
    throw error;
  },
});

const waiting: string[] = [];
const taskQueue = `queue-${randomUUID()}`;
const shared = useSharedWorker(
  () => [
    loopOf({ name: 'boss', model: dear, script: callsOnce('helper'), delegates: [helper] }),
    loopOf({
      name: 'bereft',
      model: dear,
      script: callsOnce('stuck'),
      delegates: [
        helperOf('stuck', {
          model: cheap,
          script: callsOnce('pay'),
          tools: [toolOf('pay', (_: unknown, { loopId, signal }: any) => (waiting.push(loopId), aborted(signal)))],
        }),
      ],
    }),
    loopOf({
      name: 'stuck-alone',
      model: dear,
      script: callsOnce('pay'),
      tools: [toolOf('pay', (_: unknown, { signal }: any) => aborted(signal))],
    }),
    loopOf({ name: 'unpriced', script: answers }),
    loopOf({
      name: 'silent-boss',
      model: dear,
      script: callsOnce('silent'),
      delegates: [helperOf('silent', { model: dear, script: () => ({ calls: [{ name: 'look' }], usage: NO_USAGE }) })],
      limits: { cost: 0.15 },
    }),
    loopOf({ name: 'mixed', script: callsOnce('helper'), delegates: [helper] }),
    loopOf({
      name: 'flaky',
      model: dear,
      client: failing(new InferenceError('retryable', 'Down.', { retryAfterMs: 1 }), true),
      fallbacks: [{ model: cheap, client: helper.definition.client }],
    }),
    loopOf({
      name: 'cut-off',
      model: dear,
      client: failing(new InferenceError('retryable', 'Cut.', { retryAfterMs: 1 }), true),
      limits: { cost: 0.2 },
    }),
    loopOf({
      name: 'backing-off',
      model: dear,
      client: failing(new InferenceError('retryable', 'Cut.', { retryAfterMs: 290_000 }), true),
    }),
    loopOf({ name: 'capped', model: dear, tools, script: neverAnswers, limits: { cost: 0.3, sessionCost: 0.5 } }),
    loopOf({
      name: 'capped-boss',
      model: dear,
      script: callsOnce('spender'),
      delegates: [helperOf('spender', { model: dear, script: neverAnswers })],
      limits: { cost: 0.3 },
    }),
    loopOf({
      name: 'asking',
      tools,
      script: callsOnce('look'),
      checks: [
        defineCheck({ name: 'polite', on: 'message', run: () => ({ replace: 'Please look.' }) }),
        defineCheck({ name: 'careful', on: 'call', run: () => ({ ask: 'Not sure.' }) }),
        defineCheck({ name: 'silent', on: 'answer', run: () => ({ refuse: 'Hush.' }) }),
      ],
    }),
    loopOf({
      name: 'paused',
      client: failing(new InferenceError('retryable', 'Overloaded.', { retryAfterMs: 290_000 })),
      limits: { attempts: 1, patience: '1 day' },
    }),
  ],
  { taskQueue },
);

const split = ({ usageByModel }: any) => usageByModel.map(({ name, usage }: any) => [name, usage.cost]);

describe('cost', () => {
  test.concurrent('is on turns, replies, status and listings, and counts delegates and summaries', async () => {
    const session = shared.session('boss');
    expect((await session.ask('One')).usage.cost).toBe(0.21);
    expect((await entriesOf(session, 'turn')).map(({ usage }) => usage.cost)).toEqual([0.1, 0.1]);
    await session.ask('Two');
    await session.compact();

    const status = await session.status();
    expect([status.usage.cost, ...split(status)]).toEqual([0.52, ['dear', 0.5], ['cheap', 0.02]]);
    await eventually(async () => (await collect(shared.list('boss'))).some(({ usage }) => usage?.cost === 0.52));
  });

  test.concurrent('counts what a terminated delegate had spent since it last reported', async () => {
    const session = shared.session('bereft');
    const { id } = await session.send('Go');
    await eventually(() => waiting.length);
    await shared.world.handle({ id: waiting[0]! }).terminate();
    expect((await session.reply(id)).usage.cost).toBe(0.21);
  });

  test.concurrent('counts failed attempts, each at the price of its own model', async () => {
    const session = shared.session('flaky');
    expect((await session.ask('Go')).usage.cost).toBe(0.21);
    expect(split(await session.status())).toEqual([
      ['dear', 0.2],
      ['cheap', 0.01],
    ]);
  });

  test.concurrent('counts them if the exchange is interrupted while it waits to retry', async () => {
    const session = shared.session('backing-off');
    const { id } = await session.send('Go');
    const pending = async () => (await shared.world.handle(session).describe()).raw.pendingActivities?.[0];
    await eventually(async () => (await pending())?.attempt === 2);
    await session.interrupt();
    expect(await session.reply(id)).toMatchObject({ outcome: 'interrupted', usage: { cost: 0.1 } });
  });

  test.concurrent('stops the retries of a model call at limits.cost', async () => {
    expect(await shared.session('cut-off').ask('Go')).toMatchObject({ limit: 'cost', usage: { cost: 0.2 } });
  });

  test.concurrent('is absent without a price, and says how many tokens it leaves out', async () => {
    expect((await shared.session('unpriced').ask('Go')).usage).toEqual(usage);
    expect((await shared.session('mixed').ask('Go')).usage).toMatchObject({ cost: 0.01, unpricedTokens: 2_200 });
  });

  test.concurrent('ends an exchange at limits.cost, and every later one at limits.sessionCost', async () => {
    const session = shared.session('capped');
    for (const cost of [0.3, 0.2, undefined]) {
      const reply = await session.ask('Go');
      expect([reply.outcome, reply.limit, reply.usage.cost]).toEqual(['limit', 'cost', cost]);
    }
  });

  test.concurrent("holds a delegate to what is left of its parent's budget", async () => {
    expect(await shared.session('capped-boss').ask('Go')).toMatchObject({ limit: 'cost', usage: { cost: 0.3 } });
  });
});

test('a worker refuses a limit on cost that covers a model with no price, and names the model', async () => {
  const delegates = [helperOf('free', {})];
  const loop = loopOf({
    model: dear,
    fallbacks: [{ model: { ...cheap, price: undefined } }],
    delegates,
    limits: { cost: 1 },
  });
  await expect(shared.world.prepareWorker(loop)).rejects.toMatchObject({
    code: 'invalid_definition',
    message: expect.stringMatching(/"agent".*"test\/cheap"[^]*"free".*"test\/model-a"/),
  });
});

describe('the command line', () => {
  const cli = (...words: string[]) => runInProcess([...words, '--address', ADDRESS, '--task-queue', taskQueue], {});

  test('usage sums by loop, model or label, and counts a delegate once', async () => {
    const sessions = [['boss', 'a', 'b'], ['boss', 'a'], ['unpriced']].map(([loop, ...labels]) =>
      shared.session(loop!, { labels: ['bill', ...labels] }),
    );
    await Promise.all(sessions.map((session) => session.ask('Go')));
    const sum = async (...words: string[]) =>
      (await cli('usage', '--label', 'bill', ...words)).stdout.trimEnd().split('\n');
    await eventually(async () => JSON.parse((await sum('--json'))[0]!).total.usage.totalTokens === 7_700);

    expect(await sum()).toEqual(['boss\t2\t6000\t0\t600\t$0.42', 'unpriced\t1\t1000\t0\t100']);
    expect(await sum('--by', 'model')).toEqual([
      'test/dear\t2\t4000\t0\t400\t$0.40',
      'test/cheap\t2\t2000\t0\t200\t$0.02',
      'test/model-a\t1\t1000\t0\t100',
    ]);
    expect(await sum('--by', 'label')).toEqual([
      'bill\t3\t7000\t0\t700\t$0.42+',
      'a\t2\t6000\t0\t600\t$0.42',
      'b\t1\t3000\t0\t300\t$0.21',
    ]);
    await eventually(async () => (await sum('--loop', 'helper'))[0] === 'helper\t2\t2000\t0\t200\t$0.02');
    expect((await cli('ls', '--label', 'b', '--loop', 'boss', '--long')).stdout).toContain('\t3300\t$0.21\t');
    expect(await cli('usage', '--by', 'colour')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('loop, label, model'),
    });
  });

  test('usage counts an exchange that is under way', async () => {
    const session = shared.session('bereft', { labels: ['busy'] });
    await session.send('Go');
    const sum = async () => JSON.parse((await cli('usage', '--label', 'busy', '--json')).stdout).total.usage;
    await eventually(async () => (await sum()).cost >= 0.1);
    await session.interrupt();
  });

  test('usage counts the exchange in which a session was terminated', async () => {
    const session = shared.session('stuck-alone', { labels: ['ended'] });
    await session.send('Go');
    await eventually(async () => (await session.status()).usage.cost);
    await shared.world.handle(session).terminate();
    await eventually(async () => (await collect(shared.list('stuck-alone')))[0]?.terminated);
    expect(JSON.parse((await cli('usage', '--label', 'ended', '--json')).stdout).total.usage.cost).toBeCloseTo(0.1);
  });

  test('show gives the cost, its split and the fallback that served a turn', async () => {
    const session = shared.session('flaky');
    await session.ask('Go');
    expect((await cli('show', session.id)).stdout).toMatch(
      /Served by the fallback test\/cheap[^]*The exchange cost \$0\.21[^]*3300 tokens, \$0\.21[^]*Used on test\/dear: 2200 tokens, \$0\.20/,
    );
  });

  test('a budget holds on an estimate, which is marked wherever the usage is shown', async () => {
    const session = shared.session('silent-boss');
    const { limit, usage: used } = await session.ask('Go');
    expect([limit, used.estimatedTokens]).toEqual(['cost', used.totalTokens - usage.totalTokens]);
    expect((await cli('status', session.id)).stdout).toMatch(/~\d+ tokens, ~\$0\.1[5-9]/);
    await eventually(async () => /\t~\d+\t~\$0/.test((await cli('ls', '--loop', 'silent-boss', '--long')).stdout));
  });

  test('show and status give verdicts and their reasons', async () => {
    const session = shared.session('asking');
    const { id } = await session.send('Look!');
    const [request] = await pendingOf(session);
    expect((await cli('status', session.id)).stdout).toContain('A check asks for this approval: Not sure.');
    await session.decide({ id: request!.id, approved: true });
    await session.reply(id);
    expect((await cli('show', session.id)).stdout).toMatch(
      /polite replaced a message\s+The model reads: Please look\.[^]*careful asks for approval of the call to look: Not sure\.[^]*The check silent refused: Hush\./,
    );
  });

  test('show and status give a pause', async () => {
    const session = shared.session('paused');
    await session.send('Go');
    await eventually(async () => (await session.status()).paused);
    expect((await cli('show', session.id)).stdout).toMatch(
      /Paused for 4m by an outage: .*Overloaded\.[^]*An outage paused the exchange .* It tries again in \dm/,
    );
  });
});
