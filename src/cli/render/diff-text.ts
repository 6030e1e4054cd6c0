import { wordDiff } from '../../messages/word-diff.js';
import type { TextChange } from '../../session/log/policy-texts.js';
import { visible } from './safe-text.js';

const MARKS = { kept: ['', ''], removed: ['[-', '-]'], added: ['{+', '+}'] } as const;

/** Shows hidden characters, and splits any mark of a diff with a backslash, so that a text cannot pose as a change. */
function literal(text: string): string {
  return text
    .replace(/\[(?=-)|-(?=\])|\{(?=\+)|\+(?=\})/g, '$&\\')
    .split('\n')
    .map(visible)
    .join('\n');
}

function indented(text: string): string[] {
  return text.split('\n').map((line) => `  | ${line}`);
}

/** Shows one text of a policy. Null means that it was not recorded. */
export function policyLines(field: string, text: string | null): string[] {
  if (text === null) return [`${visible(field)}: not recorded`];
  return [`${visible(field)}:`, ...indented(text).map(visible)];
}

/** Shows a changed text in the notation of `git diff --word-diff`. If one side was not recorded, it shows the other. */
export function diffLines({ field, was, now }: TextChange): string[] {
  const name = visible(field);
  if (was === undefined)
    return [`${name}, as it is now (the old text was not recorded):`, ...indented(literal(now ?? ''))];
  if (now === undefined) return [`${name}, as it was (the new text was not recorded):`, ...indented(literal(was))];
  const parts = wordDiff(was, now).map(({ kind, text }) => MARKS[kind].join(literal(text)));
  return [`${name}:`, ...indented(parts.join(''))];
}
