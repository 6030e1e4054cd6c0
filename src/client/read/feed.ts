import { jsonBytes } from '../../messages/text.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { isOpen } from '../../store/executions.js';
import { readEntries } from '../../store/log-reader.js';
import { patienceMs, type Address } from '../transport/address.js';
import { hasCode, notFoundError } from '../transport/failures.js';
import { modelCallIn, type ModelCall } from './model-call.js';
import type { Look, Poller } from './poller.js';
import { logAt } from './queries.js';
import { SharedWork } from '../transport/sharing.js';

/** The feed keeps this much of the entries that it gave earlier, and reads about as much more at a time. */
const BUFFER_BYTES = 256 * 1024;
const QUICKEST_LOOK_MS = 25;
const SLOWEST_LOOK_MS = 250;
/** A model call that sends its progress less often than this does not know that it is watched. */
const SLOWEST_WATCHED_PACE_MS = 500;
const MOST_DEFERRALS = 10;

/**
 * The latest entries of one session and its model call in progress, read once for all the watchers of this process. It
 * advances only while a watcher waits for more, and its buffer is bounded: a slow watcher reads the log for itself.
 */
export class Feed {
  /** The offset of the first entry in the buffer. */
  start: number;
  /** The model call that follows the last entry in the buffer. */
  call?: ModelCall;
  /** True once the session has closed and its last entry is in the buffer. */
  hasEnded = false;

  readonly #address: Address;
  readonly #poller: Poller;
  readonly #nonce: string;
  readonly #buffer: { readonly entry: LogEntry; readonly bytes: number }[] = [];
  #bytes = 0;
  #step?: SharedWork<void>;
  /** Undefined if the next look must be a fresh one. */
  #look?: Look;
  #paceMs?: number;
  /** The position of the history before the log was last read to its end. */
  #readAt?: string;
  #attempt = { key: '', since: 0, isHinted: false };

  constructor(address: Address, poller: Poller, nonce: string, start: number) {
    this.#address = address;
    this.#poller = poller;
    this.#nonce = nonce;
    this.start = start;
  }

  get end(): number {
    return this.start + this.#buffer.length;
  }

  /** The entries in the buffer from `offset`, which must not be before `start`. */
  entriesFrom(offset: number): LogEntry[] {
    return this.#buffer.slice(offset - this.start).map(({ entry }) => entry);
  }

  /** Returns when the feed may have changed. */
  advance(signal?: AbortSignal): Promise<void> {
    if (!this.#step?.isRunning) this.#step = new SharedWork((abandoned) => this.#advance(abandoned));
    return this.#step.join(signal);
  }

  async #advance(signal: AbortSignal): Promise<void> {
    for (let deferrals = 0; ; deferrals += 1) {
      const look = await (this.#look ? this.#poller.next(this.#look, signal, this.#paceMs) : this.#poller.now(signal));
      const { session, position } = look;
      [this.#look, this.#paceMs] = [look, undefined];
      if (!session) throw notFoundError(this.#address);
      if (session.status.name === 'PAUSED') return;

      // We show progress only while the history stands where it stood before the log was read, so it is never early.
      if (position === this.#readAt) {
        this.hasEnded = !isOpen(session);
        this.call = this.hasEnded ? undefined : await modelCallIn(this.#address, session, ['infer']);
        if (this.call) this.#keepUpWith(this.call);
        return;
      }
      // During a workflow task the server refuses all queries but one, and the task is about to add entries anyway.
      if (!session.raw.pendingWorkflowTask || deferrals === MOST_DEFERRALS) return this.#readLog(position, signal);
      this.#paceMs = QUICKEST_LOOK_MS;
    }
  }

  async #readLog(position: string, signal: AbortSignal): Promise<void> {
    [this.call, this.#look] = [undefined, undefined];
    while (this.#bytes > BUFFER_BYTES) {
      this.#bytes -= this.#buffer.shift()?.bytes ?? 0;
      this.start += 1;
    }
    const options = { signal, timeoutMs: patienceMs(this.#address.endpoint), watched: true } as const;
    try {
      for await (const entry of readEntries(logAt(this.#address, this.#nonce, options), this.end)) {
        // A step that was abandoned may still be running beside the next.
        signal.throwIfAborted();
        const bytes = jsonBytes(entry);
        this.#buffer.push({ entry, bytes });
        this.#bytes += bytes;
        if (this.#bytes > 2 * BUFFER_BYTES) return;
      }
      this.#readAt = position;
    } catch (error) {
      // The workflow was just paused, or its workers are overloaded. The next step tries again.
      if (!hasCode(error, 'busy')) throw error;
    }
  }

  /** Sets how soon to look again, and tells a slow model call once that it is watched, which a read of the log does. */
  #keepUpWith({ key, heartbeat }: ModelCall): void {
    if (key !== this.#attempt.key) this.#attempt = { key, since: Date.now(), isHinted: false };
    const paceMs = heartbeat
      ? heartbeat.paceMs / 2
      : Math.max(QUICKEST_LOOK_MS, (Date.now() - this.#attempt.since) / 4);
    this.#paceMs = Math.min(paceMs, SLOWEST_LOOK_MS);
    if (!heartbeat || heartbeat.paceMs <= SLOWEST_WATCHED_PACE_MS || this.#attempt.isHinted) return;
    this.#attempt.isHinted = true;
    this.#readAt = this.#look = undefined;
  }
}
