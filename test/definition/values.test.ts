import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { z as olderZod } from 'zod-4.1';
import { toolContent } from '../../src/definition/tools/tool-content.js';
import { toolOutput } from '../../src/definition/tools/tool-output.js';
import { waitFor } from '../../src/definition/tools/wait.js';
import { binding, call, failure, loop, offerOf, tool } from './fixtures.js';

async function bound(options: object) {
  return (await loop({ tools: [tool('a', options)] }).bind(binding)).tool('a')!;
}

const page = z.object({ page: z.int().optional() });
const tree: z.ZodType = z.object({ note: z.string().optional(), children: z.array(z.lazy(() => tree)).optional() });
const tagged = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('a'), x: z.int().optional() }),
  z.object({ kind: z.literal('b'), x: z.int().nullable() }),
]);

test.each<[z.ZodType, unknown, unknown]>([
  [z.int().optional(), null, undefined],
  [z.int().default(20), null, 20],
  [z.coerce.number().optional(), null, undefined],
  [z.enum(['a']).optional(), null, undefined],
  [z.int().nullish(), null, null],
  [z.int().nullable().default(5), null, null],
  [z.unknown().optional(), null, null],
  [z.array(page), [{ page: null }], [{}]],
  [z.tuple([z.null(), page]), [null, { page: null }], [null, {}]],
  [z.record(z.string(), page.nullable()), { a: { page: null }, b: null }, { a: {}, b: null }],
  [tree, { children: [{ note: null, children: null }] }, { children: [{}] }],
  [
    z.array(tagged),
    [
      { kind: 'a', x: null },
      { kind: 'b', x: null },
    ],
    [{ kind: 'a' }, { kind: 'b', x: null }],
  ],
])('null counts as absent in an optional field that does not take it (%#)', async (field, given, expected) => {
  const parsed: any = await (await bound({ input: z.object({ field }) })).parse({ field: given });
  expect(parsed.field).toEqual(expected);
});

test('null in a required field is refused as null', async () => {
  const { parse } = await bound({ input: z.object({ words: z.string() }) });
  expect(await failure(() => parse({ words: null }))).toMatch(/words: .*received null/);
});

test.each<[unknown, string, string]>([
  ['text', 'ok', 'text'],
  [undefined, 'ok', 'Done.'],
  [null, 'ok', 'null'],
  [{ flags: new Set(['a']), rate: NaN }, 'ok', '{"flags":["a"],"rate":"[could not be kept: NaN]"}'],
  [{ toJSON() {} }, 'failed', 'could not be kept. It is an object whose toJSON gives nothing'],
  [{ toJSON: () => JSON.parse('{') }, 'failed', 'could not be kept'],
  [{ total: Promise.resolve(1) }, 'failed', 'The value at total is a promise'],
  [[waitFor({ event: 'a' })], 'failed', 'must return the value of waitFor by itself'],
])('what a tool returns is kept, or the model is told (%#)', (value, status, text) => {
  expect(toolOutput(value)).toEqual({ status, text: expect.stringContaining(text), attachments: [] });
});

test('tool content is split into text and attachments', () => {
  const image = { type: 'inlineImage', mimeType: 'image/png', data: 'AAAA' } as const;
  const content = toolContent([{ type: 'text', text: 'a' }, image, { type: 'text', text: 'b' }]);
  expect(toolOutput(content)).toEqual({ status: 'ok', text: 'a\nb', attachments: [image] });
});

test.each([function* () {}, async function* () {}])(
  'a generator fails as a tool that has not run (%#)',
  async (run) => {
    const generator = await bound({ run });
    expect(await failure(() => generator.run({}, call))).toContain('whose body has not been run');
  },
);

test("an output is JSON, and what the schema cannot keep is not the model's fault", async () => {
  const check = async (n: z.ZodType, text: string) =>
    (await offerOf(loop({ output: z.object({ n }) }))).parseOutput(text);
  const number = z.number();
  expect(
    await check(
      number.transform((n) => [BigInt(n), new Set([new Date(n)])]),
      '```json\n{"n":0}\n```',
    ),
  ).toEqual({
    output: { n: ['0', ['1970-01-01T00:00:00.000Z']] },
  });
  expect(await check(number.default(1), '{"n":null}')).toEqual({ output: { n: 1 } });
  expect(
    await check(
      number.transform((n) => n / 0),
      '{"n":0}',
    ),
  ).toEqual({ unkept: expect.stringContaining('n is NaN') });
  for (const text of ['{"n":"1"}', '{"n":7300000000000000123}', 'No JSON']) {
    expect(await check(number, text)).toEqual({ invalid: expect.any(String) });
  }
  expect(await (await offerOf(loop())).parseOutput('Text')).toBeUndefined();
});

test('descriptions from an older zod reach the model, and the fingerprint stays what 0.1.0 gave', async () => {
  const offerWith = (amount: unknown) => {
    const schema = olderZod.object({ amount: amount as olderZod.ZodType });
    return offerOf(loop({ tools: [tool('a', { input: schema })], output: schema }));
  };
  const offer = await offerWith(olderZod.number().min(1).describe('In cents.').optional());
  const expected = { properties: { amount: { type: 'number', description: 'In cents.' } } };
  expect(offer.resolve(null).tools[0]?.inputSchema).toMatchObject(expected);
  expect(offer.output?.jsonSchema).toMatchObject(expected);
  expect(offer.pin).toEqual((await offerWith(olderZod.number().min(1).optional())).pin);
});
