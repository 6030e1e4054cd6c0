import { digestText } from '../../messages/digest.js';

// JSON hides from a pattern what a model reads with ease: in `"card:\n4000…"` the number follows the letter n. So a check
// is also shown such a text unfolded, with each of those strings decoded and on lines of its own:
//
//   {"id":7,"body":"""
//   card:
//   4000…
//   """}
//
// The rest stays as it is, so a pattern that goes by a key still matches. Folding makes JSON of the blocks again.

/** These match in a text whose escapes have been blanked out. */
const ESCAPED_STRING = /"[^"\\\n]*\\[^"\n]*"/g;
const STRING_OR_NUMBER = /"[^"\n]*"|-?\d[\d.eE+-]*/g;

/** How many times over a JSON text may be the string of another. */
const DEEPEST = 8;

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** True of an object or an array, bare or in a Markdown fence. */
export function isJsonText(text: string): boolean {
  const bare = /^```(?:json)?\r?\n(.*)\n```$/s.exec(text.trim())?.[1] ?? text;
  return /^\s*[[{]/.test(bare) && parsed(bare) !== undefined;
}

function tokensOf(text: string, pattern: RegExp): { start: number; literal: string }[] {
  return Array.from(text.replace(/\\./g, '\\\\').matchAll(pattern), ({ index, 0: { length } }) => ({
    start: index,
    literal: text.slice(index, index + length),
  }));
}

function decoded(literal: string): string | undefined {
  return literal.startsWith('"') ? (parsed(literal) as string | undefined) : literal;
}

/** The keys, strings and numbers of a JSON text, in order. */
export function valuesIn(text: string): (string | undefined)[] {
  return tokensOf(text, STRING_OR_NUMBER).map(({ literal }) => decoded(literal));
}

export interface Unfolded {
  readonly text: string;
  /** Undoes the unfolding, in this text or in what a check has made of it. */
  fold(text: string): string;
}

/** Unfolds each string that has an escape, and each of `valuesIn(text)` whose index `also` picks. */
export function unfolded(text: string, also?: (index: number) => boolean): Unfolded {
  const mayHoldFence = /("\\*){3}|u0022/.test(text);
  // The tag has no digits, which a mask might take for part of a number.
  const tag = mayHoldFence ? digestText(text).replace(/\d/g, '').slice(0, 12) : '';
  const fenceAt = (depth: number): string => `"""${tag}${"'".repeat(depth)}`;
  /** What was unfolded at each depth, so that a block which no check has changed gets its own spelling back. */
  const blocks: { literal: string; value: string }[][] = [];

  const unfold = (source: string, depth: number, picks?: typeof also): string => {
    let [result, end] = ['', 0];
    for (const [index, { start, literal }] of tokensOf(source, picks ? STRING_OR_NUMBER : ESCAPED_STRING).entries()) {
      const value = literal.includes('\\') || picks?.(index) ? decoded(literal) : undefined;
      if (value === undefined) continue;
      (blocks[depth] ??= []).push({ literal, value });
      const inner = depth < DEEPEST ? unfold(value, depth + 1) : value;
      result += `${source.slice(end, start)}${fenceAt(depth)}\n${inner}\n${fenceAt(depth)}`;
      end = start + literal.length;
    }
    return result + source.slice(end);
  };
  const foldAt = (source: string, depth: number): string =>
    source
      .split(fenceAt(depth))
      .map((piece, index) => {
        if (index % 2 === 0) return piece;
        const value = piece.replace(/^\s/, '').replace(/\s$/, '');
        const block = blocks[depth]?.[(index - 1) / 2];
        return block?.value === value ? block.literal : JSON.stringify(value);
      })
      .join('');

  return {
    text: text.includes('\\') || also ? unfold(text, 0, also) : text,
    fold(source) {
      for (let depth = blocks.length - 1; depth >= 0; depth -= 1) source = foldAt(source, depth);
      return source;
    },
  };
}

/** The rest of a line, from where a quoted value begins. */
const FROM_QUOTE = /(?:^|[:,=([{])\s*["'].*/g;

/**
 * As `unfolded`, and also for the strings that JSON cannot decode, such as one that was cut short or that Python printed.
 * Their escapes stay, but a line separator parts each escaped line break or tab from the word after it.
 */
export function understood(text: string, also?: (index: number) => boolean): Unfolded {
  const json = unfolded(text, also);
  const parted = (line: string): string =>
    line.replace(/\\\\|(\\[nrt])(?=\w)/g, (all, escape) => (escape ? `${all}\u2028` : all));
  return {
    text: json.text.replace(FROM_QUOTE, parted),
    fold: (source) => json.fold(source.replace(/(?<=\\[nrt])\u2028/g, '')),
  };
}
