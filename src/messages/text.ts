import type { z } from 'zod';

const encoder = new TextEncoder();

export function byteLength(text: string): number {
  return encoder.encode(text).length;
}

export function jsonBytes(value: unknown): number {
  return byteLength(JSON.stringify(value));
}

/** The longest start of `text` that fits in `bytes` of UTF-8, cut between characters. */
export function head(text: string, bytes: number): string {
  return text.slice(0, encoder.encodeInto(text, new Uint8Array(bytes)).read);
}

/** The longest end of `text` that fits in `bytes` of UTF-8, cut between characters. */
function tail(text: string, bytes: number): string {
  const reverse = (characters: string): string => Array.from(characters).reverse().join('');
  const end = text.slice(Math.max(0, text.length - bytes - 1));
  return reverse(head(reverse(end), bytes));
}

/** Fits `text` in `bytes` by keeping its head and tail, with a note between them. */
export function abridge(text: string, bytes: number): string {
  if (text.length * 3 <= bytes) return text;
  const size = byteLength(text);
  if (size <= bytes) return text;
  const note = `\n[… cut here: the whole text is ${size} bytes …]\n`;
  const half = Math.max(0, Math.floor((bytes - byteLength(note)) / 2));
  return head(text, half) + note + tail(text, half);
}

/**
 * Makes text fit for a failure message, a summary or a memo. A lone surrogate in one of those kills the worker
 * process in Temporal's native bridge.
 */
export function safeText(text: string, bytes = 2_000): string {
  return head(text, bytes).toWellFormed().replaceAll('\0', '\uFFFD');
}

/** A copy of a JSON value in which every lone surrogate, in a string or a key, is replaced. */
export function wellFormedJson<T>(value: T): T {
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(wellFormedJson) as T;
  return Object.fromEntries(Object.entries(value).map(wellFormedJson)) as T;
}

const CREDENTIAL_SHAPES = [
  /\b(?:sk|pk|rk|gsk|xai|org)[-_](?=[\w*.-]*[\d*A-Z])[\w*.-]{8,}/g,
  /\bAIza[\w-]{20,}/g,
  /(?<=\bBearer\s)[\w.~+/=-]{8,}/g,
  /(?<=[?&](?:api[-_]?key|key|token|access_token)=)[^&\s"']+/gi,
  /(?<=:\/\/)[^/\s:@]+:[^/\s@]+(?=@)/g,
];

/** Removes the given secrets, and whatever has the shape of a common credential. */
export function redact(text: string, secrets: readonly string[] = []): string {
  return [...secrets.filter((secret) => secret !== ''), ...CREDENTIAL_SHAPES].reduce<string>(
    (rest, secret) => rest.replaceAll(secret, '[redacted]'),
    text,
  );
}

/** The message of anything thrown, redacted and safe to store. */
export function errorText(error: unknown): string {
  const hasMessage = typeof error === 'object' && error !== null && 'message' in error;
  const message = hasMessage ? error.message : error;
  const text = ['string', 'number'].includes(typeof message) ? String(message) : 'An error with no message';
  return safeText(redact(text.slice(0, 16_000)), 8_000);
}

/** One line that names each bad field. */
export function issuesText(error: z.ZodError): string {
  const lines = error.issues.map(({ path, message }) => (path.length > 0 ? `${path.join('.')}: ${message}` : message));
  return safeText(lines.join('; '));
}
