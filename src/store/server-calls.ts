import { setTimeout as sleep } from 'node:timers/promises';
import { isGrpcServiceError, type Client } from '@temporalio/client';
import type { Timestamp } from '@temporalio/common';
import { LongloopError } from '../session/errors.js';
import { Registry } from './sharing.js';

/** A Temporal client, and how long one request to its server may take. */
export interface Server {
  readonly client: Client;
  readonly timeoutMs: number;
}

const NOT_FOUND = 5;
const UNANSWERED = { cancelled: 1, deadlineExceeded: 4, resourceExhausted: 8, failedPrecondition: 9, unavailable: 14 };

const PROBE_MS = 3_000;
const FIRST_PAUSE_MS = 100;

const probes = new Registry<Promise<boolean>>();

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

export function overloaded(cause: unknown): LongloopError {
  const message =
    'The Temporal server is up, but overloaded or limiting requests. Try again later, or raise its rate limits.';
  return new LongloopError('overloaded', message, { cause });
}

/** True if the server answers the lightest request there is, if only to refuse it. */
function isUp({ client, timeoutMs }: Server): Promise<boolean> {
  const probe = (): Promise<boolean> =>
    client
      .withDeadline(Date.now() + Math.min(timeoutMs, PROBE_MS), () => client.workflowService.getSystemInfo({}))
      .then(
        () => true,
        (error: unknown) => isExhausted(error) || !isUnanswered(error),
      );
  return probes.using(client, '', probe, (answer) => answer);
}

/**
 * Gives the error for a request that the server did not answer: `overloaded` or `no_server`. The SDK retries a refusal
 * for load until the deadline and then reports only that, so we have to ask whether the server is there.
 */
export async function explainSilence(server: Server, cause: unknown): Promise<LongloopError> {
  const isCutOff = grpcCode(cause) === UNANSWERED.unavailable;
  if (isExhausted(cause) || (!isCutOff && (await isUp(server)))) return overloaded(cause);
  const message = 'The Temporal server does not answer. Check its address, and that it runs.';
  return new LongloopError('no_server', message, { cause });
}

/** The pause before another try. It doubles with each, and is spread so that callers do not come back together. */
export function backOffMs(tries: number): number {
  return FIRST_PAUSE_MS * 2 ** Math.min(tries, 5) * (0.5 + Math.random());
}

/** Makes a request that involves no worker. If the server refuses it for load, `call` is called again while there is time. */
export async function askServer<T>(server: Server, call: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + server.timeoutMs;
  for (let tries = 0; ; tries += 1) {
    const pauseMs = backOffMs(tries);
    try {
      return await server.client.withDeadline(deadline, call);
    } catch (error) {
      if (!isUnanswered(error)) throw error;
      if (!isExhausted(error) || Date.now() + pauseMs >= deadline) throw await explainSilence(server, error);
    }
    await sleep(pauseMs);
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
