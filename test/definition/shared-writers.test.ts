import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineCheck, defineTool } from '../../src/index.js';
import { failure, loop, offerOf } from './fixtures.js';

const state = z.object({ spent: z.int().default(0) });
const checks = [defineCheck({ name: 'cap', on: 'call', run() {} })];
const pay = (more: object = {}): any =>
  defineTool({ name: 'pay', description: 'Pays.', input: z.object({}), writesState: true, run() {}, ...more });

function lead(own: object, below: unknown) {
  const clerk = loop({ name: 'clerk', description: 'Pays.', state, tools: [below] });
  return loop({ state, delegates: [loop({ name: 'helper', description: 'Helps.', delegates: [clerk] })], ...own });
}

test.each([
  ['a check', { tools: [pay()], checks }],
  ['a predicate', { tools: [pay({ approval: () => false })] }],
])('a cap that %s keeps in the state cannot be passed by delegating', async (_, own) => {
  expect(await failure(() => lead(own, pay()))).toMatch(
    /^invalid_definition: .*"clerk" also has "pay".*allowSharedWriters/,
  );
  expect(lead(own, pay({ name: 'pay_small' })).name).toBe('support');
});

test('a delegate may share a tool that writes no state, or that nothing caps', () => {
  const plain = pay({ writesState: false });
  expect(lead({ tools: [plain], checks }, plain).name).toBe('support');
  expect(lead({ tools: [pay({ approval: true })] }, pay()).name).toBe('support');
});

test('accepting a shared tool changes no fingerprint', async () => {
  const own = { tools: [pay()], checks };
  expect(lead({ ...own, allowSharedWriters: true }, pay()).name).toBe('support');
  const pinOf = async (more: object) => (await offerOf(loop({ state, ...own, ...more }))).pin;
  expect(await pinOf({ allowSharedWriters: true })).toEqual(await pinOf({}));
});
