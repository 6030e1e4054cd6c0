import { createHash, randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import pTimeout from 'p-timeout';
import { z } from 'zod';
import { FILE_BYTES, hasBytes, inlined, keep, SEGMENT_FILE_BYTES, storeIn, tooLarge } from '../../files/attachments.js';
import type { Kept, Part } from '../../files/attachments.js';
import type { SessionObjects } from '../../files/objects.js';
import type { Bytes } from '../../files/store.js';
import { findStore } from '../../files/temporal.js';
import { asAttachment } from '../../messages/attachments.js';
import { messageToJson } from '../../messages/codecs.js';
import type { Content, JsonObject } from '../../messages/values.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import { INTERNAL } from '../../session/protocol/names.js';
import { memoIn } from '../../store/executions.js';
import { look, type Look } from '../read/look.js';
import { describe, filesAt, type Address } from '../transport/address.js';
import { hasCode } from '../transport/failures.js';
import { update } from '../transport/updates.js';
import { startSession, type Start } from './starting.js';

/** An async iterable lets each file be written before the next is opened, as a form's upload needs. */
export type Parts = readonly Part[] | AsyncIterable<Part>;

/** What an update says of parts that the client has put in the store or in segments. */
export type StoredParts = { readonly nonce: string; readonly signature: string; readonly store?: string } & (
  { readonly parts: JsonObject[string] } | { readonly segments: readonly string[] }
);

interface Destination {
  readonly expect: Expectation;
  readonly start?: Start;
  readonly signal?: AbortSignal;
  /** The key of the receipt that a repeat would have. */
  readonly receipt: string;
}

// zod's own base64 takes no line breaks, which many tools write.
const data = z.string().refine((text) => !/[^\w+/=\s-]/.test(text), 'must be base64, with no "data:" before it');
const bytes = z.custom<Bytes>(
  (value) =>
    ArrayBuffer.isView(value) || (typeof value === 'object' && value !== null && Symbol.asyncIterator in value),
  'expected a Uint8Array, or a stream of bytes',
);
const partShape: z.ZodType<Part> = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }),
  z.object({ type: z.literal('imageUrl'), url: z.string() }),
  z.object({ type: z.literal('inlineImage'), mimeType: z.string(), data }),
  z.object({ type: z.literal('inlineFile'), mimeType: z.string(), fileName: z.string(), data }),
  z.strictObject({
    type: z.literal('file'),
    name: z.string().min(1).max(1_000),
    mimeType: z.string().max(256).optional(),
    bytes,
  }),
]);

/** The name and the size of a part's file, as far as they are known before it is read. */
function fileOf(part: Part): { name: string; size: number } {
  if (part.type === 'file') return { name: part.name, size: ArrayBuffer.isView(part.bytes) ? part.bytes.length : 0 };
  const found = asAttachment(part);
  return found.type === 'attachment' ? found : { name: '', size: 0 };
}

/** A stream that fails before its turn, as for a missing file, would end the process. Reading it gives the error. */
function withErrorHeld(part: Part): Part {
  if (part.type === 'file' && part.bytes instanceof Readable) part.bytes.on('error', () => undefined);
  return part;
}

function isStreamed(parts: Parts): boolean {
  return Symbol.asyncIterator in parts || parts.some((part) => part.type === 'file' && !ArrayBuffer.isView(part.bytes));
}

/** A list is checked whole, so that a bad part is refused before any file is written or any session is started. */
function checked(parts: Parts): Parts {
  if (Symbol.asyncIterator in Object(parts)) {
    return (async function* () {
      for await (const part of parts) yield withErrorHeld(parseInput('part', partShape, part));
    })();
  }
  return parseInput('parts', z.array(partShape).min(1), parts).map(withErrorHeld);
}

export function hasFiles(content: unknown): content is Parts {
  if (typeof content !== 'object' || content === null) return false;
  if (Symbol.asyncIterator in content) return true;
  const isFile = (part: Partial<Content> | null): boolean => !!part?.type && !['text', 'imageUrl'].includes(part.type);
  const isDataUrl = (part: unknown): boolean => hasBytes(partShape.safeParse(part).data ?? { type: 'text', text: '' });
  return Array.isArray(content) && (content.some(isFile) || content.some(isDataUrl));
}

/** With no store, all the files of a message are read into it. */
async function allInline(parts: Parts): Promise<Content[]> {
  const all: Content[] = [];
  let room = SEGMENT_FILE_BYTES;
  for await (const given of parts) {
    const part = given.type === 'file' ? await inlined(given, room) : given;
    const { name, size } = fileOf(part);
    if ((room -= size) < 0) throw tooLarge(name, SEGMENT_FILE_BYTES);
    all.push(part);
  }
  return all;
}

/** Gives the session once it has a nonce, under which its objects and segments go. A new one gets that from a worker. */
export async function opened(address: Address, { start, expect, signal }: Omit<Destination, 'receipt'>): Promise<Look> {
  if (start) await startSession(address, start);
  const seen = await look(address, { expect, signal });
  if (seen.log.nonce !== '') return seen;
  await update(address, INTERNAL.ready, [{}], { updateId: randomUUID(), signal });
  return look(address, { signal });
}

async function allKept(parts: Parts, objects: SessionObjects, signal?: AbortSignal): Promise<Kept[]> {
  const kept: Kept[] = [];
  try {
    for await (const part of parts) {
      signal?.throwIfAborted();
      kept.push(await pTimeout(keep(part, objects), { milliseconds: Infinity, signal }));
    }
    return kept;
  } catch (error) {
    const written = kept.flatMap(({ part }) => (part.type === 'attachment' && part.file ? part.file : []));
    // Whatever stays is for the sweep.
    if (written.length > 0) await objects.delete(written).catch(() => undefined);
    throw error;
  }
}

/** Writes parts' files to the store if there is one, and whatever is still large to segments. */
async function write(
  parts: Parts,
  { log }: Look,
  objects?: SessionObjects,
  signal?: AbortSignal,
): Promise<StoredParts> {
  const kept = objects
    ? await allKept(parts, objects, signal)
    : (parts as readonly Content[]).map((part) => ({ part, signed: part }));
  if (kept.length === 0) throw new LongloopError('invalid_input', 'Invalid parts: there is neither text nor a file.');

  const messageOf = (list: readonly Content[]): JsonObject => messageToJson({ role: 'user', parts: list });
  // This is `messageSignature`, by Node's own hash, which is many times faster on megabytes.
  const signed = JSON.stringify(messageOf(kept.map((one) => one.signed)));
  const signature = createHash('sha256').update(signed).digest('hex').slice(0, 16);
  const logged = kept.map(({ part }) => part);
  const body = await log.segments.store(messageOf(logged), 'The message');
  const where = 'value' in body ? { parts: body.value.parts ?? [] } : { segments: body.segments };
  return { nonce: log.nonce, signature, ...storeIn(logged), ...where };
}

/**
 * Writes parts, and has `deliver` send the update that names them. It gives undefined for a repeat of something that was
 * erased, which must not be stored again.
 */
export async function sendParts(
  address: Address,
  given: Parts,
  to: Destination,
  deliver: (stored: StoredParts) => Promise<unknown>,
): Promise<StoredParts | undefined> {
  const valid = checked(given);
  const parts = (await findStore(address.endpoint.client, address.endpoint.files)) ? valid : await allInline(valid);
  const oversized = Symbol.asyncIterator in parts ? undefined : parts.map(fileOf).find(({ size }) => size > FILE_BYTES);
  if (oversized) throw tooLarge(oversized.name, FILE_BYTES);

  for (;;) {
    const seen = await opened(address, to);
    const { state, log } = seen;
    if (state.erasedIds?.includes(to.receipt)) return undefined;
    const objects = await filesAt(address, log.nonce).forWriting(state.store);
    try {
      const stored = await write(parts, seen, objects, to.signal);
      await deliver(stored);
      return stored;
    } catch (error) {
      if (!hasCode(error, 'conflict', 'not_found', 'store_unavailable')) throw error;
      const run = await describe(address);
      if (run && (memoIn(run)?.nonce || log.nonce) === log.nonce) throw error;
      // An erasure or a deletion came meanwhile, and may have emptied the folder before these files were in it.
      await objects?.deleteAll().catch(() => undefined);
      if (run && !isStreamed(parts)) continue;
      throw new LongloopError('conflict', 'The session was erased or deleted during the upload. Send the files again.');
    }
  }
}

/** Without a store, a message whose files are all at hand takes the usual road, and a small one needs no worker first. */
export async function isPlainMessage({ endpoint }: Address, parts: Parts): Promise<boolean> {
  if (Symbol.asyncIterator in parts || parts.some(({ type }) => type === 'file')) return false;
  if (await findStore(endpoint.client, endpoint.files)) return false;
  await allInline(checked(parts));
  return true;
}
