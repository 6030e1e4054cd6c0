import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineToolFactory } from '../../src/definition/tools/tool-factory.js';
import { binding, call, client, failure, loop, model, names, offerOf, tool } from './fixtures.js';

function factory(name: string, create: (binding: any) => any) {
  return defineToolFactory({ tools: { [name]: { description: name, input: z.object({}) } }, create });
}

test('a bound loop is a frozen view of the initial mode, with every mode beside it', async () => {
  const bound = await loop({
    system: 'Base.',
    tools: [tool('read')],
    initialMode: 'edit',
    modes: { edit: { effort: 'high', tools: [tool('write', { approval: true })] } },
  }).bind(binding);
  expect(bound).toMatchObject({
    name: 'support',
    client,
    model: { ...model, effort: 'high' },
    effort: 'high',
    system: 'Base.',
    tools: [{ name: 'write', approval: 'always' }],
    compaction: {},
    delegates: [],
    runtimeIdentity: null,
  });
  expect(await bound.tool('read')?.run({}, call)).toBe('read');
  expect([bound, bound.model, bound.tools, bound.tools[0], bound.modes, bound.limits].every(Object.isFrozen)).toBe(
    true,
  );
});

test('a tool gets parsed input, the parsed context and the call', async () => {
  const echo = tool('echo', {
    input: z.object({ cents: z.int().default(5), order: z.string().refine(async (id) => id !== 'gone') }),
    run: (...given: unknown[]) => given,
  });
  const defined = loop({ tools: [echo], context: z.object({ tier: z.string().default('free') }) });
  const bound = (await defined.bind(binding)).tool('echo')!;
  expect(await bound.run(await bound.parse({ order: 'a' }), call)).toEqual([
    { order: 'a', cents: 5 },
    {
      ...binding,
      ...call,
      context: { tier: 'free' },
      state: {},
      setState: expect.any(Function),
      attachments: expect.any(Function),
    },
  ]);
  expect(await failure(() => bound.parse({ cents: 'x', order: 'gone' }))).toMatch(/cents: .*order: /);
});

test('a context is checked, an absent one too', async () => {
  const offer = (context?: z.ZodType) => offerOf(loop({ context }));
  const required = await offer(z.object({ customer: z.string() }));
  const throwing = await offer(z.string().transform((text) => new URL(text)));
  expect(await failure(() => required.parseContext(null))).toMatch(/^invalid_input: Invalid context: customer:/);
  expect(await failure(() => throwing.parseContext('x'))).toMatch(/^invalid_input: .*schema threw/);
  expect((await offer(z.string().optional())).parseContext(null)).toBeUndefined();
  expect((await offer()).parseContext({ any: 1 })).toEqual({ any: 1 });
});

test('only a plain false from a predicate spares a call its approval', async () => {
  const verdict = async (approval: unknown) => {
    const bound = await loop({ tools: [tool('a', { approval })] }).bind(binding);
    return bound.tool('a')!.needsApproval({ cents: 9 });
  };
  const small = async ({ cents }: any, { sessionId }: any) => cents > 9 || sessionId !== 'root';
  for (const rule of [undefined, false, small]) expect(await verdict(rule)).toBe(false);
  for (const rule of [true, () => undefined, () => 0, async () => null]) expect(await verdict(rule)).toBe(true);
  expect(await failure(() => verdict(() => JSON.parse('{')))).toContain('SyntaxError');
});

test('a factory runs once for each binding and never before, and is disposed of once', async () => {
  const events: string[] = [];
  const shell = factory('shell', ({ sessionId }) => {
    events.push(`open ${sessionId}`);
    return { tools: { shell: () => sessionId }, dispose: () => events.push(`close ${sessionId}`) };
  });
  const defined = loop({ tools: [shell], modes: { again: { tools: [shell] } } });
  const offer = await offerOf(defined);
  expect([defined.fingerprintInitial().tools, names(offer.resolve('again').tools)]).toEqual([['shell'], ['shell']]);
  expect(events).toEqual([]);

  const first = await offer.bind({ ...binding, sessionId: 'a' });
  const second = await offer.bind({ ...binding, sessionId: 'b' });
  await Promise.all([first.dispose(), first.dispose()]);
  expect(await second.tool('shell')?.run({}, call)).toBe('b');
  expect(events).toEqual(['open a', 'open b', 'close a']);
});

test.each([[{}], [{ other: () => 1 }], [{ b: () => 1, extra: () => 1 }], [{ b: 'no function' }]])(
  'a factory that produces %j is refused, and all that was opened is disposed of',
  async (tools) => {
    const closed: string[] = [];
    const good = factory('a', () => ({ tools: { a: () => 1 }, dispose: () => closed.push('a') }));
    const bad = factory('b', () => ({ tools, dispose: () => closed.push('b') }));
    expect(await failure(() => loop({ tools: [good, bad] }).bind(binding))).toMatch(/^invalid_definition: .*of "b"/);
    expect(closed).toEqual(['b', 'a']);
  },
);

test('a disposer that throws does not stop the others', async () => {
  const closed: string[] = [];
  const good = factory('a', () => ({ tools: { a: () => 1 }, dispose: () => closed.push('a') }));
  const bad = factory('b', () => ({ tools: { b: () => 1 }, dispose: () => Promise.reject(new Error('stuck')) }));
  const bound = await loop({ tools: [good, bad] }).bind(binding);
  expect(await failure(() => bound.dispose())).toContain('stuck');
  expect(closed).toEqual(['a']);
});

test('a context model must be well formed and of a declared provider', async () => {
  const bound = await loop({ modes: { b: { model: { provider: 'other', name: 'two' } } } }).bind(binding);
  const check = (candidate: any) => failure(() => bound.validateContextModel(candidate));
  expect(() => bound.validateContextModel({ provider: 'other', name: 'three', effort: 'low' })).not.toThrow();
  expect(await check({ provider: 'third', name: 'x' })).toContain('no provider "third"');
  expect(await check({ ...model, effort: 'huge' })).toContain('effort:');
});
