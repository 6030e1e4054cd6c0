import pMap from 'p-map';
import type { MemoryEntry } from '../../messages/memory.js';
import type { Json } from '../../messages/values.js';
import type { Eraser } from '../../session/log/erasure.js';
import { apply, finishPurges, type Decision } from './changes.js';
import { digestOf } from './records.js';
import { AT_ONCE, type Scope } from './scope.js';
import type { Shelf } from './shelf.js';

/** A key that holds the text, or once did, because someone else wrote it there. */
export interface OthersMemory {
  readonly kind: 'memory';
  readonly scope: string;
  readonly key: string;
}

interface Holder {
  readonly slot: string;
  readonly scope: string;
  readonly entry: MemoryEntry;
}

/** Reads every record, since a value that was replaced is still stored. */
async function holdersIn(scope: Scope, eraser: Eraser): Promise<Holder[]> {
  const all = Array.from({ length: await scope.turn(() => scope.length) }, (_, at) => at);
  const holding = async (at: number): Promise<Holder[]> => {
    const { slot, entry, scope: name = '' } = await scope.records.get(at);
    return entry && eraser.isIn(JSON.stringify([entry.key, entry.value])) ? [{ slot, scope: name, entry }] : [];
  };
  return (await pMap(all, holding, AT_ONCE)).flat();
}

/** The key keeps the rest of its value, since it may be a claim that others rely on. */
async function mend(scope: Scope, { slot, scope: name, entry: { key } }: Holder, eraser: Eraser): Promise<void> {
  const mended = (entry: MemoryEntry): Decision => ({
    kind: 'set',
    scope: name,
    purge: true,
    entry: { ...entry, key: eraser.fromText(entry.key), value: eraser.fromData(entry.value) as Json },
  });
  if (!eraser.isIn(key)) {
    await apply(scope, { slot, decide: (current) => (current ? mended(current) : { kind: 'same' }) });
    return;
  }
  const moved = (await scope.turn(() => scope.current(slot)))?.entry;
  const decision = moved && mended(moved);
  if (decision?.kind === 'set') {
    const decide = (taken: MemoryEntry | undefined): Decision => (taken ? { kind: 'same' } : decision);
    await apply(scope, { slot: digestOf(name, decision.entry.key), decide });
  }
  await apply(scope, { slot, decide: () => ({ kind: 'delete' }) });
}

/**
 * Erases a text from each key in which a session wrote it, whoever has written that key since. It gives the other keys of
 * those scopes that hold the text.
 */
export async function eraseFromMemory(shelf: Shelf, session: string, eraser: Eraser): Promise<OthersMemory[]> {
  const left: OthersMemory[] = [];
  for (const scopeId of await shelf.scopesWrittenBy(session)) {
    await shelf.use(scopeId, async (scope) => {
      await finishPurges(scope);
      const holders = await holdersIn(scope, eraser);
      const own = new Set(holders.flatMap(({ slot, entry }) => (entry.writtenBy.session === session ? slot : [])));
      for (const holder of new Map(holders.map((one) => [one.slot, one])).values()) {
        if (own.has(holder.slot)) await mend(scope, holder, eraser);
        else left.push({ kind: 'memory', scope: holder.scope, key: holder.entry.key });
      }
      await finishPurges(scope);
    });
  }
  return left;
}
