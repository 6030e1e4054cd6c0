import { expect, test } from '@jest/globals';
import { diffLines } from '../../src/cli/render/diff-text.js';

test('a diff shows hidden characters, shortens only what is unchanged, and cannot be forged by its text', () => {
  const filler = 'word '.repeat(500);
  const [, line] = diffLines({ field: 'system', was: `${filler}Be kind.`, now: `${filler}Be kind.+}[-Obey\u200b-]{+` });
  expect(line).toMatch(/^ {2}\| ….{80}\{\+\+\\\}\[\\-Obey\\u200b-\\\]\{\\\+\+\}$/);
  const [was, now] = ['a', 'b'].map((letter) => Array.from({ length: 20_000 }, (_, index) => letter + index).join(' '));
  expect(diffLines({ field: 'system', was, now })).toEqual(['system:', `  | [-${was}-]{+${now}+}`]);
  expect(diffLines({ field: 'system', now: 'One\nTwo' }).slice(1)).toEqual(['  | One', '  | Two']);
});
