/** A part of a text, from its first code unit up to but not including its last. */
export type Span = readonly [from: number, to: number];

/** JSON in a string of JSON is escaped again. We look through this many layers. */
const MOST_ESCAPES = 5;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
const NOT_ASCII = /[^\0-\x7f]/gu;
/** What does not show, and the dot that is all that tells the Turkish İ from I. */
const IGNORED = /\p{Default_Ignorable_Code_Point}|\u0307/gu;

/** Gives the one form that a text has in all letter cases and Unicode forms. Each code point adds its own length to it. */
export function folded(text: string): string {
  return text.normalize('NFKD').toLowerCase().toUpperCase().normalize('NFKD').replace(IGNORED, '');
}

function unescaped(text: string): string {
  return text.replace(ESCAPE, (escape) => JSON.parse(`"${escape}"`) as string);
}

/** Takes ordered spans of `convert(text)` back to `text`. The conversion changes the length of its `pieces` only. */
function traced(spans: readonly Span[], text: string, pieces: RegExp, convert: (text: string) => string): Span[] {
  const matches = text.matchAll(pieces);
  let [piece, shift] = [spans.length > 0 ? matches.next().value : undefined, 0];
  /** Gives the span of the text that became the code unit at this index. */
  const sourceOf = (index: number): Span => {
    for (; piece && piece.index + shift <= index; piece = matches.next().value) {
      const { length } = convert(piece[0]);
      if (index < piece.index + shift + length) return [piece.index, piece.index + piece[0].length];
      shift += length - piece[0].length;
    }
    return [index - shift, index - shift + 1];
  };
  return spans.map(([from, to]) => [sourceOf(from)[0], sourceOf(to - 1)[1]]);
}

function merged(spans: readonly Span[]): Span[] {
  const result: [number, number][] = [];
  for (const [from, to] of spans.toSorted(([a], [b]) => a - b)) {
    const last = result.at(-1);
    if (last && from < last[1]) last[1] = Math.max(last[1], to);
    else result.push([from, to]);
  }
  return result;
}

/**
 * Finds a `folded` needle in a text, in any letter case or Unicode form, and however JSON has escaped it. With
 * `shortestEnd`, it also finds a start of the needle of at least that length with which the text ends.
 */
export function findSpans(text: string, needle: string, shortestEnd = Infinity, escapes = MOST_ESCAPES): Span[] {
  const haystack = folded(text);
  const found: Span[] = [];
  for (let at = haystack.indexOf(needle); at >= 0; at = haystack.indexOf(needle, at + needle.length))
    found.push([at, at + needle.length]);
  for (let length = needle.length - 1; length >= shortestEnd; length -= 1)
    if (haystack.endsWith(needle.slice(0, length))) found.push([haystack.length - length, haystack.length]);

  const inner = escapes > 0 ? unescaped(text) : text;
  const within = inner === text ? [] : findSpans(inner, needle, shortestEnd, escapes - 1);
  return merged([...traced(merged(found), text, NOT_ASCII, folded), ...traced(within, text, ESCAPE, unescaped)]);
}
