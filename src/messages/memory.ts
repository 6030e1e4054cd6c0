import type { Json } from './values.js';

/** Who wrote a value: a call of a session, or else an operator. */
export interface MemoryWriter {
  /** The session that the application started. */
  readonly session?: string;
  /** The id of that session's delegate, if the call was a delegate's. */
  readonly delegate?: string;
  readonly tool?: string;
  /** The id that the model gave the call, and the offset of its turn in the log. */
  readonly call?: string;
  readonly turn?: number;
  /** The operator's name, if one was given. */
  readonly actor?: string;
}

export interface MemoryEntry {
  readonly key: string;
  readonly value: Json;
  readonly writtenBy: MemoryWriter;
  /** In milliseconds since the epoch. */
  readonly time: number;
}

/** The values of one scope, which outlive any session. A call sees all that was written before it began. */
export interface Memory {
  get(key: string): Promise<Json | undefined>;
  /** Gives all entries, sorted by key. */
  list(): Promise<MemoryEntry[]>;
  /** Gives the entries whose keys and values best match some words. Default: 10 at most. */
  search(query: string, most?: number): Promise<MemoryEntry[]>;
  /**
   * Replaces a value with what `change` makes of it, atomically, and resolves to the new value. If `change` returns
   * undefined, the value stays. It may run more than once. A call that is retried applies its update only once.
   */
  update<Value = Json>(
    key: string,
    change: (current: Value | undefined, entry?: MemoryEntry) => Value | Promise<Value>,
  ): Promise<Value>;
  /** Removes a key with all the values that it has had, and says whether it had one. `check` may throw to prevent that. */
  delete(key: string, check?: (entry: MemoryEntry) => void): Promise<boolean>;
}

/** A memory whose every method rejects, and says why. */
export function noMemory(why: string): Memory {
  const refuse = (): Promise<never> => Promise.reject(new Error(why));
  return { get: refuse, list: refuse, search: refuse, update: refuse, delete: refuse };
}
