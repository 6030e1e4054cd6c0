import { setTimeout as sleep } from 'node:timers/promises';
import { INTERNAL } from '../../session/protocol/names.js';
import type { Head, TailPage, Tentative } from '../../session/protocol/queries.js';
import type { LogSource } from '../../store/log-reader.js';
import { handleOf, segmentsAt, type Address } from '../transport/address.js';
import { Registry, SharedWork } from '../transport/sharing.js';
import { askWorker, type RequestOptions } from '../transport/workers.js';

/** The longest that a query waits for the one before it. */
const TURN_MS = 500;

/**
 * The queries of this process to one session. They take turns, because the server holds only one query for a session
 * that is in a workflow task, and the SDK answers its refusal of a second by sleeping for over a second.
 */
class QueryLine {
  #latest?: Promise<unknown>;
  readonly #unsent = new Map<string, SharedWork<unknown>>();

  /** Equal queries share one request if it has not been sent yet, so that nobody gets an answer older than their call. */
  join(key: string, send: (signal: AbortSignal) => Promise<unknown>, signal?: AbortSignal): Promise<unknown> {
    const unsent = this.#unsent.get(key);
    if (unsent?.isRunning) return unsent.join(signal);
    const earlier = this.#latest;
    const work: SharedWork<unknown> = new SharedWork((abandoned) => {
      const answer = Promise.resolve(earlier && Promise.race([earlier, sleep(TURN_MS)])).then(() => {
        if (this.#unsent.get(key) === work) this.#unsent.delete(key);
        return send(abandoned);
      });
      this.#latest = answer.catch(() => undefined);
      return answer;
    });
    this.#unsent.set(key, work);
    return work.join(signal);
  }
}

const lines = new Registry<QueryLine>();

/** The server holds a query until a pending workflow task is done, so a tentative answer stands if it is given twice. */
export async function query<T extends object>(
  address: Address,
  name: string,
  args: unknown[],
  options: RequestOptions = {},
): Promise<T> {
  for (let doubted: number | undefined; ;) {
    const { tentativeAt, ...answer } = await queryOnce<Tentative>(address, name, args, options);
    if (tentativeAt === undefined || tentativeAt === doubted) return answer as T;
    doubted = tentativeAt;
  }
}

export function queryOnce<T>(
  address: Address,
  name: string,
  args: unknown[],
  options: RequestOptions = {},
): Promise<T> {
  const { endpoint, id } = address;
  const { timeoutMs = endpoint.timeoutMs } = options;
  const send = (signal: AbortSignal): Promise<T> =>
    askWorker(address, () => handleOf(address).query<T, unknown[]>(name, ...args), { signal, timeoutMs });
  const join = (line: QueryLine): Promise<unknown> =>
    line.join(JSON.stringify([name, args, timeoutMs]), send, options.signal);
  return lines.using(endpoint.client, id, () => new QueryLine(), join) as Promise<T>;
}

export function queryHead(address: Address, options?: RequestOptions): Promise<Head> {
  return query(address, INTERNAL.head, [], options);
}

/** The session's log. With `watched`, each read also asks the session to send its model calls' progress often. */
export function logAt(address: Address, nonce: string, options: RequestOptions & { watched?: true } = {}): LogSource {
  const hint = options.watched ? [{ watched: true }] : [];
  return {
    nonce,
    segments: segmentsAt(address, nonce),
    queryTail: (range) => query<TailPage>(address, INTERNAL.tail, [range, ...hint], options),
  };
}

/**
 * The log that the session has now, for one read of a range or of the `last` entries. That read's first page also tells us
 * which log it is and how long. This saves a query, and each query of a session that no worker has cached costs a replay.
 */
export async function currentLog(
  address: Address,
  range: { from: number; to?: number },
  last?: number,
): Promise<LogSource & { length: number }> {
  // A worker of 0.1.0 ignores `last`. Its page is then of no use, and the reader asks again.
  const first = await query<TailPage>(address, INTERNAL.tail, last === undefined ? [range] : [range, {}, last]);
  const log = logAt(address, first.nonce);
  const unread = [first];
  return { ...log, length: first.length, queryTail: async (next) => unread.pop() ?? log.queryTail(next) };
}
