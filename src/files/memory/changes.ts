import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import type { MemoryEntry } from '../../messages/memory.js';
import { jsonBytes } from '../../messages/text.js';
import { LongloopError, refuseOver } from '../../session/errors.js';
import type { MemoryRecord } from './records.js';
import { AT_ONCE, type Scope } from './scope.js';

const VALUE_BYTES = 64 * 1024;
const SCOPE = { keys: 20_000, bytes: 32 * 1024 * 1024 };

/** What is to become of a key. */
export type Decision =
  | { readonly kind: 'same' | 'delete' }
  /** `purge` also removes the key's earlier values. */
  | { readonly kind: 'set'; readonly entry: MemoryEntry; readonly scope?: string; readonly purge?: true };

export interface Change {
  readonly slot: string;
  /** The same for each attempt at this change. Without it, a decision that changes nothing leaves no record. */
  readonly write?: string;
  readonly decide: (current: MemoryEntry | undefined) => Decision | Promise<Decision>;
  readonly signal?: AbortSignal;
}

function refuseIfFull({ size }: Scope, bytes: number, replaced: number | undefined): void {
  const wayOut = 'Delete some of its keys, or use narrower scopes.';
  if (replaced === undefined && size.keys >= SCOPE.keys)
    throw new LongloopError('too_large', `The scope has ${SCOPE.keys} keys, which is the limit. ${wayOut}`);
  refuseOver(SCOPE.bytes, size.bytes - (replaced ?? 0) + bytes, 'With this value, the scope', wayOut);
}

function recordFor(
  scope: Scope,
  change: Change,
  decision: Decision,
  held?: { at: number; bytes: number },
): MemoryRecord {
  const common = { v: 1, time: Date.now(), slot: change.slot, write: change.write, previous: held?.at } as const;
  if (decision.kind === 'delete' && held) return { ...common, kind: 'delete', purge: true };
  if (decision.kind !== 'set') return { ...common, kind: 'same' };
  const { key, value } = decision.entry;
  const bytes = jsonBytes(key) + jsonBytes(value);
  // An erasure must not fail because its mark is longer than the text.
  if (!decision.purge) {
    refuseOver(VALUE_BYTES, jsonBytes(value), 'The value', 'Split it among several keys.');
    refuseIfFull(scope, bytes, held?.bytes);
  }
  return { ...common, ...decision, bytes };
}

/** Applies a change to the key's current value, once, and gives its record. */
export async function apply(scope: Scope, given: Change): Promise<MemoryRecord> {
  // A store's client may repeat a put whose answer was lost, and then report that another writer came first.
  const change = { ...given, write: given.write ?? randomUUID() };
  let decided: { readonly on?: number; decision: Decision | Promise<Decision> } | undefined;
  // A decision that takes time is awaited between turns, so that it holds up no one else.
  const tryTurn = async (): Promise<MemoryRecord | undefined> => {
    for (;;) {
      const held = await scope.current(change.slot);
      const madeAt = scope.recordOf(change.write);
      if (madeAt !== undefined) return scope.records.get(madeAt);
      if (!decided || decided.on !== held?.at)
        decided = { on: held?.at, decision: change.decide(structuredClone(held?.entry)) };
      if ('then' in decided.decision) {
        decided.decision.catch(() => undefined);
        return undefined;
      }
      const record = recordFor(scope, change, decided.decision, held);
      change.signal?.throwIfAborted();
      if ((record.kind === 'same' && given.write === undefined) || (await scope.append(record))) return record;
    }
  };
  for (;;) {
    const record = await scope.turn(tryTurn);
    if (record) return record;
    if (decided) decided.decision = await decided.decision;
  }
}

/** Takes out the entries that a deletion or an erasure has left behind, also for one that was cut short. */
export async function finishPurges(scope: Scope): Promise<void> {
  const { records } = scope;
  for (const at of await scope.turn(() => scope.unpurged)) {
    const { slot, previous } = await records.get(at);
    const earlier: [number, MemoryRecord][] = [];
    const blankAll = (): Promise<unknown> => pMap(earlier.splice(0), (one) => records.blank(...one), AT_ONCE);
    for (let next = previous; next !== undefined;) {
      const record = await records.get(next);
      if (record.entry && earlier.push([next, record]) === AT_ONCE.concurrency) await blankAll();
      next = record.previous;
    }
    await blankAll();
    await scope.turn(async () => {
      const purged = { v: 1, time: Date.now(), kind: 'purged', slot, previous: at } as const;
      while (scope.unpurged.includes(at)) await scope.append(purged);
    });
  }
}
