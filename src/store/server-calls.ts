import { isGrpcServiceError, type Client } from '@temporalio/client';
import type { Timestamp } from '@temporalio/common';
import { LongloopError } from '../session/errors.js';

/** A Temporal client, and how long one request to its server may take. */
export interface Server {
  readonly client: Client;
  readonly timeoutMs: number;
}

const NOT_FOUND = 5;
const UNANSWERED = { cancelled: 1, deadlineExceeded: 4, resourceExhausted: 8, failedPrecondition: 9, unavailable: 14 };

function grpcCode(error: unknown): number | undefined {
  if (isGrpcServiceError(error)) return error.code;
  const cause = (error as Error | undefined)?.cause;
  return cause === undefined ? undefined : grpcCode(cause);
}

/** True if a request got no answer. It may or may not have arrived, and another try could succeed. */
export function isUnanswered(error: unknown): boolean {
  return Object.values(UNANSWERED).includes(grpcCode(error) ?? -1);
}

export function isExhausted(error: unknown): boolean {
  return grpcCode(error) === UNANSWERED.resourceExhausted;
}

export function isNotFound(error: unknown): boolean {
  return grpcCode(error) === NOT_FOUND;
}

export function noServer(cause: unknown): LongloopError {
  const message = 'The Temporal server does not answer. Check its address, and that it runs.';
  return new LongloopError('no_server', message, { cause });
}

/** Makes a request that involves no worker, so that silence means `no_server`. */
export async function askServer<T>({ client, timeoutMs }: Server, call: () => Promise<T>): Promise<T> {
  try {
    return await client.withDeadline(Date.now() + timeoutMs, call);
  } catch (error) {
    throw isUnanswered(error) ? noServer(error) : error;
  }
}

/**
 * Makes a request that `signal` cancels. The SDK never removes the listener that it adds for each request, so it gets a
 * signal of its own, which lives only for this call.
 */
export async function abortable<T>(
  client: Client,
  signal: AbortSignal | undefined,
  call: () => Promise<T>,
): Promise<T> {
  if (!signal) return call();
  signal.throwIfAborted();
  const own = new AbortController();
  const abort = (): void => {
    own.abort();
  };
  signal.addEventListener('abort', abort);
  try {
    return await client.withAbortSignal(own.signal, call);
  } finally {
    signal.removeEventListener('abort', abort);
  }
}

/** Gives a time from one of the server's raw answers, in milliseconds since the epoch. */
export function timestampMs(time: Timestamp | null | undefined): number | undefined {
  return time ? Number(time.seconds ?? 0) * 1_000 + Math.floor((time.nanos ?? 0) / 1e6) : undefined;
}
