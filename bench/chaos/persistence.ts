import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { LongloopError } from '../../src/index.js';

const RETRY_MS = 500;

export function hasCode(error: unknown, ...codes: LongloopError['code'][]): boolean {
  return error instanceof LongloopError && codes.includes(error.code);
}

/** Repeats requests through the faults, as a careful caller does, and keeps a record of what went wrong. */
export class Persistence {
  retries = 0;
  /** Errors that the API gives a caller no way to handle. */
  readonly surprises: string[] = [];
  readonly #deadline: AbortSignal;

  constructor(deadline: AbortSignal) {
    this.#deadline = deadline;
  }

  /** `expected` are the codes that this request may meet beside those of any. */
  async persist<T>(what: string, call: () => Promise<T>, ...expected: LongloopError['code'][]): Promise<T> {
    for (;;) {
      this.#deadline.throwIfAborted();
      try {
        return await call();
      } catch (error) {
        if (!hasCode(error, ...expected)) this.note(what, error);
      }
      await sleep(RETRY_MS);
    }
  }

  note(what: string, error: unknown): void {
    if (hasCode(error, 'no_worker', 'no_server', 'overloaded', 'busy')) this.retries += 1;
    else this.surprises.push(`${what}: ${inspect(error)}`);
  }
}
