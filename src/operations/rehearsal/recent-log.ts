import type { LogCache } from '../../store/log-cache.js';
import { jsonBytes } from '../../messages/text.js';
import { contextOf } from '../../context/context.js';
import type { ConversationItem } from '../../context/conversation.js';
import type { LogRecord, Position } from '../../session/log/entries.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { present } from '../../session/present.js';
import { readBackwards, type LogSource } from '../../store/log-reader.js';
import { isGap, lostError } from '../../store/losses.js';

/** Where a turn is, and the mode that it was made in. `last` is the entry before it. */
export interface TurnPlace {
  readonly turn: Position;
  readonly last: Position;
  readonly mode: string | null;
}

/** Reads a log from its end, and only as far back as it is asked about. Contexts are built as a worker builds them. */
export class RecentLog {
  readonly #source: LogSource;
  readonly #cache: LogCache;
  readonly #records: AsyncGenerator<LogRecord>;
  /** What has been read so far, newest first. */
  readonly #turns: TurnPlace[] = [];
  readonly #compactions: { offset: number; keepFrom: number }[] = [];
  #oldest?: LogRecord;
  #reading: Promise<void> = Promise.resolve();

  constructor(source: LogSource, length: number, cache: LogCache) {
    this.#source = source;
    this.#cache = cache;
    this.#records = readBackwards(source, length);
  }

  /** The latest turns that a model finished, or as many as come after a part of the log that is lost. */
  async latestTurns(count: number): Promise<TurnPlace[]> {
    await this.#readUntil(() => this.#turns.length >= count);
    return this.#turns.slice(0, count);
  }

  async turnAt({ turn }: TurnPlace): Promise<LogEntry & { type: 'turn' }> {
    const entry = await this.#cache.entry(this.#source, turn);
    return present(entry.type === 'turn' ? entry : undefined, 'turn');
  }

  /** What the model saw for a turn: the log from where the compaction before it cut. Rejects if any of that is lost. */
  async contextAt({ last }: TurnPlace, resultBytes: number): Promise<ConversationItem[]> {
    const cut = (): number | undefined => this.#compactions.find(({ offset }) => offset <= last.offset)?.keepFrom;
    await this.#readUntil(() => cut() !== undefined);
    if (cut() === undefined && this.#oldest && isGap(this.#oldest)) throw lostError(this.#oldest);
    const { entries, lost } = await this.#cache.context(this.#source, { from: cut() ?? 0, last }, resultBytes);
    if (lost[0]) throw lostError(lost[0]);
    return contextOf(entries);
  }

  /** Reads take turns. Once one has failed, so do the later ones, which would otherwise take the log to have ended. */
  #readUntil(isEnough: () => boolean): Promise<void> {
    return (this.#reading = this.#reading.then(async () => {
      while (!isEnough() && !(this.#oldest && isGap(this.#oldest))) {
        const next = await this.#records.next();
        if (next.done) return;
        this.#add(next.value);
      }
    }));
  }

  #add(record: LogRecord): void {
    const newer = this.#oldest;
    this.#oldest = record;
    if (isGap(record)) return;
    const { offset, digest } = record;
    if (record.type === 'compaction') this.#compactions.push({ offset, keepFrom: record.keepFrom });
    // The cache wants each record with the digest of the one before it, which is known one step later.
    if (newer) this.#cache.sink.record(this.#source.nonce, newer, digest, jsonBytes(newer));
    if (offset === 0) this.#cache.sink.record(this.#source.nonce, record, undefined, jsonBytes(record));
    if (newer?.type !== 'turn' || newer.stop === 'interrupted' || newer.stop === 'paused') return;
    this.#turns.push({
      turn: { offset: newer.offset, digest: newer.digest },
      last: { offset, digest },
      mode: newer.mode,
    });
  }
}
