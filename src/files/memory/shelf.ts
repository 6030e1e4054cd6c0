import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { LongloopError } from '../../session/errors.js';
import { wrongStore } from '../errors.js';
import { guarded } from '../guarded.js';
import type { FileStore } from '../store.js';
import { findStore } from '../temporal.js';
import { digestOf, Records, writerFolder } from './records.js';
import { Scope } from './scope.js';

const CACHE_BYTES = 64 * 1024 * 1024;
/** What a scope and each of its keys take beside their values. */
const OVERHEAD_BYTES = { scope: 8_192, key: 512 };

type Cache = LRUCache<string, { readonly scope: Scope }>;

/** Each client has its own for each store, since its codecs and the store's credentials decide what it may read. */
const caches = new WeakMap<Client, WeakMap<FileStore, Cache>>();

function cacheOf(client: Client, store: FileStore): Cache {
  const byStore = caches.get(client) ?? new WeakMap<FileStore, Cache>();
  const cache = byStore.get(store) ?? new LRUCache({ maxSize: CACHE_BYTES });
  caches.set(client, byStore.set(store, cache));
  return cache;
}

export function noMemoryStore(): LongloopError {
  const wayOut = "Pass the workers' store as `files`, or to the CLI as --files.";
  return new LongloopError('no_store', `Memory is kept in a file store, and this process has none. ${wayOut}`);
}

/** The scopes of one namespace in one file store. */
export class Shelf {
  readonly storeId: string;
  readonly #client: Client;
  readonly #store: FileStore;
  readonly #cache: Cache;

  private constructor(client: Client, store: FileStore, storeId: string) {
    this.#client = client;
    this.#store = guarded(() => Promise.resolve(store));
    this.#cache = cacheOf(client, store);
    this.storeId = storeId;
  }

  /** Undefined if the process has no store. It rejects if `wanted` names another than the one that it has. */
  static async open(client: Client, given: FileStore | undefined, wanted?: string): Promise<Shelf | undefined> {
    const store = await findStore(client, given);
    const id = store && (await guarded(() => Promise.resolve(store)).id());
    if (wanted !== undefined && id !== wanted) throw wrongStore(wanted, id);
    return store && id !== undefined ? new Shelf(client, store, id) : undefined;
  }

  idOf(scopeName: string): string {
    return digestOf(this.#client.options.namespace, scopeName);
  }

  /** Lends what this process knows of a scope, which it keeps for the next use. */
  async use<T>(scopeId: string, work: (scope: Scope) => Promise<T>): Promise<T> {
    const { namespace, loadedDataConverter } = this.#client.options;
    const cache = this.#cache;
    const key = `${this.storeId}/${scopeId}`;
    const scope =
      cache.get(key)?.scope ??
      new Scope(new Records(this.#store, scopeId, namespace, loadedDataConverter.payloadCodecs));
    const keep = (): void => {
      const size = OVERHEAD_BYTES.scope + scope.size.keys * OVERHEAD_BYTES.key + scope.size.bytes;
      cache.set(key, { scope }, { size });
    };
    keep();
    return work(scope).finally(keep);
  }

  /** Comes before a session's first write to a scope, so that an erasure finds the scope. */
  async noteWriter(session: string, scopeId: string, { writers }: Scope): Promise<void> {
    if (writers.has(session)) return;
    await this.#store.put(writerFolder(this.#client.options.namespace, session) + scopeId, new Uint8Array());
    if (writers.size >= 100) writers.clear();
    writers.add(session);
  }

  async scopesWrittenBy(session: string): Promise<string[]> {
    const folder = writerFolder(this.#client.options.namespace, session);
    const ids: string[] = [];
    for await (const key of this.#store.list(folder)) ids.push(key.slice(folder.length));
    return ids;
  }
}
