import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Eraser } from '../../src/session/log/erasure.js';

const CARD = '4111111111111111';

test.each([
  [`Pay with ${CARD}.`, 'Pay with [erased].'],
  [`{"card": ${CARD}, "n": 1.50}`, '{"card": "[erased]", "n": 1.50}'],
  [`{"card":"\\u0034${CARD.slice(1)}"}`, '{"card":"[erased]"}'],
  [JSON.stringify({ inner: `{"card":${CARD}}` }), JSON.stringify({ inner: '{"card":"[erased]"}' })],
  [`{"cut off": "\\u0034${CARD.slice(1)}`, '{"cut off": "[erased]'],
])('erases a text however it is written: %s', (text, erased) => {
  expect(new Eraser(CARD).fromText(text)).toBe(erased);
});

const MAIL = 'José.Straße@Example.com';

test.each([
  ['in lower case', MAIL.toLowerCase()],
  ['in upper case', MAIL.toUpperCase()],
  ['decomposed', MAIL.normalize('NFD')],
  ['in wide letters', MAIL.replace('Example', 'Ｅｘａｍｐｌｅ')],
  ['with characters that do not show', MAIL.replace('@', '\u200b@\u00ad')],
  ['decomposed and escaped', MAIL.toLowerCase().replace('é', 'e\\u0301')],
])('erases a text that is %s, and leaves what is around it as it was', (_, written) => {
  for (const text of [MAIL, MAIL.normalize('NFD')])
    expect(new Eraser(text).fromText(`ﬁ ß é\\n${written}😀${written} İ`)).toBe('ﬁ ß é\\n[erased]😀[erased] İ');
});

test('JSON that held the text still parses, at any depth of escaping, and no longer holds it', () => {
  const secret = fc.string({ unit: fc.constantFrom(...'n"\\\n/é.*(😀4'), minLength: 8, maxLength: 12 });
  const property = fc.property(secret, fc.integer({ min: 1, max: 3 }), (text, depth) => {
    let json = `< ${text} >`;
    for (let level = 0; level < depth; level += 1) json = JSON.stringify([json]);
    let erased = new Eraser(text).fromText(json);
    for (let level = 0; level < depth; level += 1) [erased] = JSON.parse(erased);
    expect(erased).toBe('< [erased] >');
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test("in a user's data, keys and numbers are text too, and in an entry, a name is refused", () => {
  const payload = { type: CARD, [CARD]: [Number(CARD)] };
  expect(new Eraser(CARD).from({ type: 'notified', payload })).toEqual({
    type: 'notified',
    payload: { type: '[erased]', '[erased]': ['[erased]'] },
  });
  expect(() => new Eraser('look_up_order').from({ type: 'result', tool: 'look_up_order' })).toThrow(/a name or an id/);
});

test('the start of the text is erased where a preview was cut in it, and nowhere else', () => {
  const text = `Pay with ${CARD.slice(0, 12)}`;
  expect(new Eraser(CARD).from([{ text }, { truncated: true, calls: [{ arguments: text }] }])).toEqual([
    { text },
    { truncated: true, calls: [{ arguments: 'Pay with [erased]' }] },
  ]);
});
