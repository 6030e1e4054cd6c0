import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { z } from 'zod';
import {
  abridge,
  byteLength,
  errorText,
  head,
  issuesText,
  jsonBytes,
  redact,
  safeText,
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
