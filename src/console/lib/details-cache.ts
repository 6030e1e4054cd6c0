import pMap from 'p-map';
import { SessionError } from '../../browser/api.js';
import type { SessionSummary } from '../../client/read/listing.js';
import type { Details } from '../../http/operator-routes.js';
import { readDetails } from './api.js';

/** Keeps the details of listed sessions, each of which costs a query, until its listing changes or they grow old. */
export class DetailsCache {
  readonly #maxAgeMs: number;
  #known = new Map<string, { readonly mark: string; readonly time: number; readonly details?: Details }>();

  constructor(maxAgeMs: number) {
    this.#maxAgeMs = maxAgeMs;
  }

  forget(id: string): void {
    this.#known.delete(id);
  }

  /** A deleted session maps to undefined. One that fails otherwise is left out, so that it does not hide the others. */
  async read(
    sessions: readonly (SessionSummary | { id: string })[],
    signal: AbortSignal,
  ): Promise<{ details: Map<string, Details | undefined>; error?: Error }> {
    const details = new Map<string, Details | undefined>();
    let error: SessionError | undefined;
    const readOne = async (session: { id: string }): Promise<void> => {
      const [{ id }, mark] = [session, JSON.stringify(session)];
      let known = this.#known.get(id);
      if (known?.mark !== mark || Date.now() - known.time > this.#maxAgeMs) {
        // With no worker, each of the others would wait as long and fail alike.
        if (error && ['no_worker', 'no_server', 'overloaded', 'offline'].includes(error.code)) return;
        try {
          known = { mark, time: Date.now(), details: await readDetails(id, signal) };
        } catch (thrown) {
          if (!(thrown instanceof SessionError)) throw thrown;
          if (thrown.code !== 'not_found') return void (error = thrown);
          known = { mark, time: Date.now() };
        }
        this.#known.set(id, known);
      }
      details.set(id, known.details);
    };
    await pMap(sessions, readOne, { concurrency: 4 });
    this.#known = new Map([...this.#known].filter(([id]) => details.has(id)));
    return { details, error };
  }
}
