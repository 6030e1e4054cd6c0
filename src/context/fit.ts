import {
  inlinePart,
  isIdentified,
  labelOf,
  partsIn,
  plainType,
  withoutBytes,
  withParts,
  type Identified,
} from '../messages/attachments.js';
import type { RequestLimits } from '../messages/inference.js';
import { isPicture, mayBeText } from '../messages/text-file.js';
import { byteLength } from '../messages/text.js';
import type { Content } from '../messages/values.js';
import { itemText } from './compaction.js';
import type { ConversationItem } from './conversation.js';
import { itemId, recallCall, SEARCH_HINT } from './recall-notes.js';
import { BYTES_PER_TOKEN } from '../messages/estimate.js';

/** What only an attachment's bytes can tell. */
export interface Measures {
  readonly isText?: boolean;
  readonly pages?: number;
  /** Of an image's longer side. */
  readonly pixels?: number;
  /** An image's true type. A JPEG is often named .png, and a provider refuses a type that the bytes belie. */
  readonly mimeType?: string;
}

/** An attachment that can be read, or the reason why it cannot. `data` is its bytes in base64. */
export type Opened = { readonly measures: Measures; readonly data: string } | { readonly gone: string };

export interface Fitting {
  readonly limits: RequestLimits;
  readonly contextTokens: number;
  /** The bytes of the system text and the tools. */
  readonly fixedBytes: number;
  readonly hasRecall: boolean;
  /** After an overflow: leaves out the attachments that the model has already answered, or all of them. */
  readonly without?: 'answered' | 'any';
  /** The measures of an attachment that has been opened before. One that can never be sent is thus read only once. */
  readonly measured: (part: Identified) => Measures | undefined;
  readonly open: (part: Identified) => Promise<Opened>;
}

/** What becomes of an attachment. `mayReturn` says that `recall` can show it. */
type Fate = { readonly shown: Content } | { readonly why: string; readonly mayReturn?: boolean };

interface Load {
  readonly bytes: number;
  readonly files: number;
  readonly images: number;
  readonly pages: number;
  readonly textBytes: number;
  readonly pixels: number;
}

const NOTHING: Load = { bytes: 0, files: 0, images: 0, pages: 0, textBytes: 0, pixels: 0 };
/** For the JSON around each message and part, and for what a protocol adds to the whole. */
const ENVELOPE_BYTES = { each: 400, whole: 64_000 };
/** JSON escapes some characters. */
const ESCAPING = 1.1;
/** In base64, and more than any provider takes in a request. */
const MOST_HELD_BYTES = 64 * 1024 * 1024;
const TOO_OLD: Fate = { why: 'it no longer fits in a request', mayReturn: true };
const WRONG_TYPE: Fate = { why: 'this model cannot take its type' };
const TOO_LARGE = 'it is too large for this model';
/** How `abridge` begins the note that stands for the middle of a result. */
const CUT_NOTE = '\n[… cut here: ';

const isImage = ({ mimeType }: Identified): boolean => isPicture(plainType(mimeType));
const encodedBytes = ({ size }: Identified): number => Math.ceil(size / 3) * 4;

function loadOf(part: Identified, { isText, pages = 0, pixels = 0 }: Measures = {}): Load {
  const bytes = encodedBytes(part) + ENVELOPE_BYTES.each;
  return { bytes, files: 1, images: Number(isImage(part)), pages, pixels, textBytes: isText ? part.size : 0 };
}

function plus(a: Load, b: Load): Load {
  const sum = (key: keyof Load): number => a[key] + b[key];
  const [bytes, files, images, pages] = [sum('bytes'), sum('files'), sum('images'), sum('pages')];
  return { bytes, files, images, pages, textBytes: sum('textBytes'), pixels: Math.max(a.pixels, b.pixels) };
}

/** Names the limit that a load passes, if it passes one. */
function excess(load: Load, { limits, contextTokens }: Fitting): string | undefined {
  const { bytes, images = Infinity, pages = Infinity, pixels = Infinity, many } = limits;
  if (load.bytes > bytes || load.textBytes > contextTokens * BYTES_PER_TOKEN) return TOO_LARGE;
  if (load.pages > pages) return `this model takes at most ${pages} pages`;
  if (load.images > images) return `this model takes at most ${images} images`;
  const longest = many && load.files > many.over ? many.pixels : pixels;
  return load.pixels > longest ? `this model takes at most ${longest} pixels a side` : undefined;
}

function textBytesOf(item: ConversationItem): number {
  const replay = 'turn' in item.message ? (item.message.turn.providerData?.length ?? 0) : 0;
  return ESCAPING * (byteLength(itemText(withoutBytes(item))) + replay) + ENVELOPE_BYTES.each;
}

/** Decides from the newest attachment to the oldest. Once one has no room, none before it has. */
async function fatesOf(items: readonly ConversationItem[], fitting: Fitting): Promise<Map<Content, Fate>> {
  const { limits, measured, open } = fitting;
  const text = items.reduce((sum, item) => sum + textBytesOf(item), fitting.fixedBytes + ENVELOPE_BYTES.whole);
  const onTheWeb = items.flatMap(partsIn).filter(({ type }) => type === 'imageUrl').length;
  const base = { ...NOTHING, bytes: text, files: onTheWeb };
  let total = { ...base, images: Math.min(onTheWeb, (limits.images ?? Infinity) - 1) };
  let isFull = false;
  const shownIds = new Set<string>();

  const takes = (mimeType: string): boolean => limits.types?.test(plainType(mimeType)) ?? true;

  /** Says why an attachment could not be sent even if it were the only one. Without `measures`, some reasons are not seen. */
  function unfit(part: Identified, measures?: Measures): Fate | undefined {
    const mayBeTaken = measures ? measures.isText : mayBeText(part.mimeType) || isImage(part);
    if (!mayBeTaken && !takes(measures?.mimeType ?? part.mimeType)) return WRONG_TYPE;
    const isHeavy =
      fitting.without === 'any' || (isImage(part) && encodedBytes(part) > (limits.imageBytes ?? Infinity));
    const why = isHeavy ? TOO_LARGE : excess(plus(base, loadOf(part, measures)), fitting);
    // `recall` reads a text in pages, however large it is.
    return why === undefined ? undefined : { why, mayReturn: measures?.isText ?? part.mimeType.startsWith('text/') };
  }

  async function fateOf(part: Identified): Promise<Fate> {
    const known = unfit(part, measured(part));
    if (known) return known;
    if (shownIds.has(part.id)) return { why: 'it is shown again below' };
    if (isFull) return TOO_OLD;

    const opened = await open(part);
    if ('gone' in opened) return { why: opened.gone };
    const found = unfit(part, opened.measures);
    if (found) return found;
    const load = loadOf(part, opened.measures);
    isFull = excess(plus(total, load), fitting) !== undefined;
    if (isFull) return TOO_OLD;
    total = plus(total, load);
    shownIds.add(part.id);
    // Only a text needs the parameters of its type, and every client knows an image that has no name.
    const mimeType = opened.measures.isText ? part.mimeType : (opened.measures.mimeType ?? plainType(part.mimeType));
    return { shown: inlinePart({ ...part, mimeType, name: isImage(part) ? '' : part.name }, opened.data) };
  }

  const fates = new Map<Content, Fate>();
  for (const item of items.toReversed()) {
    const isAnswer = item.message.role === 'assistant';
    isFull ||= isAnswer && fitting.without === 'answered';
    for (const part of partsIn(item).filter(isIdentified).reverse()) {
      fates.set(part, isAnswer ? { why: 'no model takes a file in its own turn' } : await fateOf(part));
    }
  }
  return fates;
}

function noteOn(part: Identified, fate: Fate, hasRecall: boolean): string {
  if ('shown' in fate) return `[${labelOf(part)}]`;
  const way = hasRecall && fate.mayReturn ? ` To see it, call ${recallCall({ id: part.id })}.` : '';
  return `[${labelOf(part)}. It is left out here, because ${fate.why}.${way}]`;
}

function withLines(item: ConversationItem, lines: readonly string[]): ConversationItem {
  const { message } = item;
  if (lines.length === 0) return item;
  const added = (text: string): string => [text, ...lines].filter((line) => line !== '').join('\n');
  if (message.role === 'tool') return { ...item, message: { ...message, content: added(message.content) } };
  return 'text' in message ? { ...item, message: { ...message, text: added(message.text) } } : item;
}

/** A message names each attachment just before it. A result, whose parts may travel apart, names them in its text. */
function withFates(item: ConversationItem, fates: ReadonlyMap<Content, Fate>, hasRecall: boolean): ConversationItem {
  const notes: string[] = [];
  const parts = partsIn(item).flatMap((part): Content[] => {
    const fate = fates.get(part);
    if (!fate || !isIdentified(part)) return [part];
    const text = noteOn(part, fate, hasRecall);
    const shown = 'shown' in fate ? [fate.shown] : [];
    if ('parts' in item.message) return [{ type: 'text', text }, ...shown];
    notes.push(text);
    return shown;
  });
  return withLines(withParts(item, parts), notes);
}

function recallHints({ offset, note, message }: ConversationItem): string[] {
  if (note === 'summary') return [SEARCH_HINT];
  const text = message.role === 'tool' ? message.content : 'text' in message ? message.text : '';
  const from = message.role === 'tool' || note === 'outcome' ? text.indexOf(CUT_NOTE) : -1;
  return from < 0 ? [] : [`[To read on from the cut, call ${recallCall({ id: itemId(offset), from })}.]`];
}

/** Has a summary and each cut result say how `recall` gets at the rest. */
export function withRecallHints(items: readonly ConversationItem[]): ConversationItem[] {
  return items.map((item) => withLines(item, recallHints(item)));
}

/**
 * Makes a context fit for a request: each attachment gets its id and name, and its bytes if the provider's limits leave
 * room for it. The oldest go first, each for a note.
 */
export async function fitted(items: readonly ConversationItem[], fitting: Fitting): Promise<ConversationItem[]> {
  const fates = await fatesOf(items, fitting);
  return items.map((item) => withFates(item, fates, fitting.hasRecall));
}

export function hasAttachments(items: readonly ConversationItem[]): boolean {
  return items.some((item) => partsIn(item).some(isIdentified));
}

function answered(items: readonly ConversationItem[]): readonly ConversationItem[] {
  return items.slice(0, items.findLastIndex(({ message }) => message.role === 'assistant') + 1);
}

export function hasAnsweredAttachments(items: readonly ConversationItem[]): boolean {
  return hasAttachments(answered(items));
}

/**
 * With no file store, each model call reads every attachment of its context, also one that is only a note in the request.
 * Those cost no tokens, so without this limit no compaction would ever free the worker of them.
 */
export function isTooHeavy(items: readonly ConversationItem[]): boolean {
  const parts = answered(items).flatMap(partsIn).filter(isIdentified);
  return parts.reduce((sum, { data = '' }) => sum + data.length, 0) > MOST_HELD_BYTES;
}
