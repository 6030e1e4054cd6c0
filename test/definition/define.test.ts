import { createRequire } from 'node:module';
import { describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { isLoop } from '../../src/definition/loop/loop.js';
import { isToolContent, toolContent } from '../../src/definition/tools/tool-content.js';
import { UnknownOutcomeError } from '../../src/definition/tools/tool.js';
import { binding, client, failure, loop, model, names, newClient, offerOf, tool } from './fixtures.js';

const many = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, index) => make(index));

describe('a bad definition', () => {
  test('gets one error that names every bad field', async () => {
    const text = await failure(() =>
      loop({
        client: undefined,
        model: { provider: ' ', name: 'one' },
        modes: { review: { effort: 'huge' } },
        tools: [tool('a'), tool('a'), {}],
        initialMode: 'draft',
        sytem: 'typo',
      }),
    );
    expect(text).toMatch(/^invalid_definition: Invalid loop "support"/);
    const parts = ['client:', 'model.provider:', 'modes.review.effort:', 'tools.2:', '"a" is repeated', '"sytem"'];
    for (const part of [...parts, 'no mode "draft"']) expect(text).toContain(part);
  });

  const helper = loop({ name: 'helper', description: 'Helps.' });
  const refund = tool('refund');
  test.each<[Record<string, unknown>, string]>([
    [{ name: 'a\ud83d' }, 'name: must hold no control character'],
    [{ model: 'one' }, 'model: expected a model'],
    [{ model: { ...model, baseURL: 'x' } }, '"baseURL" belongs to the client'],
    [{ model: { ...model, temperature: 1 } }, '"temperature" belongs in sampling'],
    [{ model: { ...model, sampling: { temperature: NaN } } }, 'model.sampling.temperature'],
    [{ model: { ...model, options: { seed: 1n } } }, 'model.options.seed'],
    [{ limits: { resultBytes: 255 } }, 'limits.resultBytes'],
    [{ limits: { step: 1 } }, '"step"'],
    [{ modes: { 'a.b': {} } }, 'a mode name must match'],
    [{ modes: [{}] }, 'modes: expected a plain object'],
    [{ initialMode: 'constructor' }, 'no mode "constructor"'],
    [{ tools: [refund, refund] }, '"refund" is repeated'],
    [{ tools: [refund], modes: { a: { tools: [tool('refund')] } } }, '"refund" is repeated'],
    [{ modes: { a: { tools: [tool('helper')] } }, delegates: [helper] }, '"helper" is repeated'],
    [{ delegates: [loop({ name: 'mute' })] }, 'needs a description'],
    [{ delegates: [loop({ name: 'a b', description: 'x' })] }, "a delegate's name must match"],
    [{ delegates: [{}] }, 'delegates.0: expected the result of defineLoop'],
    [{ output: z.date() }, 'output: has no JSON Schema form'],
    [{ context: {} }, 'context: expected a zod 4 schema'],
    [{ compaction: true }, 'compaction: expected false, or { instructions }'],
    [{ tools: many(257, (n) => tool(`t${n}`)) }, 'at most 256 tools'],
    [{ modes: Object.fromEntries(many(33, (n) => [`m${n}`, {}])) }, 'at most 32 modes'],
    [
      {
        tools: many(200, (n) => tool(`t${n}`.padEnd(64, 'x'))),
        modes: Object.fromEntries(many(8, (n) => [`m${n}`, {}])),
      },
      'over the limit of 100000',
    ],
  ])('is refused as a loop (%#)', async (options, expected) => {
    expect(await failure(() => loop(options))).toContain(expected);
  });

  test.each<[object, string]>([
    [{ name: '9lives' }, 'name: a tool name must match'],
    [{ input: z.string() }, 'input: expected an object schema'],
    [{ input: z.object({ at: z.date() }) }, 'input: has no JSON Schema form'],
    [{ attempts: 2 }, 'attempts: needs idempotent'],
    [{ approvalTimeout: '1 h' }, 'approvalTimeout: needs approval'],
    [{ timeout: 'soon' }, 'timeout: expected a duration'],
    [{ timeout: 0 }, 'timeout: expected a duration'],
    [{ approval: 'yes' }, 'approval: expected a boolean or a function'],
    [{ run: undefined }, 'run: expected a function'],
    [{ retries: 1 }, '"retries"'],
  ])('is refused as a tool (%#)', async (options, expected) => {
    expect(await failure(() => tool('a', options))).toContain(expected);
  });

  test('does not have its credential repeated in the error', async () => {
    expect(await failure(() => loop({ model: { ...model, apiKey: 'hunter22' } }))).not.toContain('hunter22');
  });
});

test("a loop is frozen, and later changes to the caller's objects do not reach it", async () => {
  const options = {
    model: { ...model, sampling: { stop: ['a'] }, options: { deep: { seed: 1 } } },
    tools: [tool('a')],
    modes: { review: { instructions: 'Review.' } },
    limits: { steps: 3 },
  };
  const defined = loop(options);
  options.model.sampling.stop.push('b');
  options.model.options.deep.seed = 2;
  options.tools.pop();
  options.modes.review.instructions = 'Other.';
  options.limits.steps = 4;

  const mode = (await offerOf(defined)).resolve('review');
  expect(mode).toMatchObject({
    model: { sampling: { stop: ['a'] }, options: { deep: { seed: 1 } } },
    tools: [{ name: 'a' }],
    system: 'Review.',
    limits: { steps: 3 },
  });
  expect([defined, mode.model?.options?.deep, mode.tools[0]?.inputSchema].every(Object.isFrozen)).toBe(true);
  expect(Object.isFrozen(client)).toBe(false);
});

test('a mode inherits what it does not set', async () => {
  const other = newClient();
  const defined = loop({
    model: { ...model, effort: 'low', sampling: { topP: 1 }, capacity: { contextTokens: 9_000 } },
    system: 'Base.',
    tools: [tool('b'), tool('a')],
    limits: { steps: 7, tokens: 50 },
    initialMode: 'hard',
    modes: {
      hard: { effort: 'max', model: { ...model, effort: 'high' }, instructions: 'Think.' },
      own: { model: { ...model, effort: 'high' } },
      bare: {
        model: { provider: 'other', name: 'two' },
        client: other,
        tools: [],
        limits: { steps: undefined, calls: 2 },
      },
    },
  });
  const offer = await offerOf(defined);
  expect(defined.fingerprintInitial()).toEqual({
    model: { ...model, effort: 'max' },
    system: 'Base.\n\nThink.',
    tools: ['a', 'b'],
  });
  expect(offer.resolve(null).contextTokens).toBe(9_000);
  expect(offer.resolve('own').model?.effort).toBe('high');
  expect(offer.resolve('bare')).toEqual({
    loadable: { deferred: new Map(), skills: new Map(), checksResults: false },
    client: other,
    model: { provider: 'other', name: 'two', effort: 'low' },
    contextTokens: 128_000,
    fallbacks: [],
    system: 'Base.',
    tools: [],
    limits: { steps: 7, calls: 2, parallel: 8, resultBytes: 65_536, attempts: 8, tokens: 50, delegates: 16, depth: 3 },
  });
  expect(await failure(() => offer.resolve('toString'))).toMatch(/^invalid_input: .*no mode "toString"/);
});

test('names that Object.prototype has are names like any other', async () => {
  const modes = { ['__proto__']: { tools: [tool('__proto__')] }, constructor: { tools: [tool('constructor')] } };
  const offer = await offerOf(loop({ modes, initialMode: '__proto__' }));
  const bound = await offer.bind(binding);
  expect(names(offer.pin.manifest.modes)).toEqual(['__proto__', 'constructor']);
  expect(Object.keys(bound.modes)).toEqual(['__proto__', 'constructor']);
  expect(names(bound.tools)).toEqual(['__proto__']);
  expect([bound.tool('toString'), bound.modes.toString]).toEqual([undefined, undefined]);
});

test('lone surrogates are replaced, and text that only looks like one is kept', async () => {
  const bad = 'a\ud83d \\ud83d 😀';
  const good = 'a\uFFFD \\ud83d 😀';
  const offer = await offerOf(
    loop({
      system: bad,
      model: { ...model, sampling: { stop: [bad] }, options: { [bad]: bad } },
      tools: [tool('a', { description: bad, input: z.object({ x: z.string().describe(bad) }) })],
    }),
  );
  expect(offer.resolve(null)).toMatchObject({
    system: good,
    model: { sampling: { stop: [good] }, options: { [good]: good } },
    tools: [{ description: good, inputSchema: { properties: { x: { description: good } } } }],
  });
});

test('a schema may come from another copy of zod, and may have an id', async () => {
  const other: typeof z = createRequire(import.meta.url)('zod').z;
  expect(other.object).not.toBe(z.object);
  const input = other.object({ x: other.string().describe('An x.') }).meta({ id: 'Input' });
  const offer = await offerOf(loop({ tools: [tool('a', { input })], context: input, output: input }));
  const expected = { type: 'object', properties: { x: { type: 'string', description: 'An x.' } } };
  expect(offer.resolve(null).tools[0]?.inputSchema).toMatchObject(expected);
  expect(offer.output?.jsonSchema).toMatchObject(expected);
  expect(await failure(() => offer.parseContext({ x: 1 }))).toMatch(/^invalid_input: Invalid context: x:/);
});

test('tool settings have their defaults filled in, for every mode', async () => {
  const careful = { approval: true, approvalTimeout: '1 h', timeout: '2 s', heartbeatTimeout: 900 };
  const offer = await offerOf(
    loop({
      onUnknownOutcome: 'hold',
      tools: [tool('a'), tool('b', { idempotent: true, onUnknownOutcome: 'report' })],
      modes: { other: { tools: [tool('c', { idempotent: true, attempts: 2, ...careful })] } },
    }),
  );
  expect(offer.toolSettings).toEqual([
    { name: 'a', attempts: 1, timeoutMs: 600_000, heartbeatTimeoutMs: 30_000, hold: true },
    { name: 'b', attempts: 5, timeoutMs: 600_000, heartbeatTimeoutMs: 5_000, hold: false },
    { name: 'c', attempts: 2, timeoutMs: 2_000, heartbeatTimeoutMs: 900, approvalTimeoutMs: 3_600_000, hold: true },
  ]);
});

test('loops, tool content and unknown outcomes are known by their marks', async () => {
  const parts = [{ type: 'inlineImage', mimeType: 'image/png', data: 'AAAA' } as const];
  expect([loop(), tool('a'), null].map(isLoop)).toEqual([true, false, false]);
  expect([toolContent(parts), { parts }].map(isToolContent)).toEqual([true, false]);
  expect([new UnknownOutcomeError('x'), new Error('x')].map((e) => e instanceof UnknownOutcomeError)).toEqual([
    true,
    false,
  ]);
  expect(await failure(() => toolContent([{ ...parts[0]!, data: 'data:image/png' }]))).toContain('0.data');
});
