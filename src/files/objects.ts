import { createHash, randomBytes } from 'node:crypto';
import type { PayloadCodec } from '@temporalio/common';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { upgradeNeeded } from '../session/errors.js';
import { LostObjectError, wrongStore } from './errors.js';
import { fromFrame, toFrame, type Coding } from './frames.js';
import { guarded } from './guarded.js';
import { incarnationFolder, newObjectName, OWNER_NOTE, type OwnerNote } from './layout.js';
import { getWhole, inPiecesOf, type Bytes, type FileStore } from './store.js';

/** How a log names an object. It is the same in a copy, so a fork keeps its entries as they are. */
export interface ObjectRef {
  readonly object: string;
  /** In bytes, before any codec. */
  readonly size: number;
  /** It is salted, so equal contents have different digests, and a guess cannot be tested against it. */
  readonly digest: string;
}

/** One incarnation of a session. */
export interface ObjectOwner {
  readonly session: string;
  readonly nonce: string;
  /** The id of the store that the session uses. */
  readonly store: string;
  readonly namespace: string;
  /** Without it, no sweep takes the session for gone. */
  readonly namespaceId?: () => Promise<string | undefined>;
  readonly codecs?: readonly PayloadCodec[];
}

/** An object is a frame for each chunk, a frame with this index as JSON, and that frame's length in four bytes. */
interface Index {
  readonly v: 1;
  readonly salt: string;
  /** Of each chunk before the codecs. */
  readonly hashes: readonly string[];
  /** Where each chunk's frame ends. */
  readonly ends: readonly number[];
}

const CHUNK_BYTES = 256 * 1024;
/** So much of an object's end is read for its index. A small object thus takes one request. */
const TAIL_BYTES = 64 * 1024;
const AT_ONCE = { concurrency: 4 };

function hashOf(bytes: Uint8Array | string): string {
  return createHash('sha256').update(bytes).digest('hex').slice(0, 32);
}

function digestOf({ salt, hashes }: Pick<Index, 'salt' | 'hashes'>): string {
  return hashOf(salt + hashes.join(''));
}

/**
 * The objects of one incarnation of a session. Each is written once, before the entry that names it, and is verified
 * whenever it is read. It passes through the payload codecs in chunks, so a part can be read without the rest.
 *
 * A method rejects with `StoreError` if the store fails or is not the session's, and a read with `LostObjectError` if
 * the object is gone or damaged.
 */
export class SessionObjects {
  /** The id of the store that they are in. */
  readonly store: string;
  readonly #store: FileStore;
  readonly #owner: ObjectOwner;
  readonly #coding: Coding;
  readonly #folder: string;
  readonly #indexes = new LRUCache<string, Index>({ maxSize: 50_000, sizeCalculation: ({ ends }) => ends.length + 10 });

  constructor(files: FileStore | undefined | (() => Promise<FileStore | undefined>), owner: ObjectOwner) {
    this.store = owner.store;
    this.#store = guarded(async () => {
      const found = typeof files === 'function' ? await files() : files;
      if (!found) throw wrongStore(owner.store);
      return found;
    });
    this.#owner = owner;
    const context = { type: 'workflow', namespace: owner.namespace, workflowId: owner.session } as const;
    this.#coding = { codecs: owner.codecs ?? [], context };
    this.#folder = incarnationFolder(owner.nonce);
  }

  /** Writes a new object. It holds one chunk in memory at a time. */
  async write(bytes: Bytes): Promise<ObjectRef> {
    return this.#put(newObjectName(), randomBytes(16).toString('hex'), bytes);
  }

  /** Reads an object, or its bytes from `start` up to `end`. */
  async read(ref: ObjectRef, start = 0, end = ref.size): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of this.stream(ref, start, end)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  /** As `read`, a chunk at a time. Each chunk is verified before it is given. */
  async *stream(ref: ObjectRef, start = 0, end = ref.size): AsyncGenerator<Buffer> {
    const { index, whole } = await this.#open(ref);
    const stop = Math.min(end, ref.size);
    if (start >= stop) return;
    let chunk = Math.floor(start / CHUNK_BYTES);
    const last = Math.floor((stop - 1) / CHUNK_BYTES);
    const startOf = (one: number): number => index.ends[one - 1] ?? 0;
    const range = { start: startOf(chunk), end: startOf(last + 1) };
    const stored = whole ? [whole.subarray(range.start, range.end)] : await this.#store.get(this.#key(ref), range);
    if (!stored) throw await this.#lost(ref, 'gone');

    let held: Uint8Array[] = [];
    let heldEnd = range.start;
    for await (const piece of stored) {
      held.push(piece);
      heldEnd += piece.length;
      for (; chunk <= last && heldEnd >= startOf(chunk + 1); chunk += 1) {
        const joined = Buffer.concat(held);
        const length = startOf(chunk + 1) - startOf(chunk);
        held = [joined.subarray(length)];
        const bytes = await fromFrame(joined.subarray(0, length), this.#coding);
        if (!bytes || hashOf(bytes) !== index.hashes[chunk]) throw await this.#lost(ref, 'damaged');
        yield bytes.subarray(Math.max(0, start - chunk * CHUNK_BYTES), stop - chunk * CHUNK_BYTES);
      }
    }
    if (chunk <= last) throw await this.#lost(ref, 'damaged');
  }

  /** Copies objects to another incarnation, where the same refs name them. One that is lost here is lost there too. */
  async copyTo(target: SessionObjects, refs: Iterable<ObjectRef>): Promise<void> {
    const copy = async (ref: ObjectRef): Promise<void> => {
      try {
        await target.#put(ref.object, (await this.#open(ref)).index.salt, this.stream(ref));
      } catch (error) {
        if (!(error instanceof LostObjectError)) throw error;
      }
    };
    await pMap(refs, copy, AT_ONCE);
  }

  /** Gives the `object` of each ref that has been written, whether or not the log names it. */
  async *names(): AsyncGenerator<string> {
    await this.checkStore();
    for await (const key of this.#store.list(this.#folder)) {
      if (key !== this.#folder + OWNER_NOTE) yield key.slice(this.#folder.length);
    }
  }

  async delete(refs: Iterable<Pick<ObjectRef, 'object'>>): Promise<void> {
    await this.checkStore();
    await pMap(refs, (ref) => this.#store.delete(this.#key(ref)), AT_ONCE);
  }

  async deleteAll(): Promise<void> {
    await this.checkStore();
    await this.#store.delete(this.#folder);
  }

  /** Rejects unless this process has the store that the session uses. */
  async checkStore(): Promise<void> {
    const found = await this.#store.id();
    if (found !== this.#owner.store) throw wrongStore(this.#owner.store, found);
  }

  #key({ object }: Pick<ObjectRef, 'object'>): string {
    return this.#folder + object;
  }

  /** An object is lost only if this is the right store. */
  async #lost(ref: ObjectRef, what: 'gone' | 'damaged'): Promise<LostObjectError> {
    await this.checkStore();
    return new LostObjectError(this.#key(ref), what);
  }

  /** Makes sure that the folder says whose it is. A note that is already there also shows that the store is the right one. */
  async #claimFolder(): Promise<void> {
    if (await getWhole(this.#store, this.#folder + OWNER_NOTE)) return;
    await this.checkStore();
    const { session, nonce, namespaceId } = this.#owner;
    const note: OwnerNote = { v: 1, session, nonce, namespaceId: await namespaceId?.(), time: Date.now() };
    await this.#store.put(this.#folder + OWNER_NOTE, Buffer.from(JSON.stringify(note)));
  }

  async #put(object: string, salt: string, bytes: Bytes): Promise<ObjectRef> {
    const coding = this.#coding;
    const hashes: string[] = [];
    let size = 0;
    async function* frames(): AsyncGenerator<Uint8Array> {
      const ends: number[] = [];
      for await (const chunk of inPiecesOf(CHUNK_BYTES, bytes)) {
        size += chunk.length;
        hashes.push(hashOf(chunk));
        const frame = await toFrame(chunk, coding);
        ends.push((ends.at(-1) ?? 0) + frame.length);
        yield frame;
      }
      const index = await toFrame(Buffer.from(JSON.stringify({ v: 1, salt, hashes, ends } satisfies Index)), coding);
      const length = Buffer.alloc(4);
      length.writeUInt32BE(index.length);
      yield Buffer.concat([index, length]);
    }
    await this.#claimFolder();
    await this.#store.put(this.#key({ object }), frames());
    return { object, size, digest: digestOf({ salt, hashes }) };
  }

  /** Gives an object's verified index, and `whole` if reading that took in all of the object. */
  async #open(ref: ObjectRef): Promise<{ index: Index; whole?: Buffer }> {
    const known = this.#indexes.get(ref.digest);
    if (known) return { index: known };
    const tailOf = async (last: number): Promise<Buffer> => {
      const found = await getWhole(this.#store, this.#key(ref), { last });
      if (!found) throw await this.#lost(ref, 'gone');
      return found;
    };
    const first = await tailOf(TAIL_BYTES);
    const length = first.length < 4 ? 0 : first.readUInt32BE(first.length - 4) + 4;
    // No index is larger than its object, so a damaged length cannot make us read much.
    const tail = length > TAIL_BYTES && length < ref.size ? await tailOf(length) : first;
    const json = await fromFrame(tail.subarray(-length, -4), this.#coding);
    const index = json && (JSON.parse(json.toString()) as Index | { v: 2 });
    if (index && index.v !== 1) throw upgradeNeeded('A file of the session', index.v);
    if (!index || digestOf(index) !== ref.digest) throw await this.#lost(ref, 'damaged');
    this.#indexes.set(ref.digest, index);
    return { index, whole: first.length < TAIL_BYTES ? first : undefined };
  }
}
