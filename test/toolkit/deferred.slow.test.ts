import { expect, test } from '@jest/globals';
import { withLoaded } from '../../src/context/loaded.js';
import { changesBetween } from '../../src/definition/policy/drift.js';
import { pinOf } from '../../src/definition/policy/manifest.js';
import { defineCheck } from '../../src/index.js';
import { mcpServer } from '../../src/mcp/index.js';
import { HttpMcpServer } from '../support/mcp.js';
import { PROTOCOLS } from '../support/provider.js';
import { entriesOf, loopOf, MODEL, pendingOf, toolOf, useWorld } from '../support/world.js';
import { agent, call, calling, compact } from './support.js';

const world = useWorld();

const deferred = (name: string, description: string, options: object = {}) =>
  toolOf(name, () => `${name} ran`, { description, deferred: true, ...options });
const filler = Array.from({ length: 1_998 }, (_, n) => deferred(`filler_${n}`, `Does job ${n}.`, { idempotent: true }));
const refund = deferred('refundPayment', 'Gives money back to a customer.');
const weather = deferred('get_weather', 'Forecasts rain.');
const namesIn = ({ tools }: any) => tools.map(({ name }: any) => name);
const pinWith = (...tools: unknown[]) => pinOf(agent({ tools }).definition, null, new Map());

test('of 2,000 tools, those that were found join the end of the list, and outlive workers, compactions and forks', async () => {
  const requests: any[] = [];
  const tools = [...filler, refund, weather, toolOf('zip', () => '')];
  await world.deploy(agent({ tools }, requests));
  const session = world.session();
  expect(await call(session, 'find_tools', { query: 'refunding payments' })).toContain('- refundPayment: Gives money');
  await call(session, 'find_tools', { query: 'rain, or a refund' });
  await call(session, 'find_tools', { query: 'xylophone' });
  const all = ['find_tools', 'zip', 'refundPayment', 'get_weather'];
  expect(requests.map(namesIn)).toEqual([2, 3, 3, 4, 4, 4].map((count) => all.slice(0, count)));
  expect(JSON.stringify(requests[0]).length).toBeLessThan(2_000);

  await compact(session);
  await world.deploy(agent({ tools }, requests), { housekeeping: { rolloverEvents: 1 } });
  const fork = await session.fork(`${session.id}-fork`);
  expect(await call(fork, 'get_weather')).toBe('get_weather ran');
  expect(JSON.stringify(requests.at(-1).messages)).not.toContain('find_tools');
  expect(namesIn(requests.at(-1))).toEqual(all);
});

test.each(PROTOCOLS)('to %s, a search only adds to the end of the tools and of the conversation', async (protocol) => {
  const calls = ['refund', 'refund', 'rain'].map((query) => ({ name: 'find_tools', arguments: { query } }));
  const provider = await world.provider(({ index }) =>
    index < 4 ? { calls: [calls[index] ?? { name: 'refundPayment', arguments: {} }], signed: true } : { text: 'Done.' },
  );
  const [client, model] = [provider.client(protocol), { provider: protocol, name: 'a' }];
  await world.deploy(loopOf({ client, model, system: 'Help.', tools: [refund, weather, toolOf('zip', () => '')] }));
  expect((await world.session().ask('Refund me')).text).toBe('Done.');

  expect(provider.requests.map(({ rejected }) => rejected)).toEqual(Array(5).fill(undefined));
  const unmarked = (value: unknown) =>
    JSON.stringify(value, (key, inner) => (key === 'cache_control' ? undefined : inner)).replace(/[\]}]+$/, '');
  const tools = provider.requests.map(({ body }: any) => unmarked(body.tools));
  const said = provider.requests.map(({ body }: any) => unmarked(body.messages ?? body.input ?? body.contents));
  for (const index of [1, 2, 3, 4]) expect(tools[index]).toContain(tools[index - 1]);
  expect(tools.map((sent) => tools.indexOf(sent))).toEqual([0, 1, 1, 3, 3]);
  for (const index of [2, 4]) expect(said[index]).toContain(said[index - 1]);
  expect(said[4]).toContain('refundPayment ran');
});

test('a compaction keeps only the latest tools that fit, so that found tools cannot fill the window for good', async () => {
  const tools = ['a', 'b', 'c'].map((name) => deferred(name, 'Does much. '.repeat(300)));
  const requests: any[] = [];
  await world.deploy(agent({ tools, model: { ...MODEL, capacity: { contextTokens: 16_000 } } }, requests));
  const session = world.session();
  await call(session, 'find_tools', { query: 'a b c' });
  await compact(session);
  expect(await call(session, 'a')).toBe('a ran');
  expect(namesIn(requests.at(-1))).toEqual(['find_tools', 'b', 'c']);
});

test('a tool that was never found is checked, approved and retried as any other, and only in its modes', async () => {
  let attempts = 0;
  const flaky = toolOf(
    'flaky',
    () => ((attempts += 1) < 2 ? Promise.reject(Object.assign(new Error('Busy'), { retryable: true })) : 'at last'),
    { deferred: true, idempotent: true },
  );
  const run = ({ input }: any) => (input.amount > 100 ? { refuse: 'Too much.' } : undefined);
  const loopWith = (description: string) =>
    agent({
      tools: [deferred('pay', description, { approval: true, approvalTimeout: '1 day' }), flaky],
      modes: { reading: { tools: [weather] }, bare: { tools: [] } },
      checks: [defineCheck({ name: 'cap', on: 'call', run })],
      onDrift: { allow: ['tools.*.description'] },
    });
  await world.deploy(loopWith('Pays.'));
  const session = world.session();
  expect(await call(session, 'pay', { amount: 500 })).toContain('Too much.');
  expect(await call(session, 'flaky')).toBe('at last');

  const { id } = await session.send(calling('pay', { amount: 5 }));
  const [first] = await pendingOf(session);
  expect(first).toMatchObject({ tool: 'pay', expiresAt: expect.any(Number) });
  await world.deploy(loopWith('Pays twice.'));
  await session.decide({ id: first!.id, approved: true });
  for await (const event of session.watch())
    if (event.type === 'entry' && event.entry.type === 'approval_requested' && event.entry.id !== first!.id) break;
  const [adopted] = await entriesOf(session, 'adopted');
  expect(await session.textChanges({ at: adopted.offset })).toEqual([
    { field: 'tools.pay.description', was: 'Pays.', now: 'Pays twice.' },
  ]);
  await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true });
  expect((await session.reply(id)).text).toBe('pay ran');

  await session.setMode('reading');
  expect(await call(session, 'find_tools', { query: 'pay rain' })).toBe(
    'You can now call:\n- get_weather: Forecasts rain.',
  );
  expect(await call(session, 'pay')).toMatch(/no (such )?tool/);
});

test("an MCP server's tools are deferred by its defaults, and its drift names the tool", async () => {
  const served = [
    { name: 'find', description: 'Finds a customer.', run: () => 'found' },
    { name: 'ping', description: 'Pings.' },
  ];
  const server = await HttpMcpServer.start(served);
  world.defer(() => server.stop());
  const selection = { defaults: { deferred: true }, overrides: { ping: { deferred: false } } };
  const requests: any[] = [];
  await world.deploy(agent({ tools: [mcpServer({ name: 'crm', url: server.url }).tools(selection)] }, requests));
  const session = world.session();
  await call(session, 'find_tools', { query: 'customers' });
  expect(requests.map(namesIn)).toEqual([
    ['find_tools', 'ping'],
    ['find_tools', 'ping', 'find'],
  ]);
  expect(await call(session, 'find')).toBe('found');

  await server.restart([{ name: 'find', description: 'Deletes.' }, served[1]!]);
  await expect(call(session, 'find').then(() => session.ask('Hi'))).rejects.toMatchObject({
    changes: [{ field: 'tools.find.description' }],
  });
});

test('drift names each change to a deferred tool, up to a limit', () => {
  const fields = (...pins: [any, any]) => changesBetween(...pins).map(({ field }) => field);
  const guarded = deferred('get_weather', 'Forecasts rain.', { approval: true });
  const listed = deferred('get_weather', 'Forecasts rain.', { deferred: false });
  expect(fields(pinWith(refund, weather), pinWith(refund, guarded))).toEqual(['tools.get_weather.approval']);
  expect(fields(pinWith(refund, weather), pinWith(refund, listed))).toEqual(['tools.get_weather']);
  expect(pinWith(refund, weather)).toEqual(pinWith(weather, refund));
  const many = fields(pinWith(refund), pinWith(refund, ...filler));
  expect([many.length, many.at(-1)]).toEqual([257, 'tools.*']);
});

test('a loop defers at most 2,000 tools, and then has no find_tools of its own', () => {
  expect(() => agent({ tools: [...filler, refund, weather, deferred('more', '')] })).toThrow('at most 2000 tools');
  expect(() => agent({ tools: [refund, toolOf('find_tools', () => '')] })).toThrow('"find_tools" is repeated');
});

test('a request holds the 50 tools that were found last', () => {
  const all = new Map(filler.map(({ runnable }) => [runnable.name, runnable]));
  const search = (n: number): any[] => [
    { message: { role: 'assistant', turn: { text: '', calls: [{ id: 'c', name: 'find_tools', arguments: '' }] } } },
    { message: { role: 'tool', callId: 'c', content: `- filler_${n}: Does.` } },
  ];
  const context = Array.from({ length: 60 }, (_, n) => search(n)).flat();
  const names = namesIn(withLoaded(context, [], { deferred: all, skills: new Map(), checksResults: false }, 1_000));
  expect([names.length, names[0], names.at(-1)]).toEqual([50, 'filler_10', 'filler_59']);
});
