import { fileText } from '../../messages/text-file.js';
import { LongloopError } from '../errors.js';
import { findSpans, folded } from './text-search.js';

export const ERASED = '[erased]';
/** The detail of the failure with which a session refuses a repeat of what was erased. To its sender, that is a success. */
export const ERASED_REPEAT = 'erased_repeat';
/** Shorter text is likely to be part of other words and numbers, which erasing it would damage for good. */
export const SHORTEST_ERASABLE = 8;

/** Keys whose values are JSON from a user, a model or a tool. Their keys and numbers are text too. */
const DATA_KEYS = new Set(['context', 'output', 'input', 'payload', 'data', 'args', 'value', 'state', 'values', 'raw']);
/** Keys whose values are names and ids that the session goes by. Changing one would break it. */
const NAME_KEYS = new Set([
  ...[
    'type',
    'kind',
    'phase',
    'role',
    'format',
    'status',
    'outcome',
    'stop',
    'cause',
    'code',
    'pin',
    'model',
    'provider',
  ],
  ...[
    'id',
    'ids',
    'call_id',
    'name',
    'tool',
    'mode',
    'loop',
    'event',
    'labels',
    'session',
    'taskQueue',
    'settings',
    'store',
  ],
]);
/** Keys whose values are digests, which hold no text. */
const DIGEST_KEYS = new Set([
  'digest',
  'valuesAt',
  'signature',
  'signatures',
  'key',
  'nonce',
  'receipts',
  'sealedReceipts',
  'erasedIds',
  'segments',
]);

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** The stored form of an image or a file whose bytes are in the log. */
interface InlinePart {
  readonly type: 'inline_file' | 'inline_image';
  readonly mime_type: string;
  readonly file_name?: string;
  readonly data: string;
}

function isInlinePart(value: { type?: unknown; data?: unknown }): value is InlinePart {
  return (value.type === 'inline_file' || value.type === 'inline_image') && typeof value.data === 'string';
}

function isJsonText(text: string): boolean {
  if (!/^\s*[[{"]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** True of a turn, a reply, a step or a call that holds only the start of its text or its arguments. */
function isPreview({
  truncated,
  segments,
  place,
}: {
  truncated?: unknown;
  segments?: unknown;
  place?: object;
}): boolean {
  return (truncated ?? segments) !== undefined || (place !== undefined && isPreview(place));
}

/** Replaces one text wherever it occurs in the values that a session stores, in any letter case or Unicode form. */
export class Eraser {
  /** The occurrences that it has replaced. */
  count = 0;
  /** Whether a text that it has searched bears the mark of an earlier erasure. */
  hasMetMark = false;
  /** The names of the images and files that it has met and could not search. One with no name has its type. */
  readonly unsearched: string[] = [];
  readonly #needle: string;

  constructor(text: string) {
    this.#needle = folded(text);
  }

  isIn(text: string): boolean {
    this.hasMetMark ||= text.includes(ERASED);
    return findSpans(text, this.#needle).length > 0;
  }

  /** JSON text, such as a call's arguments, is mended a token at a time, so that it still parses afterwards. */
  fromText(text: string): string {
    if (!this.isIn(text)) return text;
    return this.#replace(isJsonText(text) ? text.replace(JSON_TOKEN, (token) => this.#fromToken(token)) : text);
  }

  /** Copies an entry, a body or a state. Throws `invalid_input` if the text is part of one of its names. */
  from<T>(stored: T, isInPreview = false): T {
    if (typeof stored === 'string') return this.fromText(stored) as T;
    if (typeof stored !== 'object' || stored === null) return stored;
    if (Array.isArray(stored)) return stored.map((item: unknown) => this.from(item, isInPreview)) as T;
    if (isInlinePart(stored)) return this.#fromPart(stored) as T;
    const isCut = isInPreview || isPreview(stored);
    const fields = Object.entries(stored).map(([key, value]) => [key, this.#fromField(key, value, isCut)]);
    return Object.fromEntries(fields) as T;
  }

  fromData(value: unknown): unknown {
    if (typeof value === 'string') return this.fromText(value);
    if (typeof value === 'number') return this.isIn(String(value)) ? this.fromText(String(value)) : value;
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.fromData(item));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.fromText(key), this.fromData(item)]));
  }

  #fromField(key: string, value: unknown, isCut: boolean): unknown {
    // The preview of a large value may have been cut in the middle of the text.
    if (isCut && typeof value === 'string' && ['text', 'arguments'].includes(key))
      return this.#replace(this.fromText(value), SHORTEST_ERASABLE);
    if (DIGEST_KEYS.has(key) || value === undefined) return value;
    if (!NAME_KEYS.has(key)) return DATA_KEYS.has(key) ? this.fromData(value) : this.from(value, isCut);
    if (!this.isIn(JSON.stringify(value))) return value;
    throw new LongloopError(
      'invalid_input',
      `text: it is part of a name or an id ("${key}"), which the session needs. Give more of the text, or delete the session.`,
    );
  }

  /** A text file that held the text is stored again as UTF-8. */
  #fromPart({ data, ...others }: InlinePart): InlinePart {
    const part = { ...this.from(others), data };
    const { mime_type: mimeType, file_name: fileName } = part;
    const text = fileText({ type: 'inlineFile', mimeType, fileName: fileName ?? '', data });
    if (text === undefined) this.unsearched.push(fileName ?? mimeType);
    if (text === undefined || !this.isIn(text)) return part;
    const mended = Buffer.from(this.fromText(text)).toString('base64');
    return { ...part, mime_type: mimeType.replace(/(?<=;\s*charset="?)[\w-]+/i, 'utf-8'), data: mended };
  }

  #replace(text: string, shortestEnd?: number): string {
    let [mended, next] = ['', 0];
    for (const [from, to] of findSpans(text, this.#needle, shortestEnd)) {
      mended += text.slice(next, from) + ERASED;
      next = to;
      this.count += 1;
    }
    return mended + text.slice(next);
  }

  #fromToken(token: string): string {
    if (!this.isIn(token)) return token;
    const value = token.startsWith('"') ? (JSON.parse(token) as string) : token;
    const mended = this.fromText(value);
    return mended === value ? token : JSON.stringify(mended);
  }
}
