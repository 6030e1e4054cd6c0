import { isGrpcServiceError, type Client } from '@temporalio/client';
import { LongloopError } from '../session/errors.js';

const NOT_FOUND = 5;
const UNANSWERED = { cancelled: 1, deadlineExceeded: 4, resourceExhausted: 8, failedPrecondition: 9, unavailable: 14 };

function grpcCode(error: unknown): number | undefined {
  if (isGrpcServiceError(error)) return error.code;
  const cause = (error as Error | undefined)?.cause;
  return cause === undefined ? undefined : grpcCode(cause);
}

/** The request may or may not have arrived, and another try could get an answer. */
export function isUnanswered(error: unknown): boolean {
  return Object.values(UNANSWERED).includes(grpcCode(error) ?? -1);
}

export function isNotFound(error: unknown): boolean {
  return grpcCode(error) === NOT_FOUND;
}

export function noServer(cause: unknown): LongloopError {
  const message = 'The Temporal server does not answer. Check its address, and that it runs.';
  return new LongloopError('no_server', message, { cause });
}

/** Calls the server alone: no worker is involved, so silence can mean only one thing. */
export async function askServer<T>(
  { client, timeoutMs }: { readonly client: Client; readonly timeoutMs: number },
  call: () => Promise<T>,
): Promise<T> {
  try {
    return await client.withDeadline(Date.now() + timeoutMs, call);
  } catch (error) {
    throw isUnanswered(error) ? noServer(error) : error;
  }
}

/** The SDK never removes the listener that it adds for each request, so it gets a signal that lives for this call alone. */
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
