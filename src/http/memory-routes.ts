import { z } from 'zod';
import { memoryKey, scopeName } from '../files/memory/memory.js';
import type { MemoryEntry } from '../messages/memory.js';
import { jsonBytes } from '../messages/text.js';
import type { Allowed } from './console-routes.js';
import { wholeNumber, type Route, type Visit } from './visit.js';

// A scope and a key may have any characters, so neither is part of a path.

const PAGE_ENTRIES = 1_000;
const PAGE_BYTES = 4 * 1024 * 1024;

export interface MemoryPage {
  /** Sorted by key, or for a search the best match first. */
  readonly entries: readonly MemoryEntry[];
  /** The key to pass as `after`, if there are more. A search has one page. */
  readonly next?: string;
}

const scopeQuery = z.strictObject({ scope: scopeName });
const listQuery = scopeQuery.extend({
  search: z.string().optional(),
  after: z.string().default(''),
  limit: wholeNumber.pipe(z.int().min(1).max(PAGE_ENTRIES)).default(100),
});
const keyBody = z.strictObject({ key: memoryKey });

async function page(visit: Visit): Promise<MemoryPage> {
  const { scope, search, after, limit } = visit.query(listQuery);
  const memory = await visit.admitToMemory('readMemory', scope);
  const found = search ? await memory.search(search, limit) : (await memory.list()).filter(({ key }) => key > after);
  let bytes = 0;
  const entries = found.slice(0, limit).filter((entry) => (bytes += jsonBytes(entry)) <= PAGE_BYTES);
  return { entries, next: !search && entries.length < found.length ? entries.at(-1)?.key : undefined };
}

export const MEMORY_ROUTES: readonly Route[] = [
  { method: 'GET', path: '/memory', serve: page },
  {
    method: 'POST',
    path: '/memory/set',
    async serve(visit) {
      const memory = await visit.admitToMemory('writeMemory', visit.query(scopeQuery).scope);
      const { key, value } = await visit.body(keyBody.extend({ value: z.unknown().nonoptional() }));
      await memory.update<unknown>(key, () => value);
    },
  },
  {
    method: 'POST',
    path: '/memory/delete',
    async serve(visit) {
      const memory = await visit.admitToMemory('writeMemory', visit.query(scopeQuery).scope);
      return { deleted: await memory.delete((await visit.body(keyBody)).key) };
    },
  },
];

/** Tells the console whether to offer a deletion. As with a session's controls, it does if `authorize` throws. */
export const MEMORY_CONTROLS_ROUTE: Route = {
  method: 'POST',
  path: '/console/memory/allowed',
  async serve(visit): Promise<Allowed> {
    const { scope } = visit.query(scopeQuery);
    await visit.admitToMemory('readMemory', scope);
    const grant = await visit.wouldPermit({ action: 'writeMemory', scope }).catch(() => ({ scope }));
    return { actions: grant?.scope === scope ? ['writeMemory'] : [] };
  },
};
