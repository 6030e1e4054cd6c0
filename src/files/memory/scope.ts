import type MiniSearch from 'minisearch';
import pMap from 'p-map';
import { searchIndex } from '../../context/search-index.js';
import type { MemoryEntry } from '../../messages/memory.js';
import type { Json } from '../../messages/values.js';
import type { Checkpoint, MemoryRecord, Records } from './records.js';

/** A write is known for a repeat until it is both this old and this many writes back. */
const REMEMBERED_WRITES = { ms: 7 * 86_400_000, count: 1_000 };
const CHECKPOINT_RECORDS = 64;
export const AT_ONCE = { concurrency: 32 };

interface Slot {
  /** The record that holds the key's value. */
  readonly at: number;
  readonly bytes: number;
  /** Absent until it has been read. */
  entry?: MemoryEntry;
}

interface Indexed {
  readonly id: number;
  readonly key: string;
  readonly text: string;
}

function textOf(value: Json): string {
  if (typeof value !== 'object' || value === null) return String(value);
  return (Array.isArray(value) ? value : Object.entries(value).flat()).map(textOf).join(' ');
}

function indexed(id: number, { key, value }: MemoryEntry): Indexed {
  return { id, key, text: textOf(value) };
}

/** What one process knows of a scope: a fold of its records. Its methods are for the work that `turn` runs. */
export class Scope {
  readonly records: Records;
  /** The sessions that are known to be listed as writers of this scope. */
  readonly writers = new Set<string>();
  #length = 0;
  #bytes = 0;
  #slots = new Map<string, Slot>();
  #writes = new Map<string, { readonly at: number; readonly time: number }>();
  #unpurged = new Set<number>();
  #checkpointed = 0;
  #search?: { readonly index: MiniSearch<Indexed>; readonly entries: Map<number, MemoryEntry> };
  #queue: Promise<unknown> = Promise.resolve();

  constructor(records: Records) {
    this.records = records;
  }

  get length(): number {
    return this.#length;
  }

  get size(): { readonly keys: number; readonly bytes: number } {
    return { keys: this.#slots.size, bytes: this.#bytes };
  }

  /** The records whose purges may not have been finished. */
  get unpurged(): number[] {
    return [...this.#unpurged];
  }

  /** Runs `work` alone in this process, once the fold has caught up with the store. */
  turn<T>(work: () => T | Promise<T>): Promise<T> {
    const done = this.#queue.then(() => this.#catchUp()).then(work);
    this.#queue = done.catch(() => undefined);
    return done;
  }

  /** The record in which this write was made, if it has been. */
  recordOf(write: string): number | undefined {
    return this.#writes.get(write)?.at;
  }

  async current(slot: string): Promise<Required<Slot> | undefined> {
    await this.#readEntries(() => [this.#slots.get(slot) ?? []].flat());
    return this.#slots.get(slot) as Required<Slot> | undefined;
  }

  async entries(): Promise<Map<number, MemoryEntry>> {
    await this.#readEntries(() => [...this.#slots.values()]);
    return new Map(Array.from(this.#slots.values(), ({ at, entry }) => [at, entry as MemoryEntry]));
  }

  /** The best matches first, and of equal ones the newest. */
  async search(query: string, most: number): Promise<MemoryEntry[]> {
    const now = await this.entries();
    const { index = searchIndex<Indexed>({ key: 2, text: 1 }), entries: before = new Map<number, MemoryEntry>() } =
      this.#search ?? {};
    for (const [at, entry] of before) if (!now.has(at)) index.remove(indexed(at, entry));
    await index.addAllAsync(
      [...now].flatMap(([at, entry]) => (before.has(at) ? [] : [indexed(at, entry)])),
      { chunkSize: 200 },
    );
    this.#search = { index, entries: now };
    const hits = index.search(query).sort((a, b) => b.score - a.score || Number(b.id) - Number(a.id));
    return hits.slice(0, most).flatMap(({ id }) => now.get(Number(id)) ?? []);
  }

  /** Gives false if another process wrote first. The fold then has what it wrote. */
  async append(record: MemoryRecord): Promise<boolean> {
    if (!(await this.records.claim(this.#length, record))) return this.#catchUp().then(() => false);
    this.#fold(record);
    const due = Math.max(CHECKPOINT_RECORDS, (this.#slots.size + this.#writes.size) / 32);
    // The write has been made, and a checkpoint only saves time.
    if (this.#length - this.#checkpointed >= due) await this.#saveCheckpoint().catch(() => undefined);
    return true;
  }

  /** An entry that is missing was purged by a later record, so the fold is behind. */
  async #readEntries(wanted: () => Slot[]): Promise<void> {
    for (;;) {
      const unread = wanted().filter(({ entry }) => !entry);
      await pMap(unread, async (slot) => (slot.entry = (await this.records.get(slot.at)).entry), AT_ONCE);
      if (unread.every(({ entry }) => entry)) return;
      const known = this.#length;
      await this.#catchUp();
      if (this.#length === known) await this.records.get(known);
    }
  }

  async #catchUp(): Promise<void> {
    // The store may have been set back to an earlier copy.
    if (this.#length === 0 || !(await this.records.has(this.#length - 1)))
      this.#restart(await this.records.checkpoint());
    for (let count = 1; ; count = Math.min(2 * count, AT_ONCE.concurrency)) {
      const next = Array.from({ length: count }, (_, index) => this.records.find(this.#length + index));
      for (const record of await Promise.all(next)) {
        if (!record) return;
        this.#fold(record);
      }
    }
  }

  #fold({ kind, slot, write, previous, purge, bytes = 0, entry, time }: MemoryRecord): void {
    const at = this.#length++;
    if (write !== undefined) this.#writes.set(write, { at, time });
    for (const [id, old] of this.#writes) {
      if (this.#writes.size <= REMEMBERED_WRITES.count || time - old.time < REMEMBERED_WRITES.ms) break;
      this.#writes.delete(id);
    }
    if (purge) this.#unpurged.add(at);
    if (kind === 'purged') this.#unpurged.delete(previous ?? -1);
    if (kind === 'set' || kind === 'delete') this.#bytes += bytes - (this.#slots.get(slot)?.bytes ?? 0);
    if (kind === 'set') this.#slots.set(slot, { at, bytes, entry });
    if (kind === 'delete') this.#slots.delete(slot);
  }

  #restart(checkpoint: Checkpoint | undefined): void {
    const { length = 0, slots = [], writes = [], unpurged = [] } = checkpoint ?? {};
    this.#length = this.#checkpointed = length;
    this.#slots = new Map(slots.map(([slot, at, bytes]) => [slot, { at, bytes }]));
    this.#bytes = slots.reduce((sum, [, , bytes]) => sum + bytes, 0);
    this.#writes = new Map(writes.map(([write, at, time]) => [write, { at, time }]));
    this.#unpurged = new Set(unpurged);
    this.#search = undefined;
    this.writers.clear();
  }

  #saveCheckpoint(): Promise<void> {
    this.#checkpointed = this.#length;
    return this.records.saveCheckpoint({
      v: 1,
      length: this.#length,
      slots: Array.from(this.#slots, ([slot, { at, bytes }]) => [slot, at, bytes]),
      writes: Array.from(this.#writes, ([write, { at, time }]) => [write, at, time]),
      unpurged: this.unpurged,
    });
  }
}
