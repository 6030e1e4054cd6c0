import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import mime from 'mime';
import { asAttachment, inlinePart, labelOf, sizeText } from '../messages/attachments.js';
import type { AttachmentPart, Content } from '../messages/values.js';
import { LongloopError } from '../session/errors.js';
import { MESSAGE_BYTES } from '../session/log/sizes.js';
import { LostObjectError } from './errors.js';
import type { ObjectRef, SessionObjects } from './objects.js';
import { piecesOf, type Bytes } from './store.js';
import type { SessionFiles } from './temporal.js';

/** A file to send, as bytes or as a stream. With a file store, a stream is never held in memory. */
export interface FilePart {
  readonly type: 'file';
  readonly name: string;
  /** Default: the type that the name's extension stands for. */
  readonly mimeType?: string;
  readonly bytes: Bytes;
}

/** What a message or an event may be made of. */
export type Part = Content | FilePart;

/** One attachment, with a file store. */
export const FILE_BYTES = 100 * 1024 * 1024;
/** All the attachments of one message, without a store. In base64 they fill it. */
export const SEGMENT_FILE_BYTES = (MESSAGE_BYTES / 4) * 3;

export function tooLarge(name: string, limit: number): LongloopError {
  const wayOut = limit < FILE_BYTES ? `With a file store it is ${sizeText(FILE_BYTES)} for each.` : 'Split it.';
  const what = limit < FILE_BYTES ? 'the files of one message' : 'a file';
  const message = `${JSON.stringify(name.slice(0, 200) || 'An image')} is too large: the limit for ${what} is ${sizeText(limit)}.`;
  return new LongloopError('too_large', `${message} ${wayOut}`.replaceAll('.0 MB', ' MB'));
}

/** Passes bytes on, and rejects as soon as they are more than `room`. */
async function* within(room: number, bytes: Bytes, refusal: () => Error): AsyncGenerator<Uint8Array> {
  for await (const piece of piecesOf(bytes)) {
    if (!ArrayBuffer.isView(piece))
      throw new LongloopError('invalid_input', "A file's stream must give bytes, not text.");
    if ((room -= piece.length) < 0) throw refusal();
    yield piece;
  }
}

const begun = new WeakSet<Bytes>();

/** A stream that has ended gives no bytes and no error, so a second try with it would store an empty file. */
async function* piecesOnce({ name, bytes }: FilePart): AsyncGenerator<Uint8Array> {
  if (begun.has(bytes)) {
    const what = `The stream of ${JSON.stringify(name.slice(0, 200))} has been read already.`;
    throw new LongloopError('invalid_input', `${what} To send the file again, open a new one.`);
  }
  if (!ArrayBuffer.isView(bytes)) begun.add(bytes);
  yield* piecesOf(bytes);
}

function typeOf({ name, mimeType }: FilePart): string {
  return mimeType || (mime.getType(name) ?? 'application/octet-stream');
}

/** Reads a file into the part that segments can hold. `room` is what the message has left for files. */
export async function inlined(part: FilePart, room: number): Promise<Content> {
  const bytes = await buffer(within(room, piecesOnce(part), () => tooLarge(part.name, SEGMENT_FILE_BYTES)));
  return { type: 'inlineFile', fileName: part.name, mimeType: typeOf(part), data: bytes.toString('base64') };
}

/** A part as the log keeps it, and as it counts in its message's signature, which must not depend on where it is kept. */
export interface Kept {
  readonly part: Content;
  readonly signed: Content;
}

/** Writes a part's bytes to the store, if it has any of its own. */
export async function keep(given: Part, objects: SessionObjects): Promise<Kept> {
  const write = async (head: Omit<AttachmentPart, 'size'>, bytes: Bytes): Promise<AttachmentPart> => {
    const { size, ...ref } = await objects.write(within(FILE_BYTES, bytes, () => tooLarge(head.name, FILE_BYTES)));
    return { ...head, size, file: { store: objects.store, ...ref } };
  };
  if (given.type === 'file') {
    const hash = createHash('sha256');
    const hashed = async function* (): AsyncGenerator<Uint8Array> {
      for await (const piece of piecesOnce(given)) {
        hash.update(piece);
        yield piece;
      }
    };
    const part = await write({ type: 'attachment', name: given.name, mimeType: typeOf(given) }, hashed());
    return { part, signed: inlinePart(part, hash.digest('hex')) };
  }
  const part = asAttachment(given);
  if (part.type !== 'attachment' || part.data === undefined) return { part, signed: given };
  const { data, ...head } = part;
  return { part: await write(head, Buffer.from(data, 'base64')), signed: given };
}

export function hasBytes(part: Part): boolean {
  const found = part.type === 'file' ? undefined : asAttachment(part);
  return !found || (found.type === 'attachment' && found.data !== undefined);
}

/** The store that some parts use, for the `Stored` value that holds them. */
export function storeIn(parts: readonly Content[]): { store?: string } {
  const [store] = parts.flatMap((part) => (part.type === 'attachment' && part.file ? part.file.store : []));
  return store === undefined ? {} : { store };
}

export function refOf({ file, size }: AttachmentPart): (ObjectRef & { readonly store: string }) | undefined {
  return file && { ...file, size };
}

/** Reads an attachment that has its bytes or names an object. */
export async function* bytesOf(part: AttachmentPart, files: SessionFiles): AsyncGenerator<Buffer> {
  const ref = refOf(part);
  if (ref) yield* files.in(ref.store).stream(ref);
  else yield Buffer.from(part.data ?? '', 'base64');
}

export async function dataOf(part: AttachmentPart, files: SessionFiles): Promise<string> {
  const ref = refOf(part);
  return ref ? (await files.in(ref.store).read(ref)).toString('base64') : (part.data ?? '');
}

/** Gives a part as it was sent, with its bytes. A note stands for one that is lost, or that only points to another. */
export async function asSent(part: Content, files: SessionFiles): Promise<Content> {
  if (part.type !== 'attachment') return part;
  if (part.again) return { type: 'text', text: `[${labelOf(part)}. Its bytes are not kept here.]` };
  try {
    return inlinePart(part, await dataOf(part, files));
  } catch (error) {
    if (!(error instanceof LostObjectError)) throw error;
    return { type: 'text', text: `[${labelOf(part)}. It is lost: ${error.message}]` };
  }
}
