import { describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { changesBetween } from '../../src/definition/policy/drift.js';
import { defineToolFactory } from '../../src/definition/tools/tool-factory.js';
import { failure, loop, model, newClient, offerOf, tool } from './fixtures.js';

type Options = Record<string, unknown>;

const refundInput = z.object({ order: z.string().describe('Its id.'), cents: z.int().positive() });
const refund = (options = {}) => tool('refund', { input: refundInput, ...options });
const look = tool('look', { input: z.object({ kind: z.enum(['a', 'b']), email: z.email().optional() }) });
const helper = loop({ name: 'helper', description: 'Helps.' });
const own = { provider: 'acme', name: 'big' };
const modes = { review: { instructions: 'Review.' }, deep: { model: own } };
const base = { system: 'Be kind.', tools: [refund(), look], modes };

const pinOf = async (options: Options) => (await offerOf(loop({ ...base, ...options }))).pin;
const changes = async (options: Options) => changesBetween(await pinOf({}), await pinOf(options));

test('fingerprints stay what they were', async () => {
  const pin = await pinOf({
    model: { ...model, effort: 'low', sampling: { temperature: 0.5, stop: ['END'] }, options: { seed: 1 } },
    output: z.object({ done: z.boolean(), notes: z.array(z.string()).nullable(), tries: z.number().default(1) }),
    delegates: [helper],
    initialMode: 'review',
    revision: '2',
  });
  expect(pin.fingerprints).toMatchInlineSnapshot(`
   {
     "definition": "23d8bf3497f0a522cf32b7ef9c76b3d1c8b22d96be1300c2c379eec6b6a7d054",
     "restore": "b897e0221cc3edec1f069eb2d5bfe1e15da6dffcb30e5bf3190b290e528ea7b9",
   }
  `);
  expect(JSON.stringify(pin)).not.toMatch(/Be kind|Review\.|Its id|seed/);
});

describe('not drift', () => {
  const reordered = z.object({ cents: refundInput.shape.cents, order: refundInput.shape.order });
  const declared = { refund: { description: 'Does refund.', input: refundInput } };
  const fromFactory = defineToolFactory({ tools: declared, create: () => ({ tools: { refund: () => 1 } }) });
  test.each<[string, Options]>([
    ['key order', { model: { name: 'one', provider: 'acme' }, modes: { deep: modes.deep, review: modes.review } }],
    ['key order in a schema', { tools: [refund({ input: reordered }), look] }],
    ['tool order', { tools: [look, refund()] }],
    ['defaults of a tool', { tools: [refund({ idempotent: false, approval: false }), look] }],
    ['defaults of a model', { model: { ...model, effort: undefined, sampling: { stop: [] }, options: {} } }],
    ['defaults of a mode', { modes: { ...modes, deep: { model: own, instructions: '', tools: base.tools } } }],
    ['another client, key or endpoint', { client: newClient() }],
    ['a function body', { tools: [refund({ run: () => 'other' }), look] }],
    ['a tool that moves into a factory', { tools: [fromFactory, look] }],
    ['timeouts', { tools: [refund({ timeout: '1 h', onUnknownOutcome: 'hold' }), look] }],
    ['capacity', { model: { ...model, capacity: { contextTokens: 1_000 } } }],
    ['other settings', { limits: { steps: 1 }, compaction: false, briefing: () => 'x', onDrift: { allow: ['*'] } }],
  ])('%s', async (_title, options) => {
    expect(await pinOf(options)).toEqual(await pinOf({}));
    expect(await changes(options)).toEqual([]);
  });
});

test.each<[string[], Options]>([
  [['model.name'], { model: { ...model, name: 'two' } }],
  [['model.effort'], { model: { ...model, effort: 'low' } }],
  [['model.options', 'model.sampling.topP'], { model: { ...model, sampling: { topP: 1 }, options: { a: 1 } } }],
  [['system'], { system: 'Be brief.' }],
  [['tools.refund'], { tools: [look] }],
  [['tools.wipe'], { tools: [...base.tools, tool('wipe')] }],
  [['tools.refund.input'], { tools: [refund({ input: refundInput.partial() }), look] }],
  [['tools.refund.description'], { tools: [refund({ description: 'Other.' }), look] }],
  [['tools.refund.approval', 'tools.refund.retry'], { tools: [refund({ approval: true, idempotent: true }), look] }],
  [['tools.refund.modes'], { modes: { ...modes, review: { ...modes.review, tools: [look] } } }],
  [['modes.review.system'], { modes: { ...modes, review: { instructions: 'Skim.' } } }],
  [['system', 'modes.review.system'], { system: 'Other.', modes: { ...modes, review: { instructions: 'Skim.' } } }],
  [['modes.review.model.name'], { modes: { ...modes, review: { ...modes.review, model: own } } }],
  [['modes.review'], { modes: { deep: modes.deep } }],
  [['modes.deep', 'modes.deep.model'], { modes: { review: modes.review } }],
  [['initialMode', 'output', 'revision'], { initialMode: 'deep', output: z.object({}), revision: '2' }],
  [['delegates.helper'], { delegates: [helper] }],
])('drift in %j is named so', async (fields, options) => {
  expect((await changes(options)).map(({ field }) => field)).toEqual(fields);
  expect((await pinOf(options)).fingerprints.restore).not.toBe((await pinOf({})).fingerprints.restore);
});

test('a change has its old and new value', async () => {
  expect(await changes({ model: { ...model, name: 'two' }, tools: [look] })).toEqual([
    { field: 'model.name', was: 'one', now: 'two' },
    { field: 'tools.refund', was: 'declared', now: null },
  ]);
});

test('order matters in the values that a schema holds, whatever their keys', async () => {
  const withDefault = (required: string[]) => {
    const input = z.object({ default: z.object({ required: z.array(z.string()) }).default({ required }) });
    return pinOf({ tools: [refund({ input })] });
  };
  expect(changesBetween(await withDefault(['a', 'b']), await withDefault(['b', 'a']))).toHaveLength(1);
});

test('fingerprints that differ for no known reason are still a change', async () => {
  const pin = await pinOf({});
  const other = { ...pin, fingerprints: { ...pin.fingerprints, restore: 'other' } };
  expect(changesBetween(other, pin)).toEqual([{ field: 'fingerprint', was: 'other', now: pin.fingerprints.restore }]);
});

describe('onDrift', () => {
  test.each<[string[], string[], boolean]>([
    [[], ['system'], false],
    [['system'], ['system', 'revision'], false],
    [['system', 'tools.*.description'], ['system', 'tools.a.description'], true],
    [['tools.*.description'], ['tools.a'], false],
    [['tools.a'], ['tools.a', 'tools.a.input'], true],
    [['tools.a'], ['tools.ab'], false],
    [['*'], ['system', 'tools.model.input', 'modes.model.system', 'delegates.runtime'], true],
    [['*'], ['model.name'], false],
    [['*'], ['runtime'], false],
    [['*'], ['fingerprint'], false],
    [['*.*'], ['runtime.profile'], false],
    [['model.effort'], ['model.name'], false],
    [['model', 'runtime.*'], ['model.sampling.topP', 'runtime.profile'], true],
    [['model', 'modes', 'modes.*.*', 'modes.model'], ['modes.model.model.name'], false],
    [['modes.*.model'], ['modes.deep.model.name'], true],
  ])('%j for %j adopts: %j', async (allow, fields, expected) => {
    const offer = await offerOf(loop({ onDrift: { allow } }));
    expect(offer.adopts(fields.map((field) => ({ field, was: 1, now: 2 })))).toBe(expected);
  });

  test.each(['', 'sytem', 'system.text', 'tools.*.schema', 'tools.read_*', '**', 'limits', 'modes.*.*.name'])(
    'refuses the pattern %j',
    async (pattern) => {
      expect(await failure(() => loop({ onDrift: { allow: [pattern] } }))).toContain('can match no field');
    },
  );
});
