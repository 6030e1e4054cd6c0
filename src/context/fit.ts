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
import { mayBeText } from '../messages/text-file.js';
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
}

/** An attachment that can be read, or the reason why it cannot. `data` is its bytes in base64. */
export type Opened = { readonly measures: Measures; readonly data: string } | { readonly gone: string };

export interface Fitting {
  readonly limits: RequestLimits;
  readonly contextTokens: number;
  /** The bytes of the system text and the tools. */
  readonly fixedBytes: number;
  readonly hasRecall: boolean;
  /** Leaves out every attachment that the model has already answered. */
  readonly onlyNew?: boolean;
  readonly open: (part: Identified) => Promise<Opened>;
}

/** What becomes of an attachment. `mayReturn` says that it would be shown if it were the newest. */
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
const TOO_OLD: Fate = { why: 'it no longer fits in a request', mayReturn: true };
const WRONG_TYPE: Fate = { why: 'this model cannot take its type' };
/** How `abridge` begins the note that stands for the middle of a result. */
const CUT_NOTE = '\n[… cut here: ';

const isImage = ({ mimeType }: Identified): boolean => plainType(mimeType).startsWith('image/');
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
  if (load.bytes > bytes || load.textBytes > contextTokens * BYTES_PER_TOKEN) return 'it is too large for this model';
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
  const { limits, open } = fitting;
  const text = items.reduce((sum, item) => sum + textBytesOf(item), fitting.fixedBytes + ENVELOPE_BYTES.whole);
  const onTheWeb = items.flatMap(partsIn).filter(({ type }) => type === 'imageUrl').length;
  const base = { ...NOTHING, bytes: text, files: onTheWeb };
  let total = { ...base, images: Math.min(onTheWeb, (limits.images ?? Infinity) - 1) };
  let isFull = false;
  const shownIds = new Set<string>();

  async function fateOf(part: Identified): Promise<Fate> {
    const isTaken = limits.types?.test(plainType(part.mimeType)) ?? true;
    if (!isTaken && !mayBeText(part.mimeType)) return WRONG_TYPE;
    const isHeavy = isImage(part) && encodedBytes(part) > (limits.imageBytes ?? Infinity);
    const tooLarge = isHeavy ? 'it is too large for this model' : excess(plus(base, loadOf(part)), fitting);
    if (tooLarge) return { why: tooLarge };
    if (shownIds.has(part.id)) return { why: 'it is shown again below' };
    if (isFull) return TOO_OLD;

    const opened = await open(part);
    if ('gone' in opened) return { why: opened.gone };
    if (!isTaken && !opened.measures.isText) return WRONG_TYPE;
    const load = loadOf(part, opened.measures);
    const alone = excess(plus(base, load), fitting);
    if (alone) return { why: alone, mayReturn: opened.measures.isText };
    isFull = excess(plus(total, load), fitting) !== undefined;
    if (isFull) return TOO_OLD;
    total = plus(total, load);
    shownIds.add(part.id);
    // Only a text needs the parameters of its type, and every client knows an image that has no name.
    const mimeType = opened.measures.isText ? part.mimeType : plainType(part.mimeType);
    return { shown: inlinePart({ ...part, mimeType, name: isImage(part) ? '' : part.name }, opened.data) };
  }

  const fates = new Map<Content, Fate>();
  for (const item of items.toReversed()) {
    const isAnswer = item.message.role === 'assistant';
    isFull ||= isAnswer && !!fitting.onlyNew;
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

export function hasAnsweredAttachments(items: readonly ConversationItem[]): boolean {
  return hasAttachments(items.slice(0, items.findLastIndex(({ message }) => message.role === 'assistant') + 1));
}
