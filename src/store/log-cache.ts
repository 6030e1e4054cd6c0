import { LRUCache } from 'lru-cache';
import { abridge, jsonBytes, wellFormedJson } from '../messages/text.js';
import type { ContextRange, LogSink } from '../session/protocol/activity-inputs.js';
import { familyOf } from '../session/frozen/ids.js';
import type { LogRecord, Loss, Position } from '../session/log/entries.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { present } from '../session/present.js';
import type { Origin } from '../session/state/state.js';
import { readRecords, type LogSource } from './log-reader.js';
import { entryOf, isGap, lostError, type ReadEntry } from './losses.js';
import { Mender } from './mender.js';

const ORIGIN_BYTES = 4 * 1024 * 1024;
/** What a cached entry costs besides its JSON. */
const OVERHEAD_BYTES = 512;
/** After a miss, this many records are read back from it, and eight times as many after each further miss. */
const FIRST_READ = 8;

interface Cached {
  /** The digest of the record before this one. It is unknown for the first record of a read. */
  readonly previous?: string;
  /** The record as it was logged. It is replaced by `entry` when it is first used. */
  readonly record?: LogRecord;
  /** The decoded entry, with its text made well-formed. */
  readonly entry?: ReadEntry;
  /** For a result, the `resultBytes` to which it was abridged. */
  readonly fitsIn?: number;
}

/**
 * The entries that this worker has seen, keyed by digest and bounded in bytes. A digest fixes the whole log up to its
 * entry, so the cache cannot be stale: nobody asks for what a failed workflow task, a reset or an earlier session of the
 * same id left here.
 */
export class LogCache {
  readonly #entries: LRUCache<string, Cached>;
  readonly origins = new LRUCache<string, Origin>({
    maxSize: ORIGIN_BYTES,
    sizeCalculation: (origin) => jsonBytes(origin) + OVERHEAD_BYTES,
  });

  constructor(bytes: number) {
    this.#entries = new LRUCache({ maxSize: bytes });
  }

  readonly sink: LogSink = {
    origin: (origin) => void this.origins.set(origin.nonce, origin),
    record: (nonce, record, previous, bytes) => {
      if (record.type === 'erased') this.#dropOtherIncarnations(nonce);
      const known = this.#entries.peek(nonce + record.digest);
      if (known?.previous === undefined) this.#keep(nonce + record.digest, { record, previous }, bytes);
    },
  };

  /** Gives one entry, whole. Rejects with `log_lost` if any of it is lost, so that no tool runs on a placeholder. */
  async entry(source: LogSource, position: Position): Promise<LogEntry> {
    const entry = await this.#entryAt(source, position);
    if (entry.lost) throw lostError(entry.lost);
    return entry;
  }

  /**
   * Gives the entries from which `contextOf` makes the model's context: those of the range, after any earlier message
   * or late result that joined in it. Results are abridged to `resultBytes`. Placeholders stand for what is lost, which `lost` lists.
   */
  async context(
    source: LogSource,
    range: ContextRange,
    resultBytes: number,
    checksResults = false,
  ): Promise<{ entries: ReadEntry[]; lost: Loss[] }> {
    const inRange = await this.#range(source, range, resultBytes);
    const offsets = new Set(inRange.map(({ offset }) => offset));
    const earlier = await Promise.all(
      inRange.flatMap((entry) => {
        const joined = entry.type === 'taken' ? entry.message : entry.type === 'told' ? entry.result : undefined;
        return joined && !offsets.has(joined.offset) ? [this.#entryAt(source, joined, resultBytes)] : [];
      }),
    );
    const losses = new Map([...earlier, ...inRange].flatMap(({ lost }) => (lost ? [[lost.from, lost]] : [])));
    const mender = new Mender(
      (offset) => checksResults || inRange.some((entry) => entry.type === 'checked' && entry.of === offset),
    );
    const entries = [...earlier.filter((entry) => !isGap(entry)), ...inRange].flatMap((entry) => [
      ...mender.add(entry),
    ]);
    return { entries, lost: [...losses.values()] };
  }

  async #entryAt(source: LogSource, position: Position, resultBytes = Infinity): Promise<ReadEntry> {
    const [entry] = await this.#range(source, { from: position.offset, last: position }, resultBytes);
    return present(entry, 'such entry');
  }

  /**
   * Gives the entries of a range in order, and reads from `source` those that the cache lacks. It leaves out a large
   * `message`, which may be only queued, unless that is the whole range.
   */
  async #range(source: LogSource, { from, last }: ContextRange, resultBytes: number): Promise<ReadEntry[]> {
    const entries: ReadEntry[] = [];
    // What was last read is held apart from the cache, which may be smaller than the range.
    let read = new Map<number, Cached>();
    let readSize = FIRST_READ;
    let digest: string | undefined = last.digest;
    for (let offset = last.offset; offset >= from; offset -= 1) {
      const key: string = source.nonce + String(digest);
      const usable = (cached?: Cached): Cached | undefined =>
        cached && (cached.fitsIn ?? resultBytes) === resultBytes && (offset === from || cached.previous !== undefined)
          ? cached
          : undefined;
      // A placeholder cannot have the digest of the record that it stands for.
      const fromRead = (): Cached | undefined => {
        const record = read.get(offset)?.record;
        return record && (source.nonce + record.digest === key || isGap(record)) ? read.get(offset) : undefined;
      };
      let cached: Cached | undefined = usable(this.#entries.get(key)) ?? usable(fromRead());
      if (!cached) {
        read = await readByOffset(source, Math.max(from, offset - readSize), offset + 1);
        readSize *= 8;
        cached = fromRead();
      }
      if (!cached) throw new Error('The log has changed under this activity, as it does when a workflow is reset');
      const isLargeMessage = cached.record?.type === 'message' && 'segments' in cached.record.body;
      if (isLargeMessage && from < last.offset) this.#keep(key, cached, jsonBytes(cached));
      else entries.push(cached.entry ?? (await this.#decode(source, key, cached, resultBytes)));
      digest = cached.previous;
    }
    return entries.reverse();
  }

  /** Drops the entries of a range that lie before `keepFrom`, once a compaction has put them out of the model's sight. */
  forget(nonce: string, last: Position, keepFrom: number): void {
    let digest: string | undefined = last.digest;
    for (let offset = last.offset; digest !== undefined; offset -= 1) {
      const key: string = nonce + digest;
      digest = this.#entries.peek(key)?.previous;
      if (offset < keepFrom) this.#entries.delete(key);
    }
  }

  async #decode(source: LogSource, key: string, cached: Cached, resultBytes: number): Promise<ReadEntry> {
    const { record, previous } = cached;
    let entry = wellFormedJson(await entryOf(present(record, 'record'), source.segments));
    let fitsIn: number | undefined;
    if (
      (entry.type === 'result' || entry.type === 'late_result' || entry.type === 'imported') &&
      entry.message.role === 'tool'
    ) {
      const content = abridge(entry.message.content, resultBytes);
      // The text is copied, since a slice would keep the whole result in memory.
      if (content !== entry.message.content) {
        entry = { ...entry, abridged: true, message: { ...entry.message, content: Buffer.from(content).toString() } };
      }
      fitsIn = resultBytes;
    }
    this.#keep(key, { entry, previous, fitsIn }, jsonBytes(entry));
    return entry;
  }

  /** They are never asked for again, and they hold the text that was erased. Their nonces begin like this one. */
  #dropOtherIncarnations(nonce: string): void {
    for (const cache of [this.#entries, this.origins]) {
      const keys = [...cache.keys()].filter((key) => key.startsWith(familyOf(nonce)) && !key.startsWith(nonce));
      for (const key of keys) cache.delete(key);
    }
  }

  #keep(key: string, cached: Cached, bytes: number): void {
    this.#entries.set(key, cached, { size: bytes + OVERHEAD_BYTES });
  }
}

async function readByOffset(source: LogSource, from: number, to: number): Promise<Map<number, Cached>> {
  const read = new Map<number, Cached>();
  let previous: string | undefined;
  for await (const record of readRecords(source, from, to)) {
    read.set(record.offset, { record, previous });
    previous = record.digest;
  }
  return read;
}
