import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { z } from 'zod';
import { redact } from '../../src/messages/redact.js';
import {
  abridge,
  byteLength,
  errorText,
  head,
  issuesText,
  jsonBytes,
  safeText,
  stackFrames,
} from '../../src/messages/text.js';

const RUNS = { seed: 3, numRuns: 300 };
const text = fc.string({ unit: fc.constantFrom('a', 'é', '日', '😀', '\n'), maxLength: 300, size: 'max' });

test('sizes are in bytes of UTF-8', () => {
  expect([byteLength('aé日😀'), jsonBytes({ é: '\n' })]).toEqual([10, 11]);
});

test('head is the longest start that fits', () => {
  fc.assert(
    fc.property(text, fc.nat(700), (value, bytes) => {
      const start = head(value, bytes);
      expect(value.startsWith(start) && start.isWellFormed()).toBe(true);
      expect(byteLength(start)).toBeLessThanOrEqual(bytes);
      const [next] = value.slice(start.length);
      if (next) expect(byteLength(start + next)).toBeGreaterThan(bytes);
    }),
    RUNS,
  );
});

test('abridge keeps what fits, and otherwise a head and a tail of whole characters around a note', () => {
  fc.assert(
    fc.property(text, fc.integer({ min: 64, max: 700 }), (value, bytes) => {
      const short = abridge(value, bytes);
      if (byteLength(value) <= bytes) return void expect(short).toBe(value);
      const [start, end] = short.split(`\n[… cut here: the whole text is ${byteLength(value)} bytes …]\n`);
      expect(value.startsWith(start!) && value.endsWith(end!) && short.isWellFormed()).toBe(true);
      expect(byteLength(short)).toBeLessThanOrEqual(bytes);
      expect(byteLength(short)).toBeGreaterThan(bytes - 8);
    }),
    RUNS,
  );
});

test('safeText replaces lone surrogates and NUL, and is bounded', () => {
  expect(safeText('a\ud83db\0c')).toBe('a\ufffdb\ufffdc');
  expect(safeText('😀😀', 7)).toBe('😀');
});

test.each([
  ['Incorrect API key: sk-proj-****abcd', 'Incorrect API key: [redacted]'],
  [`key AIza${'x'.repeat(35)} is bad`, 'key [redacted] is bad'],
  ['Authorization: Bearer abc.def.ghi', 'Authorization: Bearer [redacted]'],
  ['GET /v1?key=abc&alt=sse', 'GET /v1?key=[redacted]&alt=sse'],
  ['postgres://me:pw@db/x', 'postgres://[redacted]@db/x'],
  ['the given one, twice: given', 'the [redacted] one, twice: [redacted]'],
  ['a task-description for sk-learning', 'a task-description for sk-learning'],
])('redact(%j)', (given, expected) => {
  expect(redact(given, ['given', ''])).toBe(expected);
});

test('errorText reads anything that can be thrown', () => {
  const thrown = [new Error('Bearer abcdefgh\0'), 'text', 7, undefined, Symbol('s'), null, Object.create(null)];
  const none = 'An error with no message';
  expect(thrown.map(errorText)).toEqual(['Bearer [redacted]\ufffd', 'text', '7', none, none, none, none]);
  expect(byteLength(errorText('x'.repeat(100_000)))).toBe(8_000);
});

test('issuesText names each bad field on one line', () => {
  const { error } = z.object({ a: z.array(z.string('No text')), b: z.number('No number') }).safeParse({ a: [1] });
  expect(issuesText(error!)).toBe('a.0: No text; b: No number');
});

test.each([
  'org-Northwind or org_20240117',
  'pk_OrderLines, sk_Customer2, rk_SalesByRegion2024 and pk_OrderLinesByCustomerAndRegion2024',
  'org_2024_northwind_traders_international and xai-grok-4-fast',
  'sk-SlovakLocale',
  'pk_tblCustomerOrderLineItemsByRegionAndQuarterV2 and sk-hynix-2024',
  'Bearer authentication is required',
  'Bearer Securities, Bearer token_expired and Bearer token-based access',
  "open 'locales/sk-SK.json', sk_SK.UTF-8, sk-SK-translation and app.sk-SK.resources.dll",
  'sk-SK-3f9a1c2b.js, sk-Latn-SK, sk-2024-01-15-report.pdf, sk-invoices2024 and sk-20240117',
  'sk-admin-guide-v2, sk-README.md, sk-internationalization-settings and sk-**/*.json',
  'sk-SK.messages.v2 or pk_live_orders, sk_test_fixtures and AIzawa-Shouta-character-notes',
])('redact keeps the names in %j', (names) => {
  expect(redact(names)).toBe(names);
});

const RANDOM = 'q7ZtB2mXe9LpW4vKd1RyN8cH';
test.each([
  `sk-ant-api03-${RANDOM}`,
  'sk-12345678',
  'sk-q7Zt-B2mXe9_LpW4vK-d1Ry',
  'sk-lf-1b2c3d4e-0a1b-4c2d-8e3f-a1b2c3d4e5f6',
  `sk-SK-${RANDOM}`,
  `sk-sp-ab12.${RANDOM}`,
  `sk_live_${RANDOM}`,
  `sk_${'0a1b2c3d4e5f'.repeat(4)}`,
  'sk_kq7wzmtb2xelpwvk4drynchu',
  `gsk_${RANDOM}${RANDOM}`,
  `xai-${RANDOM}${RANDOM}`,
  `org-${RANDOM}`,
  `ghp_${RANDOM}${RANDOM}`,
  `eyJ${RANDOM}.${RANDOM}.${RANDOM}`,
])('redact removes a key (%#)', (key) => {
  expect(redact(`Bad key ${key}, sorry`)).toBe('Bad key [redacted], sorry');
});

test.each<[unknown, string]>([
  [new Error('a', { cause: new Error('b', { cause: 'c' }) }), 'a (caused by: b (caused by: c))'],
  [{ error: new Error('inner'), errors: [new Error('other')] }, '{"error":"inner","errors":["other"]}'],
  [new Error('It failed: no disk', { cause: new Error('no disk') }), 'It failed: no disk'],
  [
    new AggregateError([new Error('A refused'), new Error('B refused')]),
    'AggregateError (caused by: A refused; B refused)',
  ],
  [new AggregateError([{ code: 7 }], 'All failed'), 'All failed (caused by: {"code":7})'],
  [Object.assign(new RangeError(), { code: 'E_FULL' }), 'RangeError E_FULL'],
  [{ status: 402, error: { type: 'card_declined' } }, '{"status":402,"error":{"type":"card_declined"}}'],
  [{ message: 'Declined', limit: 5n, apiKey: 'hunter22', headers: { a: 'b' } }, 'Declined {"limit":"5"}'],
  [new Response('', { status: 404, statusText: 'Not Found' }), '{"status":404,"statusText":"Not Found"}'],
  [['no stock', 'no price'], '["no stock","no price"]'],
  [new Error('a', { cause: new Error('Bearer abcdefgh') }), 'a (caused by: Bearer [redacted])'],
])('errorText gives the reason (%#)', (thrown, expected) => {
  expect(errorText(thrown)).toBe(expected);
});

test('errorText says why a fetch failed', async () => {
  const server = createServer((request) => request.socket.destroy());
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const error = await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`).catch((thrown) => thrown);
  server.close();
  expect(errorText(error)).toMatch(/^fetch failed \(caused by: .*(closed|reset)/i);
});

test('errorText ends on a cycle, a long chain and a getter that throws', () => {
  const circular: any = new Error('again');
  circular.cause = circular;
  const object: any = { why: 'loop' };
  object.self = object;
  let chain = new Error('root');
  for (let link = 0; link < 20_000; link++) chain = { message: `link ${link}.`, cause: chain } as Error;
  const hostile = Object.defineProperty({}, 'message', { get: () => JSON.parse('{') });
  expect(errorText(circular)).toBe('again');
  expect(errorText(object)).toContain('"why":"loop"');
  expect(errorText(chain)).toMatch(/^link 19999\. \(caused by: link 19998\./);
  expect(errorText(hostile)).toBe('An error with no message');
});

test('stackFrames says where an error was thrown, and nothing of its message', () => {
  for (const message of ['private', '', 'private\n    at private (private.js:1:1)\nprivate']) {
    const frames = stackFrames(new Error(message));
    expect(frames[0]).toMatch(/^at .*text\.test\.ts/);
    expect(frames.join()).not.toContain('private');
  }
  expect(['text', null, {}].map(stackFrames)).toEqual([[], [], []]);
});

test('issuesText says what each branch of a union lacks', () => {
  const text = z.string('no text');
  const union = z.union([z.object({ iban: text, holder: text }), z.object({ card: text }), z.null('not null')]);
  const issues = (schema: z.ZodType, to: unknown) => issuesText(z.object({ to: schema }).safeParse({ to }).error!);
  expect(issues(union, { iban: 'X' })).toBe('to: fits no alternative: (holder: no text) or (card: no text)');
  expect(issues(z.union([text, z.array(text)]), [1])).toBe('to.0: no text');
  expect(issues(z.union([text, z.null('not null')]), 1)).toBe('to: fits no alternative: (no text) or (not null)');
  expect(issues(z.union([text, z.null()], 'my own words'), 1)).toBe('to: my own words');
});
