import { isUnanswered, type Server } from './server-calls.js';
import { Registry } from './sharing.js';

interface Waiter {
  readonly since: number;
  readonly start: () => void;
  readonly fail: (error: unknown) => void;
}

const lines = new Registry<Line>();

/** Requests that compete for something which the server rations. They go a few at a time, in the order of their calls. */
export class Line {
  /** How many may be under way at once. */
  width = 2;
  /** When a request last succeeded or saw progress, by `performance.now()`. */
  movedAt = -Infinity;
  #running = 0;
  readonly #waiting = new Set<Waiter>();

  /** Runs `work` in its turn in this process's line of that name. A line is forgotten once it is empty. */
  static join<T>(server: Server, name: string, work: (line: Line) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { client, timeoutMs } = server;
    return lines.using(
      client,
      `${timeoutMs} ${name}`,
      () => new Line(),
      (line) => line.#run(work, timeoutMs, signal),
    );
  }

  async #run<T>(work: (line: Line) => Promise<T>, timeoutMs: number, signal: AbortSignal | undefined): Promise<T> {
    await this.#turn(signal);
    try {
      const result = await work(this);
      this.movedAt = performance.now();
      return result;
    } catch (error) {
      if (isUnanswered(error)) this.#dismiss(performance.now() - timeoutMs / 2, error);
      throw error;
    } finally {
      this.#running -= 1;
      this.#advance();
    }
  }

  async #turn(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    const left = new AbortController();
    const turn = new Promise<void>((start, fail) => {
      const waiter: Waiter = { since: performance.now(), start, fail };
      const leave = (): void => {
        if (this.#waiting.delete(waiter)) waiter.fail(signal?.reason);
      };
      signal?.addEventListener('abort', leave, { signal: left.signal });
      this.#waiting.add(waiter);
    });
    this.#advance();
    await turn.finally(() => {
      if (signal) left.abort();
    });
  }

  #advance(): void {
    for (const waiter of this.#waiting) {
      if (this.#running >= this.width) return;
      this.#waiting.delete(waiter);
      this.#running += 1;
      waiter.start();
    }
  }

  /** Those that have waited through a silence share its error. Otherwise each would wait as long again, one after another. */
  #dismiss(joinedBefore: number, error: unknown): void {
    for (const waiter of this.#waiting) {
      if (waiter.since > joinedBefore) return;
      this.#waiting.delete(waiter);
      waiter.fail(error);
    }
  }
}
