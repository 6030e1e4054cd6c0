import { LRUCache } from 'lru-cache';
import { jsonBytes } from '../src/messages/text.js';
import type { JsonObject } from '../src/messages/values.js';
import type { Guard, ValuesSink } from '../src/session/protocol/activity-inputs.js';
import type { Values } from '../src/session/state/values.js';

const CACHE_BYTES = 16 * 1024 * 1024;

/** The latest state of each session's loop that this worker has seen. The workflow feeds it, so that states travel by reference. */
export class ValuesCache {
  readonly #latest = new LRUCache<string, Values>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (values) => jsonBytes(values),
  });

  readonly sink: ValuesSink = { values: (nonce, values) => void this.#latest.set(nonce, values) };

  /** Gives the state that an activity was scheduled with. `fromHistory` is asked if the cache has another. */
  async read({ nonce, valuesAt }: Guard, fromHistory: () => Promise<Values>): Promise<JsonObject> {
    if (valuesAt === undefined) return {};
    const cached = this.#latest.get(nonce);
    const found = cached?.valuesAt === valuesAt ? cached : await fromHistory();
    this.#latest.set(nonce, found);
    return found.values ?? {};
  }
}
