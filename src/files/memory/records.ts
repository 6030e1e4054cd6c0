// How a scope of memory lies in a file store: memory/scopes/<scope>/<n> is its nth record. Stored scopes depend on all of this.
//
// A writer claims the next number with `putIfAbsent`, so all writes of a scope have one order. No record is ever removed,
// since a writer that had been frozen could then claim its number again. A deletion writes it again without its entry.

import { createHash } from 'node:crypto';
import type { MemoryEntry } from '../../messages/memory.js';
import { LongloopError, upgradeNeeded } from '../../session/errors.js';
import { fromFrame, toFrame, type Coding } from '../frames.js';
import { getWhole, type FileStore } from '../store.js';

export interface MemoryRecord {
  readonly v: 1;
  readonly time: number;
  /** `set` and `delete` change a key, `same` notes that a call changed nothing, and `purged` ends a purge. */
  readonly kind: 'set' | 'delete' | 'same' | 'purged';
  /** A digest of the key. */
  readonly slot: string;
  /** Names the write, so that it is made only once. */
  readonly write?: string;
  /** The record that held the key's value until now. For `purged`, the record that asked for the purge. */
  readonly previous?: number;
  /** The key's earlier entries must go. */
  readonly purge?: true;
  /** Of a `set`. The entry and the scope's name are what a purge takes out. */
  readonly bytes?: number;
  readonly entry?: MemoryEntry;
  readonly scope?: string;
}

/** What the first `length` records come to. It holds no key and no value, so a deletion need not touch it. */
export interface Checkpoint {
  readonly v: 1;
  readonly length: number;
  readonly slots: readonly (readonly [slot: string, at: number, bytes: number])[];
  readonly writes: readonly (readonly [write: string, at: number, time: number])[];
  readonly unpurged: readonly number[];
}

/** JSON tells apart any two lists of texts, lone surrogates included. */
export function digestOf(...parts: readonly (string | number)[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}

/** The folder that names the scopes in which a session and its delegates have written. */
export function writerFolder(namespace: string, session: string): string {
  return `memory/writers/${digestOf(namespace, session)}/`;
}

/** The files of one scope. They pass through the payload codecs. */
export class Records {
  readonly #store: FileStore;
  readonly #folder: string;
  readonly #coding: Coding;

  constructor(store: FileStore, scopeId: string, namespace: string, codecs: Coding['codecs']) {
    this.#store = store;
    this.#folder = `memory/scopes/${scopeId}/`;
    this.#coding = { codecs, context: { type: 'workflow', namespace, workflowId: `longloop-memory-${scopeId}` } };
  }

  find(at: number): Promise<MemoryRecord | undefined> {
    return this.#read(at);
  }

  /** For a record that is known to have been written. */
  async get(at: number): Promise<MemoryRecord> {
    const record = await this.find(at);
    if (!record) throw this.#lost(at, 'gone');
    return record;
  }

  async has(at: number): Promise<boolean> {
    return (await getWhole(this.#store, `${this.#folder}${at}`, { start: 0, end: 0 })) !== undefined;
  }

  /** Gives false if another writer has taken the number. */
  async claim(at: number, record: MemoryRecord): Promise<boolean> {
    return this.#store.putIfAbsent(`${this.#folder}${at}`, await this.#encode(record));
  }

  async blank(at: number, { entry, scope, ...rest }: MemoryRecord): Promise<void> {
    await this.#store.put(`${this.#folder}${at}`, await this.#encode(rest));
  }

  checkpoint(): Promise<Checkpoint | undefined> {
    return this.#read('checkpoint');
  }

  /** An older one may replace a newer, which only costs the next reader time. */
  async saveCheckpoint(checkpoint: Checkpoint): Promise<void> {
    await this.#store.put(`${this.#folder}checkpoint`, await this.#encode(checkpoint));
  }

  #encode(value: MemoryRecord | Checkpoint): Promise<Buffer> {
    return toFrame(Buffer.from(JSON.stringify(value)), this.#coding);
  }

  async #read<T>(name: number | 'checkpoint'): Promise<T | undefined> {
    const frame = await getWhole(this.#store, `${this.#folder}${name}`);
    if (!frame) return undefined;
    const json = await fromFrame(frame, this.#coding);
    if (!json && name === 'checkpoint') return undefined;
    if (!json) throw this.#lost(name, 'damaged');
    const value = JSON.parse(json.toString()) as { v: unknown };
    if (value.v !== 1) throw upgradeNeeded('A record of the memory', value.v);
    return value as T;
  }

  #lost(name: number | string, what: string): LongloopError {
    const message = `A record of the memory is ${what}. Restore ${this.#folder}${name} in the file store.`;
    return new LongloopError('log_lost', message);
  }
}
