import { LRUCache } from 'lru-cache';
import { jsonBytes } from '../src/messages/text.js';
import type { CheckedContent } from './check-content.js';

const CACHE_BYTES = 16 * 1024 * 1024;
/** What a cached verdict costs besides its JSON. */
const OVERHEAD_BYTES = 512;

/** What checks have let through, of the messages and imported results that no turn has followed yet. */
export type Admitted = LRUCache<string, CheckedContent>;

export function admittedCache(): Admitted {
  return new LRUCache({ maxSize: CACHE_BYTES, sizeCalculation: (checked) => jsonBytes(checked) + OVERHEAD_BYTES });
}
