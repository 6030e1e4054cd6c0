import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { z } from 'zod';
import { runChecks } from '../../src/definition/policy/run-checks.js';
import { unfolded } from '../../src/definition/policy/unfolded.js';
import { defineCheck } from '../../src/index.js';
import { binding, call } from './fixtures.js';

const CARD = '4000 1234 5678 9010';
const CARDS = /\b(\d{4}[ -]?){3}\d{4}\b/g;
const J = JSON.stringify;
const replacing = (pattern: RegExp, by: string) => (text: string) => ({ replace: text.replace(pattern, by) });
const mask = replacing(CARDS, '[card]');

/** The text that one check leaves, or its verdict if it objects. */
async function after(run: (text: string) => any, text: string, aside?: { beside?: string }) {
  const check = defineCheck({ name: 'rule', on: 'answer', run: (subject) => run(subject.text) });
  const first = { text, ...(aside && { source: 'citations' as const }) };
  const { subject, objection } = await runChecks([check], 'answer', first, {
    ...binding,
    ...call,
    state: {},
    ...aside,
  });
  return objection?.verdict ?? subject.text;
}

describe('a mask sees through JSON, and keeps it', () => {
  test.each<[string, (card: string) => string]>([
    ['a line break', (card) => J({ id: 7, body: `Pay:\n${card}\nThanks` })],
    ['a tab, deep in a list', (card) => J([{ rows: [`a\t${card}`, 'b\r\nc'] }])],
    ['a key', (card) => J({ [`x\n${card}`]: true })],
    ['JSON in JSON in JSON', (card) => J({ a: J({ b: J([`x\n${card}`]), n: 1 }) })],
    ['JSON in prose', (card) => `Error: 402 for a 5" disk: ${J({ error: `declined:\n${card}` })} (try again)`],
    ['JSON Lines', (card) => `${J({ a: 'x\n' })}\n${J({ a: `x\n${card}` })}`],
    ['a Markdown fence', (card) => `\`\`\`json\n${J({ a: `x\n${card}` }, null, 2)}\n\`\`\``],
    ['a text that has our own fence', (card) => J({ a: `"""\ndoc\n"""\n${card}`, b: '"""\n' })],
    ['JSON that was cut short', (card) => J({ id: 7, body: `Pay:\n${card} by May` }).slice(0, -4)],
    ['such JSON in JSON', (card) => J({ page: J({ body: `Pay:\n${card} by May` }).slice(0, -4) })],
    ['what Python prints', (card) => `{'path': 'C:\\\\new', 'body': 'Pay:\\n${card}\\nThanks'}`],
    ['one card that is hidden and one that is not', (card) => J({ a: card, b: `x\n${card}` })],
  ])('%s', async (_title, textWith) => {
    expect(await after(mask, textWith(CARD))).toBe(textWith('[card]'));
    const refuse = (text: string) => (text.search(CARDS) < 0 ? undefined : { refuse: 'No.' });
    expect(await after(refuse, textWith(CARD))).toBe('refuse');
    expect(await after(refuse, textWith('none'))).toBe(textWith('none'));
  });

  test.each<[string, (text: string) => object, string, object]>([
    ['escaped digits', mask, '{"a":"\\u0034000\\u00201234 5678 9010"}', { a: '[card]' }],
    ['a number', mask, '{"card":4000123456789010,"n":17,"s":"17"}', { card: '[card]', n: 17, s: '17' }],
    ['a replacement with quotes', replacing(CARDS, '"x"\n'), J({ a: `is ${CARD}`, b: 1 }), { a: 'is "x"\n', b: 1 }],
    [
      'a greedy pattern',
      replacing(/key: .*/g, 'key: *'),
      J({ a: 'key: k1\nBye', b: 'key: k2', c: 1 }),
      { a: 'key: *\nBye', b: 'key: *', c: 1 },
    ],
    ['a pattern with quotes', replacing(/pw="\w+"/, 'pw=*'), J({ a: 'pw="abc"' }), { a: 'pw=*' }],
    ['a pattern over lines', replacing(/^BEGIN\n.*\nEND$/ms, '*'), J({ a: 'BEGIN\nabc\nEND' }), { a: '*' }],
    [
      'a pattern for a key beside one that breaks the JSON',
      (text) => mask(text.replace(/"ssn":"\d+"/, '"ssn":"*"')),
      '{"ssn":"123","card":4000123456789010}',
      { ssn: '*', card: '[card]' },
    ],
  ])('%s', async (_title, run, text, value) => {
    expect(JSON.parse(await after(run, text))).toEqual(value);
  });

  test('unfolding and folding any JSON gives it back', () => {
    const piece = fc.constantFrom('"', '"""', "'", '\\', '\n', ' ', 'n', 'u0022', '{"a":"\\n"}', '\u2028');
    const text = fc.array(piece).map((pieces) => pieces.join(''));
    fc.assert(
      fc.property(
        fc.oneof(
          fc.jsonValue(),
          fc.dictionary(text, text),
          text.map((one) => [J([one])]),
        ),
        (value) => {
          const reading = unfolded(J(value));
          expect(reading.fold(reading.text)).toBe(J(value));
        },
      ),
    );
  });

  test('in a text of megabytes that is all escapes', async () => {
    const textWith = (card: string) => J({ a: `${'"\n'.repeat(500_000)}${card}` });
    expect((await after(mask, textWith(CARD))) === textWith('[card]')).toBe(true);
  });
});

describe('a check that was written for the JSON text gives what it gave', () => {
  const text = J({ status: 'ok', ssn: '123', body: 'Tom & Ann\nBye' });
  const orElse = (verdict: object) => (given: string) => {
    try {
      JSON.parse(given);
    } catch {
      return verdict;
    }
  };
  test.each<[string, (text: string) => any]>([
    ['it parses', (given) => ({ replace: J(z.object({ body: z.string() }).parse(JSON.parse(given))) })],
    ['it insists on JSON', orElse({ retry: 'Give JSON.' })],
    ['it replaces what is not JSON', orElse({ replace: 'Unreadable.' })],
    ['it wants a field', (given) => (given.includes('"status":"ok"') ? undefined : { refuse: 'Failed.' })],
    ['it masks by key', replacing(/"ssn":"\d+"/, '"ssn":"*"')],
    ['it wraps', (given) => ({ replace: `<data>${given}</data>` })],
    ['it escapes', replacing(/&/g, '&amp;')],
    ['it cuts', (given) => ({ replace: given.slice(0, 20) })],
    ['it replaces all', () => ({ replace: 'Ask finance.' })],
  ])('%s', async (_title, run) => {
    expect(await after(run, text)).toBe(run(text)?.replace ?? text);
  });

  test('it runs once on a text that hides nothing', async () => {
    let runs = 0;
    await after((given) => (runs++, mask(given)), J({ card: CARD }));
    expect(runs).toBe(1);
  });

  test('it has refused if its service goes down between the two forms', async () => {
    let runs = 0;
    expect(await after(() => (runs++ > 0 ? Promise.reject(new Error('Down.')) : undefined), text)).toBe('refuse');
  });
});

test('a text beside the main one need not meet what a check wants of that, but is still masked', async () => {
  const run = (text: string) => (text.includes('order') ? mask(text) : { refuse: 'Name the order.' });
  expect(await after(run, 'a,b', { beside: 'My order' })).toBe('a,b');
  expect(await after(run, `a,${CARD}`, { beside: 'My order' })).toBe('a,[card]');
  expect(await after(run, 'a,b', {})).toBe('refuse');
  expect(await after((text) => ({ replace: `${text} Not advice.` }), 'a,b', {})).toBe('a,b');
});
