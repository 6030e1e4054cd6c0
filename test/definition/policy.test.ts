import { execFileSync } from 'node:child_process';
import { describe, expect, test } from '@jest/globals';
import { priced, priceProblem } from '../../src/definition/policy/prices.js';
import { covers } from '../../src/definition/policy/drift-pattern.js';
import { changesBetween } from '../../src/definition/policy/drift.js';
import { runChecks } from '../../src/definition/policy/run-checks.js';
import { defineCheck } from '../../src/index.js';
import { addUsage, NO_USAGE } from '../../src/messages/values.js';
import { binding, call, client, failure, loop, model, newClient, offerOf } from './fixtures.js';

const check = (name: string, on: any = 'message', more: object = {}) => defineCheck({ name, on, run() {}, ...more });
const spare = { model: { provider: 'other', name: 'two' } };
const pinOf = async (options: object) => (await offerOf(loop(options as any))).pin;

describe('a bad option is refused by name', () => {
  test.each<[string, object]>([
    ['checks', { checks: [{ name: 'plain', on: 'call', run() {} }] }],
    ['checks: "a" is repeated', { checks: [check('a'), check('a', 'call')] }],
    ['at most 64 checks', { checks: Array.from({ length: 65 }, (_, index) => check(`c${index}`)) }],
    ['fallbacks', { fallbacks: [model] }],
    ['at most 8 fallbacks', { fallbacks: Array(9).fill(spare) }],
    ['client', { modes: { deep: { fallbacks: [{ ...spare, client: 'key' }] } } }],
    ['limits.patience', { limits: { patience: 'a while' } }],
    ['limits.cost', { limits: { cost: 0 } }],
    ['limits.sessionCost', { limits: { sessionCost: '$5' } }],
    ['model.price.output', { model: { ...model, price: { input: 1 } } }],
    ['model.price.input', { model: { ...model, price: { input: -1, output: 1 } } }],
    ['"check.a" can match no field', { onDrift: { allow: ['check.a'] } }],
  ])('%s', async (words, options) => {
    expect(await failure(() => loop(options as any))).toMatch(new RegExp(`^invalid_definition[^]*${words}`));
  });

  test('of a check', async () => {
    const message = await failure(() => check('has space', 'reply', { run: 1, timeout: '11 min' }));
    for (const field of ['name', 'on', 'run', 'timeout']) expect(message).toContain(`${field}: `);
  });
});

describe('drift', () => {
  const base = { checks: [check('a'), check('b')], fallbacks: [spare], modes: { deep: {} } };

  test.each<[string[], object]>([
    [['checks.a'], { checks: [check('b')] }],
    [['checks.c'], { checks: [check('c'), ...base.checks] }],
    [['checks.a'], { checks: [check('a', 'answer'), check('b')] }],
    [['checks.a', 'checks.b'], { checks: [check('b'), check('a')] }],
    [['fallbacks.0.model'], { fallbacks: [] }],
    [['fallbacks.0.model.name'], { fallbacks: [{ model: { ...spare.model, name: 'three' } }] }],
    [['modes.deep.fallbacks.0.model'], { modes: { deep: { fallbacks: [] } } }],
  ])('at %j, which no wildcard covers', async (fields, options) => {
    const changes = changesBetween(await pinOf(base), await pinOf({ ...base, ...options }));
    expect(changes.map(({ field }) => field)).toEqual(fields);
    for (const field of fields) {
      expect(
        ['*', '*.*', 'model', 'modes', 'modes.*', 'modes.*.*'].filter((pattern) => covers(pattern, field)),
      ).toEqual([]);
      expect(['checks', 'fallbacks', 'modes.*.fallbacks'].filter((pattern) => covers(pattern, field))).toHaveLength(1);
    }
  });

  test("at a delegate's check, however deep, which only a pattern that spells out checks covers", async () => {
    const above = (name: string, delegate: unknown) => loop({ name, description: 'Helps.', delegates: [delegate] });
    const pinWith = (checks: unknown[]) =>
      pinOf({ delegates: [above('helper', loop({ name: 'clerk', description: 'Files.', checks }))] });
    const [was, now] = [await pinWith([check('a')]), await pinWith([])];
    const field = 'checks.helper/clerk/a';
    expect(changesBetween(was, now)).toEqual([{ field, was: 'message', now: null }]);
    expect(['*', '*.*', 'delegates', 'checks.a', 'checks', field].filter((one) => covers(one, field))).toEqual([
      'checks',
      field,
    ]);
    expect(loop({ onDrift: { allow: [field] } }).definition.onDrift.allow).toEqual([field]);
    expect(now.manifest).not.toHaveProperty('delegateChecks');
  });

  test('prices, budgets, patience, client functions and empty lists move no fingerprint', async () => {
    const limits = { cost: 1, sessionCost: 2, patience: '1 h' };
    const options = {
      checks: [],
      fallbacks: [],
      limits,
      client: () => client,
      model: { ...model, price: { input: 1, output: 1 } },
    };
    expect(await pinOf(options)).toEqual(await pinOf({}));
    const retimed = [check('a', 'message', { timeout: 5 }), check('b', 'message', { run: () => ({ refuse: 'No.' }) })];
    expect(await pinOf({ ...base, checks: retimed })).toEqual(await pinOf(base));
  });
});

test('a fallback with no client has that of the loop or mode that lists it', async () => {
  const own = newClient();
  const modes = { inherits: { client: own }, lists: { client: own, fallbacks: [spare] } };
  const offer = await offerOf(loop({ fallbacks: [spare], modes }));
  expect(offer.resolve('inherits').fallbacks[0]!.client).toBe(client);
  expect(offer.resolve('lists').fallbacks[0]!.client).toBe(own);
});

describe('running checks', () => {
  const runWithin =
    (timeout: number) =>
    (on: any, ...runs: ((...args: any[]) => unknown)[]) =>
      runChecks(
        runs.map((run, index) => check(`c${index}`, on, { run, timeout })),
        on,
        { text: 'a' } as any,
        { ...binding, ...call, state: {} },
      );

  const runAll = runWithin(30_000);

  test('each sees what the one before left, and a refusal ends them', async () => {
    const append = ({ text }: any) => ({ replace: `${text}b` });
    const { subject, findings } = await runAll(
      'result',
      append,
      () => null,
      append,
      () => ({ refuse: 'No.' }),
      append,
    );
    expect([subject, findings.map(({ check }) => check)]).toEqual([{ text: 'abb' }, ['c0', 'c2', 'c3']]);
  });

  test('an ask does not keep a later check from refusing', async () => {
    expect(
      (
        await runAll(
          'call',
          () => ({ ask: 'Hm.' }),
          () => ({ refuse: 'No.' }),
        )
      ).objection?.check,
    ).toBe('c1');
  });

  test.each(
    [true, false, 'ok', 0, {}, [], { ask: 'Hm.' }, { refuse: true }, { replace: 'x', refuse: 'y' }, { pass: '' }].map(
      (one) => [one],
    ),
  )('%j is no verdict on a message, so it refuses', async (value) => {
    expect((await runAll('message', () => value)).objection?.reason).toContain('The check must return nothing');
  });

  test('a check that blocks past its timeout has refused', async () => {
    const blocks = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 40);
    expect((await runWithin(20)('message', blocks)).objection?.reason).toContain('no verdict within 20 ms');
  });

  test('a check that times out has its signal aborted', async () => {
    let signal!: AbortSignal;
    await runWithin(20)('message', (_, options) => new Promise(() => (signal = options.signal)));
    expect(signal.aborted).toBe(true);
  });
});

describe('prices', () => {
  const usage = { inputTokens: 1e6, outputTokens: 1e5, totalTokens: 11e5, cacheReadTokens: 5e5, cacheWriteTokens: 1e5 };

  test('cached tokens have their own, which default to that of input', () => {
    const price = { input: 1, output: 10 };
    expect(priced(usage, { ...model, price }).cost).toBe(2);
    expect(priced(usage, { ...model, price: { ...price, cacheRead: 0.1, cacheWrite: 2 } }).cost).toBe(1.65);
  });

  test('come from the table unless the model has its own', () => {
    const haiku = { provider: 'anthropic', name: 'claude-haiku-4-5' };
    expect(priced(usage, haiku).cost).toBe(1.075);
    expect(priced(usage, { ...haiku, price: { input: 0, output: 0 } }).cost).toBe(0);
  });

  test.each(['openai/not-a-model', 'ollama/gpt-4o', 'openai/whisper-1'])('%s has none, which is not zero', (key) => {
    const [provider, name] = key.split('/') as [string, string];
    expect([priced(usage, { provider, name }), priceProblem({ provider, name })]).toEqual([
      usage,
      expect.stringContaining(key),
    ]);
  });

  test('add up with no rounding error', () => {
    const turns = Array(10_000).fill({ ...NO_USAGE, cost: 0.0001 });
    expect(turns.reduce((sum, one) => addUsage(sum, one), NO_USAGE).cost).toBe(1);
  });

  test.each([
    ['src/index.js', false],
    ['src/cli/program.js', false],
    ['workflows/index.js', false],
    ['src/definition/policy/prices.js', true],
  ])('%s loads the table: %s', (file, loads) => {
    const probe = ['test/package/loaded-files.mjs', new URL(`../../dist/${file}`, import.meta.url).href];
    expect(execFileSync(process.execPath, probe, { encoding: 'utf8' }).includes('genai-prices')).toBe(loads);
  });
});
