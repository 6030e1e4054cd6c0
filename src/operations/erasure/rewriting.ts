import { randomUUID } from 'node:crypto';
import { turnReplayToJson } from '../../messages/codecs.js';
import { append } from '../../session/state/apply.js';
import type { Carried } from '../../session/state/carried.js';
import type { Attribution, Entry, LogRecord, Stored, TurnBody, TurnEntry } from '../../session/log/entries.js';
import type { Eraser } from '../../session/log/erasure.js';
import { deliveryKey, shortDigest } from '../../session/frozen/ids.js';
import { sealedLength, type SegmentLink } from '../../session/log/segment-links.js';
import type { SessionState } from '../../session/state/state.js';
import { readRecords, type LogSource } from '../../store/log-reader.js';
import { sealRecords } from '../../store/log-writer.js';
import { findReceipts, sealReceipts } from '../../store/receipt-index.js';
import { lostSegmentIn, type Segments } from '../../store/segments.js';
import { Changes } from './changes.js';
import type { NotErased } from './elsewhere.js';
import type { WorkspaceErasure } from './workspace.js';
import type { AttachmentMending } from './attachments.js';

/** The keys under which an entry may have a value that is in segments. An entry has at most one. */
const STORED_KEYS = ['body', 'input', 'replacement'] as const;
const NO_REPLAY = turnReplayToJson({ text: '', calls: [] });

function withoutReplay(calls: TurnBody['calls']): TurnBody['calls'] {
  return calls.map((call) => ({ ...call, provider_id: null, provider_state: null }));
}

/** Copies a log into the segments of a new incarnation, without one text. Offsets, ids and idempotency keys stay. */
export class Rewriting {
  readonly #nonce: string;
  readonly #eraser: Eraser;
  readonly #target: Segments;
  readonly #attachments: AttachmentMending;
  /** A guess at a short secret can be tested against a digest of it, so digests get random values in their place. */
  readonly #renamed = new Map<string, string>();
  readonly #changes = new Changes();
  /** What the log shows to be out of an erasure's reach. */
  readonly notErased: NotErased[] = [];
  /** The same of the workspace, as it was last copied. */
  notErasedFiles: NotErased[] = [];
  /** The occurrences in that copy, which the eraser's own count leaves out. */
  countInFiles = 0;
  readonly #eraseWorkspace?: WorkspaceErasure;
  /** The waits that were cut short, whose work may still be running. */
  readonly cutShort: string[] = [];
  #sealed: readonly SegmentLink[] = [];

  constructor(
    eraser: Eraser,
    nonce: string,
    target: Segments,
    attachments: AttachmentMending,
    eraseWorkspace?: WorkspaceErasure,
  ) {
    this.#eraseWorkspace = eraseWorkspace;
    this.#attachments = attachments;
    this.#nonce = nonce;
    this.#eraser = eraser;
    this.#target = target;
  }

  /** Copies the records that it has not copied yet, and gives what a run needs to go on from `state` without the text. */
  async upTo(state: SessionState, source: LogSource, attribution: Attribution): Promise<Carried> {
    // A briefing or a tool may have put the context before any turn, so its occurrences count first.
    if (this.#sealed.length === 0) this.#eraser.fromData(state.origin.context);
    this.#sealed = await sealRecords(this.#target, this.#sealed, this.#records(source, state.length));
    this.#attachments.refuseIfUnmet();
    const inLog = this.#eraser.count;
    const { snapshot, unsearched = [] } = (await this.#eraseWorkspace?.(state)) ?? {};
    this.notErasedFiles = (this.#attachments.isSearching ? unsearched : []).map((name) => ({
      kind: 'file',
      name,
      offset: state.length,
    }));
    const { count } = this.#eraser;
    this.countInFiles = count - inLog;
    const outbox = state.outbox?.map((delivery) => ({ ...delivery, key: deliveryKey(state.origin.nonce, delivery) }));
    const mended = this.#withNewDigests(this.#eraser.from({ ...state, outbox }));
    const next = this.#changes.mendState({ ...mended, origin: { ...mended.origin, nonce: this.#nonce } });
    if (state.sealedReceipts) {
      const sealed = await findReceipts(source.segments, state.sealedReceipts.index);
      const receipts = this.#changes.mendReceipts(this.#withNewDigests(sealed));
      next.sealedReceipts = { ...state.sealedReceipts, index: await sealReceipts(this.#target, undefined, receipts) };
    }
    const time = Date.now() + (state.clockAhead ?? 0);
    const erased: Entry = { type: 'erased', count, snapshot, ...this.#eraser.from(attribution) };
    const tail = [erased, ...this.#changes.entriesForCalls(next)].map((entry) => append(next, entry, time));
    this.#eraser.count = inLog;
    return { v: 2, state: next, sealed: this.#sealed, tail };
  }

  async *#records(source: LogSource, to: number): AsyncGenerator<LogRecord> {
    for await (const record of readRecords(source, sealedLength(this.#sealed), to)) {
      const before = this.#eraser.count;
      this.#attachments.note(record, source.nonce);
      const mended = await this.#mend(record, source.segments);
      const isChanged = this.#eraser.count > before;
      this.#note(record, mended, isChanged);
      const digests = [record.digest, ...(isChanged ? this.#tellingSignatures(record) : [])];
      for (const digest of digests) {
        if (digest && !this.#renamed.has(digest))
          this.#renamed.set(digest, shortDigest(randomUUID()).slice(0, digest.length));
      }
      yield this.#withNewDigests(mended);
    }
  }

  #note(record: LogRecord, mended: LogRecord, isChanged: boolean): void {
    const { offset } = record;
    this.#changes.note(mended, isChanged);
    const unsearched = this.#eraser.unsearched.splice(0);
    for (const name of this.#attachments.isSearching ? unsearched : [])
      this.notErased.push({ kind: 'file', name, offset });
    // What an earlier erasure replaced may have been this very text, as when that one was cut short.
    if (record.type === 'forked' && (this.#eraser.count > 0 || this.#eraser.hasMetMark))
      this.notErased.push({ kind: 'session', id: record.from });
    if (record.type === 'wait_ended' && ['cancelled', 'timeout'].includes(record.cause)) this.cutShort.push(record.id);
  }

  /** A call whose arguments lack the text keeps its signature, by which a repeat of an unknown outcome is known. */
  #tellingSignatures(record: LogRecord): readonly (string | undefined)[] {
    if (record.type !== 'turn') return 'signature' in record ? [record.signature] : [];
    // A turn in segments has only the start of its arguments here.
    const mayHoldText = (index: number): boolean =>
      record.segments !== undefined || this.#eraser.isIn(record.calls[index]?.arguments ?? '');
    return record.signatures.filter((_, index) => mayHoldText(index));
  }

  async #mend(record: LogRecord, source: Segments): Promise<LogRecord> {
    const eraser = this.#eraser;
    if (record.type === 'turn') return this.#mendTurn(record, source);
    // Its signature is a digest of the result in the next entry, which may hold the text.
    if (record.type === 'settled') return eraser.from({ ...record, signature: undefined });
    const key = STORED_KEYS.find((name) => name in record);
    if (!key) return eraser.from(record);
    const { [key]: stored, ...others } = record as LogRecord & Partial<Record<typeof key, Stored<unknown>>>;
    const mend = async (value: unknown): Promise<unknown> => {
      if (key === 'input') return eraser.fromData(value);
      const mended = eraser.from(await this.#attachments.mend(record, value)) as { turn?: Pick<TurnBody, 'calls'> };
      if (record.type !== 'imported' || !mended.turn || eraser.count === 0) return mended;
      return { ...mended, turn: { ...mended.turn, ...NO_REPLAY, calls: withoutReplay(mended.turn.calls) } };
    };
    return { ...eraser.from(others), [key]: stored && (await this.#mendStored(stored, source, mend)) } as LogRecord;
  }

  /** A value that is lost stays lost. */
  async #mendStored<T>(stored: Stored<T>, source: Segments, mend: (value: T) => T | Promise<T>): Promise<Stored<T>> {
    if ('value' in stored) return { ...stored, value: await mend(stored.value) };
    const loaded = await source.load(stored.segments).then((value) => ({ value: value as T }), lostSegmentIn);
    if (typeof loaded === 'string') return stored;
    return { store: stored.store, ...(await this.#target.store(await mend(loaded.value), 'An entry')) };
  }

  /**
   * Replay data is signed or encrypted, so it cannot be mended, and it may hold the text unreadably. From the first
   * occurrence on, a turn keeps only its text and calls, as one from another model does.
   */
  async #mendTurn(record: TurnEntry & LogRecord, source: Segments): Promise<LogRecord> {
    const mend = <Body extends TurnBody>(body: Body): Body => {
      const mended = this.#eraser.from(body);
      if (this.#eraser.count === 0) return mended;
      this.#changes.noteCalls(record.offset, body.calls, mended.calls);
      return { ...mended, calls: withoutReplay(mended.calls), replay: NO_REPLAY, prefix: undefined };
    };
    if (!record.segments) return mend(record);
    const stored = await this.#mendStored<TurnBody>({ segments: record.segments }, source, mend);
    const preview = mend(record);
    return 'value' in stored
      ? { ...preview, ...stored.value, segments: undefined }
      : { ...preview, segments: stored.segments };
  }

  #withNewDigests<T>(value: T): T {
    const rename = (_key: string, item: unknown): unknown =>
      (typeof item === 'string' && this.#renamed.get(item)) || item;
    return JSON.parse(JSON.stringify(value, rename)) as T;
  }
}
