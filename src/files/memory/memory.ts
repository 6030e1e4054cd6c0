import { z } from 'zod';
import { canonicalJson } from '../../messages/digest.js';
import type { Memory, MemoryEntry, MemoryWriter } from '../../messages/memory.js';
import { errorText, wellFormedJson } from '../../messages/text.js';
import { toJson } from '../../messages/to-json.js';
import type { Json } from '../../messages/values.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { apply, finishPurges, type Change, type Decision } from './changes.js';
import { digestOf, type MemoryRecord } from './records.js';
import type { Scope } from './scope.js';
import type { Shelf } from './shelf.js';

const HITS = 10;

export const scopeName = z.string({ error: 'expected a string' }).min(1, 'must not be empty').max(1_000);
export const memoryKey = z
  .string()
  .min(1)
  .max(500)
  .refine((key) => key.isWellFormed(), 'must hold no lone surrogate');
const searchInput = z.object({ query: z.string().max(1_000), most: z.int().positive() });

/** Who uses a memory, and how they reach it. */
export interface MemoryUser {
  readonly open: () => Promise<{ readonly shelf: Shelf; readonly name: string }>;
  readonly writer: MemoryWriter;
  /** The same for each attempt at one call. An operator has none. */
  readonly idempotencyKey?: string;
  readonly signal?: AbortSignal;
  /** Runs each request, and may run it again after a failure of the store. */
  readonly attempt?: <T>(request: () => Promise<T>) => Promise<T>;
}

function storable(value: unknown): Json {
  try {
    return wellFormedJson(toJson(value));
  } catch (error) {
    throw new LongloopError('invalid_input', `The value cannot be kept in memory. ${errorText(error)}`);
  }
}

/** The value with which a write ended. */
async function valueAfter({ records }: Scope, record: MemoryRecord): Promise<Json | undefined> {
  const { kind, previous } = record;
  if (kind === 'same' && previous === undefined) return undefined;
  const { entry } = kind === 'same' ? await records.get(previous ?? 0) : record;
  if (entry) return structuredClone(entry.value);
  throw new LongloopError('conflict', 'The update was applied, and its value has since been deleted or erased.');
}

/** One user's handle on one scope. */
export function memoryOf({
  open,
  writer,
  idempotencyKey,
  signal,
  attempt = (request) => request(),
}: MemoryUser): Memory {
  const writeCounts = new Map<string, number>();
  const inScope = <T>(work: (scope: Scope, shelf: Shelf, name: string) => Promise<T>): Promise<T> =>
    attempt(async () => {
      const { shelf, name } = await open();
      return shelf.use(shelf.idOf(name), (scope) => work(scope, shelf, name));
    });
  const read = <T>(work: (scope: Scope) => Promise<T>): Promise<T> =>
    inScope(async (scope) => structuredClone(await scope.turn(() => work(scope))));
  const slotOf = (name: string, key: string): string => digestOf(name, parseInput('key', memoryKey, key));

  /** A call's writes are counted for each key, so that those of different keys may come in any order. */
  const nextWrite = (kind: string, key: string): Change['write'] => {
    if (idempotencyKey === undefined) return undefined;
    const count = (writeCounts.get(`${kind} ${key}`) ?? 0) + 1;
    writeCounts.set(`${kind} ${key}`, count);
    return digestOf(idempotencyKey, kind, key, count);
  };

  return {
    get: (key) =>
      inScope(async (scope, _, name) => {
        const held = await scope.turn(() => scope.current(slotOf(name, key)));
        return structuredClone(held?.entry.value);
      }),

    list: () => read(async (scope) => [...(await scope.entries()).values()].sort((a, b) => (a.key < b.key ? -1 : 1))),

    async search(query, most = HITS) {
      parseInput('search', searchInput, { query, most });
      return read((scope) => scope.search(query, most));
    },

    async update<Value>(key: string, change: (current: Value | undefined, entry?: MemoryEntry) => unknown) {
      if (typeof change !== 'function')
        throw new LongloopError('invalid_input', 'update takes a function, as in update(key, () => value).');
      const write = nextWrite('update', parseInput('key', memoryKey, key));
      return inScope(async (scope, shelf, name) => {
        const decide = (current: MemoryEntry | undefined): Decision | Promise<Decision> => {
          // `change` may alter the value in place.
          const before = current && canonicalJson(current.value);
          const decision = (next: unknown): Decision => {
            const value = next === undefined ? undefined : storable(next);
            if (value === undefined || canonicalJson(value) === before) return { kind: 'same' };
            return { kind: 'set', scope: name, entry: { key, value, writtenBy: writer, time: Date.now() } };
          };
          const next = change(current?.value as Value | undefined, current);
          const isPending = typeof (next as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
          return isPending ? Promise.resolve(next).then(decision) : decision(next);
        };
        if (writer.session !== undefined) await shelf.noteWriter(writer.session, shelf.idOf(name), scope);
        return (await valueAfter(
          scope,
          await apply(scope, { slot: slotOf(name, key), write, decide, signal }),
        )) as Value;
      });
    },

    async delete(key, check) {
      const write = nextWrite('delete', parseInput('key', memoryKey, key));
      const decide = (current: MemoryEntry | undefined): Decision => {
        if (current) check?.(current);
        return { kind: 'delete' };
      };
      return inScope(async (scope, _, name) => {
        const { kind } = await apply(scope, { slot: slotOf(name, key), write, decide, signal });
        await finishPurges(scope);
        return kind === 'delete';
      });
    },
  };
}
