import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { durationMs } from '../../src/definition/fields.js';
import { parseOutput } from '../../src/definition/loop/answer.js';
import { createLoopWorker } from '../../src/worker/index.js';

test.each([
  [30, 30],
  ['30 s', 30_000],
  ['1.5h', 5_400_000],
  ['30', undefined],
  ['1.5', undefined],
  ['30 ', undefined],
  ['1e3', undefined],
])('the duration %j is %s ms', (given, ms) => {
  expect(durationMs.safeParse(given).data).toBe(ms);
});

test("a worker refuses one of Temporal's durations with no unit", async () => {
  await expect(createLoopWorker({ loops: [], shutdownGraceTime: '30' })).rejects.toThrow(/shutdownGraceTime.*unit/);
});

const output = { schema: z.object({ say: z.string() }), jsonSchema: {} };

test.each([
  '<think>\nNot {"say":"no"}.\n</think>\n\n{"say":"</think>"}',
  'The template opened the tag.</think>{"say":"</think>"}',
  '<thinking>Hm.</thinking>\n```JSON\r\n{"say":"</think>"}\r\n```',
  '<think>One.</think>\n<think>Not {"say":"no"}.</think>{"say":"</think>"}',
  '[THINK]Hm.[/THINK]{"say":"</think>"}',
  '\ufeff{"say":"</think>"}',
])('the answer in %j is found', async (text) => {
  expect(await parseOutput(output, text)).toEqual({ output: { say: '</think>' } });
});

test.each(['<think>{"say":"a draft"}', '<think>{"say":"a draft"}</think>'])('%j has no answer', async (text) => {
  expect(await parseOutput(output, text)).toHaveProperty('invalid');
});
