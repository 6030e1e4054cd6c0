import type { Client } from '@temporalio/client';
import pTimeout from 'p-timeout';

/** Work whose result several callers await. It is aborted once all of them have stopped waiting. */
export class SharedWork<T> {
  readonly #abort = new AbortController();
  readonly #result: Promise<T>;
  #callers = 0;
  #isSettled = false;

  constructor(work: (signal: AbortSignal) => Promise<T>) {
    this.#result = work(this.#abort.signal).finally(() => (this.#isSettled = true));
    this.#result.catch(() => undefined);
  }

  /** False once the work has ended or has been aborted. A caller must then begin anew. */
  get isRunning(): boolean {
    return !this.#isSettled && !this.#abort.signal.aborted;
  }

  /** Awaits the result. `signal` ends the waiting of this caller only. */
  async join(signal?: AbortSignal): Promise<T> {
    this.#callers += 1;
    try {
      signal?.throwIfAborted();
      return await (signal ? pTimeout(this.#result, { milliseconds: Infinity, signal }) : this.#result);
    } finally {
      this.#callers -= 1;
      if (this.#callers === 0 && !this.#isSettled) this.#abort.abort();
    }
  }
}

/**
 * Objects that the callers in this process share, by key. Each is kept while anyone holds it. Two Temporal clients
 * share nothing, since they may differ in server, credentials and codec.
 */
export class Registry<T> {
  readonly #byClient = new WeakMap<Client, Map<string, { readonly value: T; holders: number }>>();

  find(client: Client, key: string): T | undefined {
    return this.#byClient.get(client)?.get(key)?.value;
  }

  /** Gives the object for `key`, and makes it if nobody holds one. Calling `release` again does nothing. */
  hold(client: Client, key: string, make: () => T): { readonly value: T; readonly release: () => void } {
    const held = this.#byClient.get(client) ?? new Map<string, { readonly value: T; holders: number }>();
    this.#byClient.set(client, held);
    const item = held.get(key) ?? { value: make(), holders: 0 };
    held.set(key, item);
    item.holders += 1;
    let isReleased = false;
    const release = (): void => {
      if (!isReleased && --item.holders === 0) held.delete(key);
      isReleased = true;
    };
    return { value: item.value, release };
  }

  /** Runs `use` while the object for `key` is held. */
  async using<R>(client: Client, key: string, make: () => T, use: (value: T) => Promise<R>): Promise<R> {
    const { value, release } = this.hold(client, key, make);
    try {
      return await use(value);
    } finally {
      release();
    }
  }
}
