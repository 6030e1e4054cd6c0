import { EventEmitter } from 'node:events';
import { Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import type { NudgeSink } from '../src/session/protocol/activity-inputs.js';

/** A heartbeat shows that the worker lives, and its answer delivers an interrupt. Each one is billed, so they are few. */
export const USUAL_HEARTBEAT_MS = 2_000;
/** With the default timeout of 30 s, this leaves room for the server to stall for 20 s. */
const LONGEST_MS = 7_500;
/** A cancellation reaches the server a moment after the session makes it, so a nudged activity asks several times. */
const NUDGED_BEATS_MS = [30, 120, 300, 600, 1_200];
const WATCHED_MS = 10_000;

/** The pause before an attempt's next heartbeat. It grows with the attempt's age, as far as its timeout allows. */
export function heartbeatPause(timeoutMs: number, ageMs: number): number {
  const longest = Math.min(LONGEST_MS, Math.max(Math.min(USUAL_HEARTBEAT_MS, timeoutMs * 0.4), timeoutMs / 4));
  return Math.min(longest, Math.max(USUAL_HEARTBEAT_MS, ageMs / 2));
}

/** Passes what a session's workflow tells this worker on to those of its activities that run here. */
export class Nudges {
  readonly #stops = new EventEmitter().setMaxListeners(0);
  readonly #watched = new LRUCache<string, true>({ max: 10_000, ttl: WATCHED_MS });

  readonly sink: NudgeSink = {
    nudge: (nonce, why) => {
      if (why === 'watched') this.#watched.set(nonce, true);
      else this.#stops.emit(nonce);
    },
  };

  isWatched(nonce: string): boolean {
    return this.#watched.has(nonce);
  }

  /** Calls `beat` for the current attempt until `work` settles, and at once when the session stops its activities. */
  async beating<T>(nonce: string, beat: () => void, work: () => Promise<T>): Promise<T> {
    const { info, cancellationSignal } = Context.current();
    const began = performance.now();
    const pause = (): number => heartbeatPause(info.heartbeatTimeoutMs ?? Infinity, performance.now() - began);
    const regular = (): void => {
      beat();
      timer = setTimeout(regular, pause());
    };
    let timer = setTimeout(regular, pause());
    const extra: NodeJS.Timeout[] = [];
    const beatUntilCancelled = (): void => {
      if (!cancellationSignal.aborted) beat();
    };
    const onStop = (): void => {
      extra.push(...NUDGED_BEATS_MS.map((delay) => setTimeout(beatUntilCancelled, delay)));
    };
    this.#stops.once(nonce, onStop);
    try {
      return await work();
    } finally {
      this.#stops.off(nonce, onStop);
      [timer, ...extra].forEach(clearTimeout);
    }
  }
}
