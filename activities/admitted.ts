import { LRUCache } from 'lru-cache';
import type { Checked } from '../src/definition/policy/run-checks.js';
import { jsonBytes } from '../src/messages/text.js';

const CACHE_BYTES = 16 * 1024 * 1024;
/** What a cached verdict costs besides its JSON. */
const OVERHEAD_BYTES = 512;

/** What checks have let through, of the messages and imported results that no turn has followed yet. */
export type Admitted = LRUCache<string, Checked<{ readonly text: string }>>;

export function admittedCache(): Admitted {
  return new LRUCache({ maxSize: CACHE_BYTES, sizeCalculation: (checked) => jsonBytes(checked) + OVERHEAD_BYTES });
}
