import { randomUUID } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { LongloopError } from '../session/errors.js';

/** Bytes, whole or in pieces. A Node stream and a web stream are both async iterables. */
export type Bytes = Uint8Array | AsyncIterable<Uint8Array>;

/** From `start` up to `end`, or as much of that as there is. `last` asks for that many bytes at the end instead. */
export type ByteRange = { readonly start: number; readonly end: number } | { readonly last: number };

/**
 * A place for bytes that all workers and clients share. Whatever a call has done when it resolves is durable, and every
 * later call sees it. A call that cannot tell the answer rejects: it never says "absent" or "empty".
 *
 * A key is names joined by `/`, each of lower-case letters, digits, `.`, `_` and `-`, and not starting with `.`.
 * A folder is the start of some keys, up to and with a `/`. No key is also used as a folder.
 */
export interface FileStore {
  /** The same for everyone who reaches these files, by whatever path, and different for any other store. */
  id(): Promise<string>;
  /** Writes all of the bytes or none. A reader sees the old value or the new one. */
  put(key: string, bytes: Bytes): Promise<void>;
  /** As `put`, unless the key is taken. Of any number of callers at once, exactly one gets true. */
  putIfAbsent(key: string, bytes: Bytes): Promise<boolean>;
  /** Resolves to undefined if there is no such key. The caller reads the bytes to their end, or leaves its loop. */
  get(key: string, range?: ByteRange): Promise<AsyncIterable<Uint8Array> | undefined>;
  /** Gives the keys in a folder, at any depth and in no order. */
  list(folder: string): AsyncIterable<string>;
  /** Deletes a key, or a folder with all that is in it, unfinished writes included. It need not exist. */
  delete(keyOrFolder: string): Promise<void>;
}

const NAME = '[a-z0-9_-][a-z0-9._-]{0,199}';
const KEY = new RegExp(`^${NAME}(/${NAME})*$`);
const LONGEST_KEY = 700;
const ID_KEY = 'longloop-store-id';

export function isKey(text: string): boolean {
  return text.length <= LONGEST_KEY && KEY.test(text);
}

export function checkedKey(key: string): string {
  if (isKey(key)) return key;
  throw new LongloopError(
    'invalid_input',
    `${JSON.stringify(key)} is not a key of a file store. Join names of a-z, 0-9, ".", "_" and "-" with "/".`,
  );
}

export function checkedFolder(folder: string): string {
  if (folder.endsWith('/')) return `${checkedKey(folder.slice(0, -1))}/`;
  throw new LongloopError(
    'invalid_input',
    `${JSON.stringify(folder)} is not a folder of a file store: end it with "/".`,
  );
}

export async function* piecesOf(bytes: Bytes): AsyncGenerator<Uint8Array> {
  if (ArrayBuffer.isView(bytes)) yield bytes;
  else yield* bytes;
}

/** Regroups bytes into pieces of exactly `size`, but for the last. No piece is empty. */
export async function* inPiecesOf(size: number, bytes: Bytes): AsyncGenerator<Buffer> {
  let held: Uint8Array[] = [];
  let room = size;
  for await (let piece of piecesOf(bytes)) {
    while (piece.length >= room) {
      yield Buffer.concat([...held, piece.subarray(0, room)]);
      piece = piece.subarray(room);
      held = [];
      room = size;
    }
    // It is copied, since the source may use its buffer again.
    if (piece.length > 0) held.push(Buffer.from(piece));
    room -= piece.length;
  }
  if (held.length > 0) yield Buffer.concat(held);
}

export async function getWhole(store: FileStore, key: string, range?: ByteRange): Promise<Buffer | undefined> {
  const found = await store.get(key, range);
  return found && buffer(found);
}

export async function existingId(store: FileStore): Promise<string | undefined> {
  return (await getWhole(store, ID_KEY))?.toString().trim();
}

/**
 * Gives the id that is kept in the store itself, and makes one for a new store. It is read afresh each time, so that a
 * volume which is no longer mounted shows as another store.
 */
export async function keptId(store: FileStore): Promise<string> {
  for (;;) {
    const kept = await existingId(store);
    if (kept !== undefined) return kept;
    await store.putIfAbsent(ID_KEY, Buffer.from(`${randomUUID()}\n`));
  }
}
