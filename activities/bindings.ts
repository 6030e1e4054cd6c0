import { LRUCache } from 'lru-cache';
import pTimeout from 'p-timeout';
import type { BoundLoop } from '../src/definition/loop/loop.js';

/** How long a worker that is stopping waits for its factories to dispose of what they opened. */
const DISPOSE_MS = 60_000;
/** Nothing tells a worker that a session has ended, so it asks, at pauses that grow while the binding is unused. */
const LOOK_MS = { shortest: 1_000, longest: 30_000 };

interface Held<Bound> {
  readonly bound: Promise<Bound>;
  users: number;
  evicted: boolean;
  usedAt: number;
  timer?: NodeJS.Timeout;
}

export interface Binder<Bound> {
  readonly bind: () => Promise<Bound>;
  /** Says whether the session has ended. It is absent if the binding opens nothing. */
  readonly hasEnded?: () => Promise<boolean>;
}

/** The bound loops of the sessions that this worker served last. One is disposed of once it is unused, and is evicted or its session has ended. */
export class Bindings<Bound extends Pick<BoundLoop, 'dispose'> = BoundLoop> {
  readonly #held: LRUCache<string, Held<Bound>>;
  readonly #disposing = new Set<Promise<void>>();
  readonly #onDisposeError: (error: unknown) => void;

  constructor(most: number, onDisposeError: (error: unknown) => void) {
    this.#onDisposeError = onDisposeError;
    this.#held = new LRUCache({
      max: most,
      dispose: (held) => {
        held.evicted = true;
        clearTimeout(held.timer);
        this.#disposeIfUnused(held);
      },
    });
  }

  /** Lends the binding under `key` until `work` settles. A binding that failed is made afresh the next time. */
  async use<T>(key: string, { bind, hasEnded }: Binder<Bound>, work: (bound: Bound) => Promise<T>): Promise<T> {
    const held = this.#held.get(key) ?? { bound: bind(), users: 0, evicted: false, usedAt: 0 };
    held.users += 1;
    this.#held.set(key, held);
    try {
      const bound = await held.bound.catch((error: unknown) => {
        if (this.#held.peek(key) === held) this.#held.delete(key);
        throw error;
      });
      return await work(bound);
    } finally {
      held.users -= 1;
      held.usedAt = Date.now();
      if (hasEnded) this.#evictOnceEnded(key, held, hasEnded);
      this.#disposeIfUnused(held);
    }
  }

  has(key: string): boolean {
    return this.#held.has(key);
  }

  drop(key: string): void {
    this.#held.delete(key);
  }

  async close(): Promise<void> {
    this.#held.clear();
    await pTimeout(Promise.all(this.#disposing), { milliseconds: DISPOSE_MS, message: false });
  }

  #evictOnceEnded(key: string, held: Held<Bound>, hasEnded: () => Promise<boolean>): void {
    const look = async (): Promise<void> => {
      if (!(await hasEnded().catch(() => false))) this.#evictOnceEnded(key, held, hasEnded);
      else if (this.#held.peek(key) === held) this.#held.delete(key);
    };
    clearTimeout(held.timer);
    const pauseMs = Math.min(LOOK_MS.longest, Math.max(LOOK_MS.shortest, (Date.now() - held.usedAt) / 2));
    if (!held.evicted) held.timer = setTimeout(() => void look(), pauseMs).unref();
  }

  #disposeIfUnused(held: Held<Bound>): void {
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
