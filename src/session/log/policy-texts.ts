// A pin holds only digests of a loop's texts. The log holds the texts, each once, so that a person can read a change.

import { REMEMBERED_TEXTS } from '../frozen/thresholds.js';
import { deferredTools, type Change, type Pin, type ToolPolicy } from '../state/pin.js';

/** System texts, skills, descriptions and the JSON of schemas, by the digests that stand for them in a pin. */
export type Texts = Readonly<Record<string, string>>;

/** The offset of the entry that holds each text, by `textKey`. */
export type TextIndex = Readonly<Record<string, number>>;

/** The digests that one field of text had and has. Null means that the field did not exist, or no longer does. */
interface TextEdit {
  readonly field: string;
  readonly was: string | null;
  readonly now: string | null;
}

/** What a `pinned`, `blocked` or `adopted` entry records of a loop's texts. */
export interface RecordedTexts {
  /** Only those that the log did not hold yet. */
  readonly texts?: Texts;
  readonly edits?: readonly TextEdit[];
}

/** A changed text. A side is empty if the field did not exist there, and absent if its text was not recorded. */
export interface TextChange {
  readonly field: string;
  readonly was?: string;
  readonly now?: string;
}

export function textKey(digest: string): string {
  return digest.slice(0, 16);
}

/** A deferred tool's digests are cut short, so one text may have two. */
export function isSameDigest(a: string | null | undefined, b: string | null | undefined): boolean {
  return a && b ? a.startsWith(b) || b.startsWith(a) : a === b;
}

function digestsOf(tools: readonly ToolPolicy[]): (readonly [field: string, digest: string])[] {
  return [
    ...tools.map(({ name, description }) => [`tools.${name}.description`, description] as const),
    ...tools.map(({ name, input }) => [`tools.${name}.input`, input] as const),
  ];
}

/** The digest of each text of a pin, by its field of drift. They are in the order in which the log finds room for them. */
export function textDigests(pin: Pin): Map<string, string> {
  const { manifest, foundTools } = pin;
  return new Map([
    ['system', manifest.base.system],
    ...manifest.modes.map(({ name, system }) => [`modes.${name}.system`, system] as const),
    ...digestsOf([...manifest.tools, ...foundTools]),
    ...(manifest.output === null ? [] : [['output', manifest.output] as const]),
    ...(manifest.skills ?? []).map(({ name, digest }) => [`skills.${name}`, digest] as const),
    ...digestsOf(deferredTools(pin)),
  ]);
}

export function editsBetween(before: Pin, after: Pin): TextEdit[] {
  const [was, now] = [textDigests(before), textDigests(after)];
  return [...new Set([...now.keys(), ...was.keys()])]
    .map((field) => ({ field, was: was.get(field) ?? null, now: now.get(field) ?? null }))
    .filter((edit) => !isSameDigest(edit.was, edit.now));
}

/** Leaves out the texts that the log holds already. */
export function unlogged({ texts = {}, edits }: RecordedTexts, index: TextIndex = {}): RecordedTexts {
  const fresh = Object.entries(texts).filter(([digest]) => !(textKey(digest) in index));
  return { ...(fresh.length > 0 && { texts: Object.fromEntries(fresh) }), ...(edits?.length && { edits }) };
}

/** Adds an entry's texts to the index. Past its limit it forgets the oldest that `pin` does not use. */
export function indexed(index: TextIndex = {}, texts: Texts, offset: number, pin: Pin): TextIndex {
  const all = [...Object.entries(index), ...Object.keys(texts).map((digest) => [textKey(digest), offset] as const)];
  const inUse = new Set(Array.from(textDigests(pin).values(), textKey));
  let excess = all.length - REMEMBERED_TEXTS;
  return Object.fromEntries(all.filter(([key]) => inUse.has(key) || excess-- <= 0));
}

/** Gives a text as a person reads it: a schema is indented. */
export function readable(field: string, text: string): string {
  if (field !== 'output' && !field.endsWith('.input')) return text;
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    // An erasure may have cut across its syntax.
    return text;
  }
}

/** Puts texts in place of digests. An edit of which no text is known is left out. */
export function textChanges(edits: readonly TextEdit[], texts: Texts): TextChange[] {
  return edits.flatMap(({ field, ...digests }) => {
    const [was, now] = [digests.was, digests.now].map((digest) => {
      const text = digest === null ? '' : texts[digest];
      return text && readable(field, text);
    });
    return was || now ? [{ field, ...(was !== undefined && { was }), ...(now !== undefined && { now }) }] : [];
  });
}

/** The texts that belong to a change. A tool that is added is one change with two texts. */
export function textsOf<Text extends Pick<Change, 'field'>>(change: Change, texts: readonly Text[]): Text[] {
  return texts.filter(({ field }) => field === change.field || field.startsWith(`${change.field}.`));
}
