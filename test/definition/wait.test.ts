import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineToolFactory } from '../../src/definition/tools/tool-factory.js';
import { isWait, parseWait, waitFor } from '../../src/definition/tools/wait.js';
import { binding, call, failure, loop, offerOf, tool } from './fixtures.js';

const work = { type: 'pay', taskQueue: 'billing' };
const long = (bytes: number) => 'é'.repeat(bytes / 2);

test.each<[any, object]>([
  [{ time: new Date(5) }, { kind: 'time', at: 5 }],
  [
    { time: '3 days', background: 'Set.' },
    { kind: 'time', afterMs: 259_200_000, background: 'Set.' },
  ],
  [
    { event: 'paid', timeout: 50, data: { ids: new Set([1]) } },
    { kind: 'event', event: 'paid', timeoutMs: 50, data: { ids: [1] } },
  ],
  [
    { event: 'paid', time: undefined, data: undefined },
    { kind: 'event', event: 'paid' },
  ],
  [
    { question: long(4096), choices: ['a'], data: null },
    { kind: 'question', question: long(4096), choices: ['a'], data: null },
  ],
  [{ workflow: work }, { kind: 'workflow', workflow: { ...work, args: [] } }],
  [
    { activity: { ...work, args: [1n], timeout: '1 s', attempts: 3 } },
    { kind: 'activity', activity: { ...work, args: ['1'], timeoutMs: 1_000, attempts: 3 } },
  ],
])('a wait becomes plain JSON (%#)', (options, expected) => {
  expect([waitFor(options), options].map(isWait)).toEqual([true, false]);
  expect(parseWait(waitFor(options))).toEqual(expected);
});

test.each<[any, string]>([
  [undefined, 'expected object'],
  [{}, 'give exactly one of time, event'],
  [{ time: 5, event: 'a' }, 'give exactly one of'],
  [{ event: 'a', timout: 5 }, '"timout"'],
  ...[new Date(NaN), new Date(8e15), 'soon', -1, Date.now()].map((time): [any, string] => [{ time }, 'time: expected']),
  ...['', 'a'.repeat(257), 'a\ud83d', 7].map((event): [any, string] => [{ event }, 'event: ']),
  [{ event: 'a', timeout: 'later' }, 'timeout: expected a duration'],
  [{ event: 'a', choices: ['a'] }, 'choices: needs a question'],
  [{ event: 'a', data: long(65_536) }, 'data: must be at most 64 KB'],
  [{ event: 'a', data: { rate: NaN } }, 'data: The value at rate is NaN'],
  [{ event: 'a', background: true }, 'background: '],
  [{ event: 'a', background: long(4098) }, 'background: must be at most 4 KB'],
  [{ question: ' ' }, 'question: must not be blank'],
  [{ question: long(4098) }, 'question: must be at most 4 KB'],
  [{ question: 'a', choices: [] }, 'choices: '],
  [{ question: 'a', choices: Array.from({ length: 33 }, (_, n) => `${n}`) }, 'choices: '],
  [{ workflow: { type: 'pay' } }, 'workflow.taskQueue: '],
  [{ workflow: { ...work, args: {} } }, 'workflow.args: expected an array'],
  [{ activity: { ...work, args: [long(65_536)] } }, 'activity.args: must be at most 64 KB'],
  [{ activity: { ...work, attempts: 0 } }, 'activity.attempts: '],
])('a bad wait is refused by its field (%#)', async (options, expected) => {
  const text = await failure(() => parseWait(waitFor(options)));
  expect(text).toMatch(/^invalid_input: Invalid waitFor: /);
  expect(text).toContain(expected);
});

test("onWake comes from a tool, from a factory's declaration or from its product", async () => {
  const declared = { description: 'Waits.', input: z.object({}), onWake: () => 'declared' };
  const factory = defineToolFactory({
    tools: { b: declared, c: declared },
    create: () => ({ tools: { b: () => 1, c: { run: () => 1, onWake: () => 'produced' } } }),
  });
  const tools = [tool('a', { onWake: (...given: unknown[]) => given }), factory, tool('d')];
  const bound = await loop({ tools }).bind(binding);
  const wake = { reason: 'event', value: 1 } as const;
  expect(await Promise.all(bound.tools.map((one) => one.onWake?.({ x: 1 }, wake, call)))).toMatchObject([
    [{ x: 1 }, wake, { ...binding, ...call, state: {} }],
    'declared',
    'produced',
    undefined,
  ]);
});

test('waits, state, deliveries and the idle limit reach the offer, and move no fingerprint', async () => {
  const [onReply, onRequest] = [() => 1, () => 2];
  const offer = await offerOf(
    loop({
      tools: [tool('a', { writesState: true, onWake: () => 1 }), tool('b', { writesState: false })],
      state: z.object({}),
      limits: { idle: '2 h' },
      modes: { short: { limits: { idle: 5 } }, same: { limits: { steps: 1 } } },
      onReply,
      onRequest,
    }),
  );
  const plain = await offerOf(loop({ tools: [tool('a'), tool('b')], modes: { short: {}, same: {} } }));
  expect(offer.pin).toEqual(plain.pin);
  expect([offer.onReply, offer.onRequest, offer.hasState, plain.hasState]).toEqual([onReply, onRequest, true, false]);
  expect([null, 'short', 'same'].map((mode) => offer.resolve(mode).limits.idleMs)).toEqual([7_200_000, 5, 7_200_000]);
  expect(offer.toolSettings).toStrictEqual([{ ...plain.toolSettings[0], writesState: true }, plain.toolSettings[1]]);
});
