import { expect, test } from '@jest/globals';
import { variedText } from '../support/history.js';
import type { Reply, SeenRequest } from '../support/provider.js';
import { entriesOf, loopOf, MODEL, toolOf, useWorld } from '../support/world.js';

const world = useWorld();
const isSummary = ({ system }: SeenRequest) => system.startsWith('You summarise');
const characters = ({ messages }: SeenRequest) => messages.reduce((sum, { text }) => sum + text.length, 0);
const read = toolOf('read', ({ page }) => `page ${page} ${variedText(1_000, page)}`);
const OVERFLOW: Reply = { status: 400, message: 'prompt is too long: 9 tokens > 8 maximum' };

/** Reads twelve pages, two a step. */
function reading(): (request: SeenRequest) => Reply {
  let page = 0;
  return (request) => {
    const usage = { input: Math.ceil(characters(request) / 4), output: 5 };
    if (isSummary(request)) return { text: `Read up to page ${page}.`, usage };
    const calls = page < 12 ? [page++, page++].map((n) => ({ name: 'read', arguments: { page: n } })) : undefined;
    return { calls, text: calls ? undefined : 'Done', usage, signed: true };
  };
}

test('usage that nears the window compacts mid-exchange, keeps the briefing, and leaves the log whole', async () => {
  const provider = await world.provider(reading());
  const model = { ...MODEL, capacity: { contextTokens: 1_500 } };
  await world.deploy(
    loopOf({ client: provider.client('anthropic'), model, tools: [read], briefing: () => 'It is Monday.' }),
  );
  const session = world.session();
  const { text, usage } = await session.ask('Read it all');

  expect(text).toBe('Done');
  expect(provider.requests.filter(({ rejected }) => rejected)).toEqual([]);
  const last = provider.requests.at(-1)!;
  expect(last.messages[0]!.text).toMatch(/<summary.*\nRead up to page/);
  expect(last.messages[1]!.text).toContain('It is Monday.');
  expect(last.messages.at(-1)!.text).toMatch(/^page 11/);
  expect(characters(last)).toBeLessThan(8_000);
  expect(usage.outputTokens).toBe(5 * provider.requests.length);
  expect((await session.transcript()).filter(({ role }) => role === 'tool')).toHaveLength(12);
});

/** The provider makes up new call ids and signatures for each session, so each becomes its order of appearance. */
function numberedMessages(requests: readonly { messages: unknown }[]): unknown {
  const madeUp = /call_\w+|sig\+[^"]+/g;
  const json = JSON.stringify(requests.map(({ messages }) => messages));
  const order = [...new Set(json.match(madeUp))];
  return JSON.parse(json.replace(madeUp, (value) => `#${order.indexOf(value)}`));
}

test('a worker that caches nothing, with a rollover at every step, makes the same requests', async () => {
  const model = { ...MODEL, capacity: { contextTokens: 1_500 } };
  const requestsUnder = async (options: object) => {
    const provider = await world.provider(reading());
    await world.deploy(loopOf({ client: provider.client('openai'), model, tools: [read] }), options);
    await world.session().ask('Read it all');
    return provider.requests;
  };
  const warm = await requestsUnder({});
  const cold = await requestsUnder({ logCacheBytes: 1, housekeeping: { rolloverEvents: 1 } });

  expect(warm.some(isSummary)).toBe(true);
  expect(numberedMessages(cold)).toEqual(numberedMessages(warm));
});

test('an overflow compacts, even if the summary request overflows too, and a message queued before it is kept', async () => {
  const script = reading();
  const provider = await world.provider((request) =>
    characters(request) > (isSummary(request) ? 2_500 : 5_000) ? OVERFLOW : script(request),
  );
  await world.deploy(loopOf({ client: provider.client('anthropic'), tools: [read] }));
  const session = world.session();
  await session.send('Read it all', { id: 'read' });

  expect((await session.ask('And this')).text).toBe('Done');
  expect((await session.reply('read')).text).toBe('Done');
  expect(provider.requests.at(-1)!.messages.at(-1)!.text).toBe('And this');
  expect((await entriesOf(session, 'compaction')).length).toBeGreaterThan(1);
});

test.each([[undefined], [false]])(
  'a message that can never fit fails once and is hidden (compaction: %s)',
  async (compaction) => {
    const provider = await world.provider((request) => (characters(request) > 5_000 ? OVERFLOW : { text: 'Ok' }));
    await world.deploy(loopOf({ client: provider.client('anthropic'), compaction }));
    const session = world.session();
    await session.ask('Hello');

    expect((await session.ask(variedText(9_000))).error?.code).toBe('context_overflow');
    expect((await session.ask('Shorter')).text).toBe('Ok');
    expect(provider.requests.some(isSummary)).toBe(compaction !== false);
    if (compaction === false) await expect(session.compact()).rejects.toThrow(/compaction: false/);
  },
);

test('a summariser that calls a tool, says nothing and then fails loses nothing, and a later compaction works', async () => {
  const summaries: Reply[] = [{ calls: [{ name: 'read' }] }, {}, { status: 500 }, { text: 'They said one and two.' }];
  const provider = await world.provider((request) => (isSummary(request) ? summaries.shift()! : { text: 'Ok' }));
  await world.deploy(loopOf({ client: provider.client('openai') }));
  const session = world.session();
  await session.start();
  await session.compact();
  for (const text of ['one', 'two']) await session.ask(text);

  await expect(session.compact()).rejects.toMatchObject({ code: 'compaction_failed' });
  await session.ask('three');
  expect(provider.requests.at(-1)!.messages).toHaveLength(5);
  await session.compact();
  await session.ask('four');
  expect(provider.requests.at(-1)!.messages[0]!.text).toContain('They said one and two.');
  expect(await session.transcript()).toHaveLength(8);
});

test("compact() calls no model once the session's token budget is spent", async () => {
  const provider = await world.provider(() => ({ text: 'Ok', usage: { input: 50, output: 10 } }));
  await world.deploy(loopOf({ client: provider.client('openai'), limits: { sessionTokens: 100 } }));
  const session = world.session();
  for (const text of ['one', 'two']) await session.ask(text);

  await expect(session.compact()).rejects.toThrow(/budget is spent/);
  expect([provider.requests.length, (await session.status()).usage.totalTokens]).toEqual([2, 120]);
});

test('a summary that is cut off or too long is never used, and a shorter one is asked for', async () => {
  const cut: Reply = { text: 'The user began by', stop: 'output_limit' };
  const summaries: Reply[] = [cut, cut, cut, cut, { text: variedText(9_000) }, { text: '<think>Hm.</think>PLUM-7' }];
  const provider = await world.provider((request) => (isSummary(request) ? summaries.shift()! : { text: 'Ok' }));
  await world.deploy(loopOf({ client: provider.client('anthropic') }));
  const session = world.session();
  for (const text of ['The code is PLUM-7.', 'two']) await session.ask(text);

  await expect(session.compact()).rejects.toThrow(/nothing is lost.*cut off/);
  await session.compact();
  expect(provider.requests.at(-1)!.messages[0]!.text).toMatch(/PLUM-7[^]*at most 150 words/);
  expect((await entriesOf(session, 'compaction')).map(({ summary }) => summary)).toEqual(['PLUM-7']);
});

test('the summariser reads all of a message that is longer than its window, text files included', async () => {
  const provider = await world.provider(() => ({ text: 'Ok' }));
  const model = { ...MODEL, capacity: { contextTokens: 1_000 } };
  await world.deploy(loopOf({ client: provider.client('openai'), model }));
  const session = world.session();
  const data = Buffer.from(`${'é'.repeat(4_000)}§${'é'.repeat(4_000)}`).toString('base64');
  await session.ask([{ type: 'inlineFile', mimeType: 'text/plain', fileName: 'a.txt', data }]);
  await session.ask('two');
  await session.compact();

  const records = provider.requests.filter(isSummary).map(({ messages }) => messages[0]!.text);
  expect(records.join('').match(/[é§]/g)).toHaveLength(8_001);
  expect(Math.max(...records.map((text) => Buffer.byteLength(text)))).toBeLessThan(3_000);
});

test.each<[string, (size: number) => number, string, number]>([
  ['counts that are inflated', () => 3_000_000, '', 1],
  ['counts of zero', () => 0, '', 1],
  ['a system text that fills the window', (size) => 5_000 + size / 4, 'Be brief. '.repeat(2_000), 4],
])('under %s, a long exchange is compacted as it grows and not at every step', async (_title, input, system, most) => {
  let steps = 0;
  const provider = await world.provider((request) => {
    const usage = { input: input(characters(request)), output: 0 };
    if (isSummary(request)) return { text: 'Read some.', usage };
    return ++steps < 20 ? { calls: [{ name: 'read', arguments: { page: steps } }], usage } : { text: 'Done', usage };
  });
  const model = { ...MODEL, capacity: { contextTokens: 5_000 } };
  await world.deploy(loopOf({ client: provider.client('openaiCompatible'), model, system, tools: [read] }));
  const session = world.session();

  expect((await session.ask('Read it all')).text).toBe('Done');
  expect(Math.max(...provider.requests.map(characters))).toBeLessThan(5_000 * 3);
  expect((await entriesOf(session, 'compaction')).length).toBeLessThanOrEqual(2 * most);
});
