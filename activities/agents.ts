import { LRUCache } from 'lru-cache';

/** An agent takes hundreds of megabytes, so past this many the one that has waited longest is stopped early. */
const MOST_WAITING = 16;

interface Stay {
  /** It never rejects. */
  end(): Promise<void>;
}

/** The agents that wait, suspended, for their session's next step. Any of them may be stopped at any time. */
export class WaitingAgents {
  readonly #ending = new Set<Promise<void>>();
  readonly #waiting = new LRUCache<string, Stay>({
    max: MOST_WAITING,
    ttl: 1,
    ttlAutopurge: true,
    dispose: (stay, _, reason) => {
      if (reason !== 'delete') this.#end(stay);
    },
  });
  #isClosed = false;

  /** The caller must end it, or give it back. */
  take(nonce: string): Stay | undefined {
    const stay = this.#waiting.get(nonce);
    this.#waiting.delete(nonce);
    return stay;
  }

  keep(nonce: string, stay: Stay, ms: number): void {
    if (this.#isClosed) this.#end(stay);
    else this.#waiting.set(nonce, stay, { ttl: ms });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#waiting.purgeStale();
    for (const stay of this.#waiting.values()) this.#end(stay);
    this.#waiting.clear();
    await Promise.all(this.#ending);
  }

  #end(stay: Stay): void {
    const ending = stay.end().finally(() => this.#ending.delete(ending));
    this.#ending.add(ending);
  }
}
