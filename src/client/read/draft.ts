import type { Progress } from '../../messages/values.js';
import type { Failure } from '../../session/log/entries.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { progressSince } from '../../session/protocol/progress.js';
import type { ReadEntry } from '../../store/losses.js';
import type { ModelCall } from './model-call.js';

/**
 * The text and refusal deltas since the last `reset` or turn always add up to the text of the turn that follows them,
 * also for a turn that was committed before the watching began.
 */
export type WatchEvent =
  | { readonly type: 'entry'; readonly entry: ReadEntry }
  | { readonly type: 'progress'; readonly progress: Progress }
  /** Drop the progress since the last turn: its attempt failed. A watch from an offset past zero begins with one. */
  | { readonly type: 'reset' }
  /** A model call's `attempt` has failed, and another will follow. Live only. */
  | { readonly type: 'retry'; readonly attempt: number; readonly error: Failure };

/** Remembers what one watcher has been shown of the model call in progress, and makes the events that follow on. */
export class Draft {
  #attempt = '';
  #position = 0;
  #text = '';
  #blockId = '0';
  #hasShownAny = false;

  /** The events for what an attempt has done since the last call of this. */
  *live({ key, heartbeat, retry }: ModelCall): Generator<WatchEvent> {
    if (key !== this.#attempt) {
      this.#attempt = key;
      yield* this.#reset();
      if (retry) yield { type: 'retry', attempt: retry.attempt, error: retry.error };
    }
    // If the window has moved past this watcher, the rest of the text comes with the turn.
    const unseen = heartbeat && progressSince(heartbeat, this.#position);
    if (!unseen) return;
    this.#position = unseen.end;
    for (const progress of unseen.items) {
      this.#hasShownAny = true;
      if (progress.type === 'text' || progress.type === 'refusal') {
        this.#text += progress.text;
        this.#blockId = progress.blockId;
      }
      yield { type: 'progress', progress };
    }
  }

  /** The events that must come before an entry, so that the deltas add up to a turn's text. */
  *before(entry: LogEntry): Generator<WatchEvent> {
    if (entry.type === 'reply') yield* this.#reset();
    if (entry.type !== 'turn') return;
    if (!entry.turn.text.startsWith(this.#text)) yield* this.#reset();
    const text = entry.turn.text.slice(this.#text.length);
    const type = entry.stop === 'refusal' ? 'refusal' : 'text';
    if (text !== '') yield { type: 'progress', progress: { type, blockId: this.#blockId, text } };
    this.#clear();
  }

  *#reset(): Generator<WatchEvent> {
    if (this.#hasShownAny) yield { type: 'reset' };
    this.#clear();
  }

  #clear(): void {
    [this.#position, this.#text, this.#blockId, this.#hasShownAny] = [0, '', '0', false];
  }
}
