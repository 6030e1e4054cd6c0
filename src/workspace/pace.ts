import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 10;

/**
 * Work on many small files uses the synchronous calls, which are several times faster than the others. It rests between
 * slices, so that the worker's heartbeats and its other sessions go on.
 */
export class Pace {
  readonly #signal?: AbortSignal;
  #since = performance.now();

  constructor(signal?: AbortSignal) {
    this.#signal = signal;
  }

  get isDue(): boolean {
    return performance.now() - this.#since > SLICE_MS;
  }

  /** Rejects if the signal has aborted. */
  async rest(): Promise<void> {
    await setImmediate();
    this.#signal?.throwIfAborted();
    this.#since = performance.now();
  }
}
