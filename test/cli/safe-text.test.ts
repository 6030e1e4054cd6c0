import { execFileSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { escapedJson, oneLine, plain, PlainStream, shellWord, visible } from '../../src/cli/render/safe-text.js';

const pieces = fc.array(
  fc.constantFrom(...'\x1b\x1b[[]P\\;031m a\x07\r\n\b\x9b\x9d\x9c\u202e', '😀', '\x1b[2J', '\x1b]0;title\x07'),
  { maxLength: 30 },
);

test.each([
  ['\x1b[31mred\x1b[0m', 'red'],
  ['\x1b]52;c;aGk=\x07clipboard', 'clipboard'],
  ['\x1b]8;;https://a.example\x1b\\link\x1b]8;;\x1b\\', 'link'],
  ['\x9b2Jc1', 'c1'],
  ['over\rwritten\b\x07', 'overwritten'],
  ['left\u202eright', 'leftright'],
  ['tabs\tand\r\nlines, é 👩‍💻 עברית', 'tabs\tand\nlines, é 👩‍💻 עברית'],
])('plain(%j) is %j', (text, expected) => {
  expect(plain(text)).toBe(expected);
});

test('a stream lets no control character or half a character through, wherever it is cut', () => {
  fc.assert(
    fc.property(pieces, fc.integer({ min: 1, max: 5 }), (parts, size) => {
      const stream = new PlainStream();
      const cut = parts.join('').match(new RegExp(`[^]{1,${size}}`, 'g')) ?? [];
      for (const written of [...cut.map((piece) => stream.write(piece)), stream.end()]) {
        expect(written).not.toMatch(/(?!\n)[\p{Cc}\p{Cs}\u202e]/u);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('a sequence that arrives a character at a time leaves no trace', () => {
  const stream = new PlainStream();
  const written = 'a\x1b[1;31mb\x1b]0;the title\x1b\\c😀'.split('').map((unit) => stream.write(unit));
  expect(written.join('') + stream.end()).toBe('abc😀');
});

test('visible shows what would be hidden, and the JSON keeps its value', () => {
  expect(visible('{"to":"Ann\u200b\u202e\u00a0\x1b\u{e0041}é"}\n')).toBe(
    '{"to":"Ann\\u200b\\u202e\\u00a0\\u001b\\udb40\\udc41é"}\\n',
  );
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), pieces), (value) => {
      for (const shown of [visible(JSON.stringify(value)), escapedJson(JSON.stringify(value))]) {
        expect(JSON.parse(shown)).toEqual(value);
        expect(oneLine(shown)).toBe(shown.replace(/[\u2028\u2029]+/g, ' '));
      }
    }),
    { seed: 1 },
  );
});

test('a shell reads a word back as it was', () => {
  const id = `it's "a" $HOME; *`;
  expect(execFileSync('sh', ['-c', `printf %s ${shellWord(id)}`], { encoding: 'utf8' })).toBe(id);
});
