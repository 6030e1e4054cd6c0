import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { jsonSchemaOf } from '../../src/definition/schema.js';
import { refuseDroppedKeys } from '../../src/definition/tools/dropped-keys.js';

const money = z.object({ cents: z.int(), currency: z.string().default('USD') });
const tree: z.ZodType = z.object({ name: z.string(), children: z.lazy(() => z.array(tree)).optional() });
const [typo, right] = [
  { cents: 1, curency: 'EUR' },
  { cents: 1, currency: 'EUR' },
];
const tagged = z.discriminatedUnion('by', [
  money.extend({ by: z.literal('card') }),
  z.object({ by: z.literal('cash') }),
]);

const edit = (schema: z.ZodType, value: any) => () => {
  const input = z.object({ a: schema });
  refuseDroppedKeys({ a: value }, input.parse({ a: value }), jsonSchemaOf(input));
};

test.each<[string, z.ZodType, unknown]>([
  ['a.curency', money, typo],
  ['a.curency', money.nullable().optional(), typo],
  ['a.curency', money, { cents: 1, curency: null }],
  ['a.1.curency', z.array(money), [right, typo]],
  ['a.1.curency', z.tuple([z.string(), money]), ['x', typo]],
  ['a.eu.curency', z.record(z.string(), money), { eu: typo }],
  ['a.curency', money.transform(({ cents }) => cents), typo],
  ['a.curency', money.and(z.object({ note: z.string().optional() })), typo],
  ['a.currency', tagged, { by: 'cash', currency: 'EUR' }],
  ['a.currency', z.union([z.object({ cents: z.int() }), money]), right],
  ['a.children.0.childs', tree, { name: 'a', children: [{ name: 'b', childs: [] }] }],
  ['a.constructor', money, { cents: 1, constructor: 1 }],
])('%s is refused (%#)', (path, schema, value) => {
  expect(edit(schema, value)).toThrow(`"${path}" would be ignored`);
});

test.each<[z.ZodType, unknown]>([
  [money, right],
  [money.transform(({ cents }) => ({ dollars: cents / 100 })), right],
  [money.loose(), typo],
  [z.any(), { deep: [typo] }],
  [z.json(), { deep: [typo] }],
  [z.record(z.string(), z.unknown()), { deep: typo }],
  [tagged, { by: 'card', ...right }],
  [z.union([money, z.object({ cents: z.int() })]), right],
  [money.and(z.object({ note: z.string() })), { ...right, note: 'x' }],
])('a key that the schema takes is accepted (%#)', (schema, value) => {
  expect(edit(schema, value)).not.toThrow();
});

test("an MCP tool's schema passes an unknown key on to a server that ignores it, so that is refused too", () => {
  const schema = { type: 'object', properties: { cents: {}, currency: {}, more: { type: 'object' } } };
  expect(() => refuseDroppedKeys(typo, typo, schema)).toThrow('(the fields there: "cents", "currency", "more")');
  refuseDroppedKeys({ more: typo }, { more: typo }, schema);
});
