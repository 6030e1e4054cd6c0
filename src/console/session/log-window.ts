import { useEffect, useState } from 'preact/hooks';
import type { WatchEvent } from '../../client/read/watch.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { ApiError, followLog, readLog } from '../lib/api.js';
import { sleep } from '../lib/hooks.js';
import { isVisible, Store } from '../lib/store.js';

const PAGE_ENTRIES = 200;
/** While the reader is at the end, a live session's window drops its oldest entries past this many. */
const MOST_ENTRIES = 2_000;
const RETRY_MS = 1_000;
/** A stream ends with these codes if its log is no longer the session's: a text was erased, or the id was used again. */
const REPLACED = ['log_lost', 'conflict'];

/** What the model call in progress has said so far. */
export interface Draft {
  readonly text: string;
  readonly reasoning: string;
}
const NO_DRAFT: Draft = { text: '', reasoning: '' };

/** The newest part of a session's log. It grows at its end as the session goes on, and at its start on request. */
export class LogWindow {
  readonly entries = new Store<readonly LogEntry[] | undefined>(undefined);
  readonly draft = new Store(NO_DRAFT);
  readonly error = new Store<Error | undefined>(undefined);
  /** Counts the events after which the session's status may differ. */
  readonly changes = new Store(0);
  isAtEnd = true;
  readonly id: string;
  /** True if the entries must be read anew. */
  #isStale = false;

  constructor(id: string) {
    this.id = id;
  }

  get start(): number {
    return this.entries.value?.[0]?.offset ?? 0;
  }

  get #end(): number {
    return this.start + (this.entries.value?.length ?? 0);
  }

  async loadEarlier(): Promise<void> {
    const { start } = this;
    const earlier = await readLog(this.id, { from: Math.max(0, start - PAGE_ENTRIES), to: start });
    if (this.start === start) this.entries.set([...earlier, ...(this.entries.value ?? [])]);
  }

  /** Follows the log until `signal` aborts. It reconnects where it left off. */
  async follow(signal: AbortSignal): Promise<void> {
    for (let isClosed = false; !isClosed && !signal.aborted;) {
      try {
        if (!this.entries.value || this.#isStale) {
          this.entries.set(await readLog(this.id, { last: PAGE_ENTRIES }, signal));
          this.error.set(undefined);
          if (this.#isStale) this.changes.set(this.changes.value + 1);
          this.#isStale = false;
        }
        isClosed = await followLog(this.id, this.#end, this.#add, signal);
        this.changes.set(this.changes.value + 1);
      } catch (error) {
        const isReplaced = error instanceof ApiError && REPLACED.includes(error.code);
        // If the log cannot be read anew either, that is a fault to show.
        if (isReplaced && !this.#isStale) this.#isStale = true;
        else if ((error as Error).name !== 'AbortError') this.error.set(error as Error);
      }
      await sleep(RETRY_MS);
    }
  }

  readonly #add = (event: WatchEvent): void => {
    this.error.set(undefined);
    // An erasure that came while we were not listening shows only as this entry.
    if (event.type === 'entry' && event.entry.type === 'erased') {
      throw new ApiError({ code: 'log_lost', message: 'The log was rewritten.' });
    }
    const draft = this.draft.value;
    if (event.type === 'progress') {
      const { progress } = event;
      if (progress.type === 'reasoning') this.draft.set({ ...draft, reasoning: draft.reasoning + progress.text });
      if (progress.type === 'text' || progress.type === 'refusal')
        this.draft.set({ ...draft, text: draft.text + progress.text });
      return;
    }
    if (event.type === 'reset' || (event.type === 'entry' && event.entry.type === 'turn')) this.draft.set(NO_DRAFT);
    if (event.type === 'entry' && event.entry.offset === this.#end) {
      const kept = this.entries.value ?? [];
      this.entries.set([...(this.isAtEnd ? kept.slice(-MOST_ENTRIES) : kept), event.entry]);
    }
    if (event.type !== 'reset') this.changes.set(this.changes.value + 1);
  };
}

/** Opens the window, and keeps it live while the tab is visible. */
export function useLogWindow(id: string): LogWindow {
  const [log] = useState(() => new LogWindow(id));
  const isLive = isVisible.use();
  useEffect(() => {
    const stop = new AbortController();
    if (isLive) void log.follow(stop.signal);
    return () => {
      stop.abort();
    };
  }, [isLive]);
  return log;
}
