import type { ErrorBody } from '../http/errors.js';
import { hasCode, SessionError, type Api } from './api.js';
import { backOffMs, sleep } from './waiting.js';

/** An entry of the log, or the event that a reader is shown for it. */
export interface Logged {
  readonly type: string;
  readonly offset: number;
  readonly time: number;
}

/** What the model call in progress has said so far. */
export interface Draft {
  readonly text: string;
  readonly reasoning: string;
}

export type Update<Entry> =
  | { readonly type: 'entry'; readonly entry: Entry }
  | { readonly type: keyof Draft; readonly text: string }
  | { readonly type: 'reset' | 'retry' | 'closed' }
  | { readonly type: 'error'; readonly error: ErrorBody };

/** The routes through which a session is followed: those of a reader, or those of an inspector. */
export interface Feed<Entry> {
  readonly statusPath: string;
  readonly eventsPath: string;
  /** A session that no worker serves logs nothing, so the status of a quiet one is read this often. */
  readonly quietMs: number;
  /** Reads the entries just before the offset `to`, or the newest. `from` is the offset at which they begin. */
  readonly page: (to: number | undefined, signal?: AbortSignal) => Promise<{ entries: Entry[]; from: number }>;
  readonly updateOf: (event: unknown) => Update<Entry> | undefined;
}

export interface Followed<Entry, Status> {
  /** The newest part of the log. It is undefined until it has loaded. */
  readonly entries?: readonly Entry[];
  /** The offset at which `entries` begin. If it is past zero, there are earlier ones. */
  readonly from: number;
  readonly draft: Draft;
  /** Undefined until it has loaded, and if the session does not exist. */
  readonly status?: Status;
  /** Why the rest may be out of date. The follower keeps trying, and clears this when it has succeeded. */
  readonly error?: SessionError;
}

export const NO_DRAFT: Draft = { text: '', reasoning: '' };

/** A busy session's status is read at most this often. */
const STATUS_GAP_MS = 200;
/** A closed session may yet be erased from, or deleted and begun anew. Its status is read this often. */
const CLOSED_MS = 60_000;
/** A stream that has lasted this long has worked, so its end begins a new count of failures. */
const STEADY_MS = 5_000;
/** A stream ends with these codes if its log is no longer the session's: it was erased from, deleted or begun anew. */
const REPLACED = ['log_lost', 'conflict', 'not_found'];

/** Keeps a copy of the end of a session's log, with its status and live text. It catches up after any disconnect. */
export class Follower<Entry extends Logged, Status extends { readonly state: string }> {
  readonly #api: Api;
  readonly #feed: Feed<Entry>;
  readonly #listeners = new Set<() => void>();
  #snapshot: Followed<Entry, Status> = { from: 0, draft: NO_DRAFT };
  #errors: { log?: SessionError; status?: SessionError } = {};
  /** True if the entries must be read anew. */
  #isStale = true;
  /** Counts the reads of the status, so that a slow answer never replaces a newer one. */
  readonly #reads = { begun: 0, shown: 0 };
  /** Aborts when the status may have changed. */
  #news = new AbortController();

  constructor(api: Api, feed: Feed<Entry>) {
    [this.#api, this.#feed] = [api, feed];
  }

  readonly getSnapshot = (): Followed<Entry, Status> => this.#snapshot;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  /** Follows the session until `signal` aborts. Another call goes on from there. It never rejects. */
  async follow(signal: AbortSignal): Promise<void> {
    void this.#keepStatus(signal);
    for (let failures = 0; !signal.aborted; failures += 1) {
      const began = Date.now();
      try {
        if (this.#isStale) await this.#load(signal);
        if (await this.#listen(signal)) await this.#whileClosed(signal);
      } catch (error) {
        if (signal.aborted as boolean) return;
        const isReplaced = hasCode(error, ...REPLACED);
        // A log that was replaced is read anew. It is a fault to show only if that does not help.
        if (!isReplaced || this.#isStale || failures > 2) this.#set({}, { log: error as SessionError });
        this.#isStale ||= isReplaced;
      }
      if (Date.now() - began > STEADY_MS) failures = 0;
      await sleep(backOffMs(failures), signal);
    }
  }

  /** Resolves when the snapshot next changes, or as soon as `signal` aborts, or after a time. */
  async changed(ms: number, signal: AbortSignal): Promise<void> {
    const changed = new AbortController();
    const unsubscribe = this.subscribe(() => {
      changed.abort();
    });
    await sleep(ms, AbortSignal.any([signal, changed.signal]));
    unsubscribe();
  }

  /** Reads the status now. It never rejects: a failure shows as `error`. */
  async refresh(signal?: AbortSignal): Promise<void> {
    const read = ++this.#reads.begun;
    let status: Status | undefined;
    let error: SessionError | undefined;
    try {
      status = await this.#api.get<Status>(this.#api.path(this.#feed.statusPath), signal);
    } catch (thrown) {
      if (!hasCode(thrown, 'not_found')) [status, error] = [this.#snapshot.status, thrown as SessionError];
    }
    if (signal?.aborted || read < this.#reads.shown) return;
    if (!error) this.#reads.shown = read;
    const isSame = JSON.stringify(status) === JSON.stringify(this.#snapshot.status);
    this.#set(isSame ? {} : { status }, { status: error });
  }

  /** Posts to one of the session's routes. Whatever the answer, the status is up to date when this settles. */
  async command<T>(verb: string, body: object = {}): Promise<T> {
    return this.#api.post<T>(this.#api.path(`/${verb}`), body).finally(() => this.refresh());
  }

  async loadEarlier(): Promise<void> {
    const { from: to, entries: known } = this.#snapshot;
    if (to === 0) return;
    const { entries, from } = await this.#feed.page(to);
    const now = this.#snapshot.entries ?? [];
    if (now[0] === known?.[0]) this.#set({ entries: [...entries, ...now], from });
  }

  /** Drops all but the newest entries. `loadEarlier` brings them back. */
  trim(most: number): void {
    const { entries = [] } = this.#snapshot;
    if (entries.length > most) this.#set({ entries: entries.slice(-most), from: entries.at(-most)?.offset });
  }

  async #keepStatus(signal: AbortSignal): Promise<void> {
    const wake = (): void => {
      this.#news.abort();
    };
    signal.addEventListener('abort', wake);
    for (;;) {
      const quietMs = this.#snapshot.status?.state === 'closed' ? CLOSED_MS : this.#feed.quietMs;
      await sleep(this.#errors.status ? backOffMs(3) : quietMs, this.#news.signal);
      if (signal.aborted) return;
      this.#news = new AbortController();
      await this.refresh(signal);
      await sleep(STATUS_GAP_MS, signal);
    }
  }

  async #whileClosed(signal: AbortSignal): Promise<void> {
    await this.refresh(signal);
    const { status } = this.#snapshot;
    while (status?.state === 'closed' && status === this.#snapshot.status && !signal.aborted) {
      await this.changed(CLOSED_MS, signal);
    }
  }

  async #load(signal: AbortSignal): Promise<void> {
    // The status comes second, so that it is never older than the entries.
    const page = await this.#feed.page(undefined, signal);
    await this.refresh(signal);
    signal.throwIfAborted();
    this.#isStale = false;
    this.#set({ ...page, draft: NO_DRAFT });
  }

  /**
   * Reads one stream to its end, and gives true if the session has closed. The stream begins with the last entry that we
   * have, which shows whether the log is still the one that we read.
   */
  async #listen(signal: AbortSignal): Promise<boolean> {
    let overlap = this.#snapshot.entries?.at(-1);
    const path = this.#api.path(`${this.#feed.eventsPath}?from=${overlap?.offset ?? this.#snapshot.from}`);
    // A new stream says the draft again from its start. Until it has got as far, the old draft stays.
    let [old, draft] = [this.#snapshot.draft, NO_DRAFT];
    for await (const events of this.#api.events(path, signal)) {
      signal.throwIfAborted();
      const added: Entry[] = [];
      let ending: Update<Entry> | undefined;
      if (events.length === 0 && (this.#errors.log ?? this.#errors.status)) this.#news.abort();
      for (const update of events.map(this.#feed.updateOf)) {
        if (update?.type === 'closed' || update?.type === 'error') ending = update;
        else if (overlap) {
          if (update?.type !== 'entry') continue;
          if (update.entry.offset !== overlap.offset || update.entry.time !== overlap.time) throw replaced();
          overlap = undefined;
        } else if (update?.type === 'text' || update?.type === 'reasoning') {
          draft = { ...draft, [update.type]: draft[update.type] + update.text };
        } else if (update?.type === 'entry') {
          if (update.entry.type === 'erased') throw replaced();
          if (['turn', 'reply'].includes(update.entry.type)) old = draft = NO_DRAFT;
          added.push(update.entry);
          this.#news.abort();
        } else if (update) {
          old = draft = NO_DRAFT;
          if (update.type === 'retry') this.#news.abort();
        }
      }
      const isBehind = old.text.startsWith(draft.text) && old.reasoning.startsWith(draft.reasoning);
      const entries = added.length > 0 ? [...(this.#snapshot.entries ?? []), ...added] : this.#snapshot.entries;
      this.#set({ entries, draft: isBehind ? old : draft }, { log: undefined });
      if (ending?.type === 'error') throw new SessionError(ending.error);
      if (ending) return true;
    }
    return false;
  }

  #set(changes: Partial<Followed<Entry, Status>>, errors: { log?: SessionError; status?: SessionError } = {}): void {
    this.#errors = { ...this.#errors, ...errors };
    const [before, error] = [this.#snapshot, this.#errors.log ?? this.#errors.status];
    const next = { ...before, ...changes, error: error?.message === before.error?.message ? before.error : error };
    if (Object.entries(next).every(([key, value]) => value === before[key as keyof typeof before])) return;
    this.#snapshot = next;
    // A listener that throws is then reported as any uncaught error is, and cannot break the following.
    for (const listener of this.#listeners) queueMicrotask(listener);
  }
}

function replaced(): SessionError {
  return new SessionError({ code: 'log_lost', message: 'The log was rewritten.' });
}
