import { LRUCache } from 'lru-cache';
import pTimeout from 'p-timeout';
import type { BoundLoop } from '../src/definition/loop/loop.js';

const BIND_TIMEOUT = { milliseconds: 60_000, message: 'a tool factory did not finish within a minute.' };

interface Held {
  readonly bound: Promise<BoundLoop>;
  users: number;
  evicted: boolean;
}

/** The bound loops of the sessions that this worker served last. One is disposed of when it is evicted and unused. */
export class Bindings {
  readonly #held: LRUCache<string, Held>;
  readonly #disposing = new Set<Promise<void>>();
  readonly #onDisposeError: (error: unknown) => void;

  constructor(most: number, onDisposeError: (error: unknown) => void) {
    this.#onDisposeError = onDisposeError;
    this.#held = new LRUCache({
      max: most,
      dispose: (held) => {
        held.evicted = true;
        this.#disposeIfUnused(held);
      },
    });
  }

  /** Lends the binding under `key` until `work` settles. A binding that failed is made afresh the next time. */
  async use<T>(key: string, bind: () => Promise<BoundLoop>, work: (bound: BoundLoop) => Promise<T>): Promise<T> {
    const held = this.#held.get(key) ?? { bound: bind(), users: 0, evicted: false };
    held.users += 1;
    this.#held.set(key, held);
    try {
      const bound = await pTimeout(held.bound, BIND_TIMEOUT).catch((error: unknown) => {
        if (this.#held.peek(key) === held) this.#held.delete(key);
        throw error;
      });
      return await work(bound);
    } finally {
      held.users -= 1;
      this.#disposeIfUnused(held);
    }
  }

  async close(): Promise<void> {
    this.#held.clear();
    await pTimeout(Promise.all(this.#disposing), { ...BIND_TIMEOUT, message: false });
  }

  #disposeIfUnused(held: Held): void {
    if (!held.evicted || held.users > 0) return;
    const disposing = held.bound
      .then(
        (bound) => bound.dispose(),
        () => undefined,
      )
      .catch(this.#onDisposeError)
      .finally(() => this.#disposing.delete(disposing));
    this.#disposing.add(disposing);
  }
}
