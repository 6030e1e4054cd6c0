import { LongloopError } from '../errors.js';

export const ERASED = '[erased]';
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
  ...['id', 'ids', 'call_id', 'name', 'tool', 'mode', 'loop', 'event', 'labels', 'session', 'taskQueue', 'settings'],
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
  'segments',
]);

const SHORT_ESCAPES: Readonly<Record<string, string>> = {
  '\n': 'n',
  '\r': 'r',
  '\t': 't',
  '\b': 'b',
  '\f': 'f',
  '"': '"',
  '/': '/',
  '\\': '\\\\',
};
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Matches the text however JSON may have escaped it, and however many times. */
function patternOf(text: string): RegExp {
  const units = text.split('').map((unit) => {
    const hex = unit.charCodeAt(0).toString(16).padStart(4, '0');
    const anyCase = hex.replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);
    const escapes = [`u${anyCase}`, SHORT_ESCAPES[unit] ?? []].flat().join('|');
    return `(?:\\\\{1,16}(?:${escapes})|\\u${hex})`;
  });
  return new RegExp(units.join(''), 'g');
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

/** Replaces one text wherever it occurs in the values that a session stores. */
export class Eraser {
  /** The occurrences that it has replaced. */
  count = 0;
  readonly #pattern: RegExp;
  readonly #text: string;

  constructor(text: string) {
    this.#pattern = patternOf(text);
    this.#text = text;
  }

  isIn(text: string): boolean {
    return text.search(this.#pattern) >= 0;
  }

  /** JSON text, such as a call's arguments, is mended a token at a time, so that it still parses afterwards. */
  fromText(text: string): string {
    if (!this.isIn(text)) return text;
    const mended = isJsonText(text) ? text.replace(JSON_TOKEN, (token) => this.#fromToken(token)) : text;
    const replace = (): string => {
      this.count += 1;
      return ERASED;
    };
    return mended.replace(this.#pattern, replace);
  }

  /** Copies an entry, a body or a state. Throws `invalid_input` if the text is part of one of its names. */
  from<T>(stored: T, isInPreview = false): T {
    if (typeof stored === 'string') return this.fromText(stored) as T;
    if (typeof stored !== 'object' || stored === null) return stored;
    if (Array.isArray(stored)) return stored.map((item: unknown) => this.from(item, isInPreview)) as T;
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
    if (isCut && typeof value === 'string' && ['text', 'arguments'].includes(key))
      return this.#fromCutEnd(this.fromText(value));
    if (DIGEST_KEYS.has(key) || value === undefined) return value;
    if (!NAME_KEYS.has(key)) return DATA_KEYS.has(key) ? this.fromData(value) : this.from(value, isCut);
    if (!this.isIn(JSON.stringify(value))) return value;
    throw new LongloopError(
      'invalid_input',
      `text: it is part of a name or an id ("${key}"), which the session needs. Give more of the text, or delete the session.`,
    );
  }

  /** The preview of a large value may have been cut in the middle of the text. */
  #fromCutEnd(value: string): string {
    for (let length = this.#text.length - 1; length >= SHORTEST_ERASABLE; length -= 1) {
      if (value.endsWith(this.#text.slice(0, length))) return value.slice(0, -length) + ERASED;
    }
    return value;
  }

  #fromToken(token: string): string {
    if (!this.isIn(token)) return token;
    const value = token.startsWith('"') ? (JSON.parse(token) as string) : token;
    const mended = this.fromText(value);
    return mended === value ? token : JSON.stringify(mended);
  }
}
