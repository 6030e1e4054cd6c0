import { z } from 'zod';
import { quoted } from '../definition/fields.js';
import { UnknownOutcomeError } from '../definition/tools/tool.js';
import { redact } from '../messages/redact.js';
import { errorText } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';
import { HeadersError } from './headers.js';
import type { Endpoint, HeaderValues } from './options.js';
import { STREAM_ENDED } from './transport.js';

/** Why a request failed. */
export interface Failure {
  /**
   * With `answered`, the server sent an error. With `refused` and `throttled`, the request cannot have run. With `silent`
   * and `lost`, it may have.
   */
  readonly kind: 'answered' | 'refused' | 'throttled' | 'silent' | 'lost';
  /** We write this from codes, since the client's messages may quote a URL, a header or a response body. */
  readonly reason: string;
}

const systemCode = z.string().regex(/^[A-Z_]+$/);

const errorFields = z
  .object({
    code: z.union([z.number(), systemCode]).optional().catch(undefined),
    status: z.number().optional().catch(undefined),
    cause: z.object({ code: systemCode }).optional().catch(undefined),
  })
  .catch({});

const NOT_REACHED = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'NOT_CONNECTED']);

export function failureOf(error: unknown): Failure {
  if (error instanceof HeadersError) return { kind: 'refused', reason: error.message };
  const { status, cause, code = cause?.code } = errorFields.parse(error);
  if (status === 429) return { kind: 'throttled', reason: 'it answered HTTP 429' };
  if (status !== undefined) return { kind: status < 500 ? 'refused' : 'lost', reason: `it answered HTTP ${status}` };
  if (code === STREAM_ENDED || code === 'CONNECTION_CLOSED') return { kind: 'lost', reason: 'the connection closed' };
  if (typeof code === 'number') return { kind: 'answered', reason: `it answered with error ${code}` };
  if (code === 'REQUEST_TIMEOUT') return { kind: 'silent', reason: 'it did not answer in time' };
  if (code === undefined) return { kind: 'lost', reason: 'it gave no valid answer' };
  return { kind: NOT_REACHED.has(code) ? 'refused' : 'lost', reason: `the connection failed with ${code}` };
}

export function serverTitle({ name }: Endpoint): string {
  return `MCP server ${quoted([name])}`;
}

/** Says that nothing could be sent. The error is marked retryable, so that an idempotent tool is tried again. */
export function unavailable(
  endpoint: Endpoint,
  { kind, reason }: Partial<Failure> & Pick<Failure, 'reason'>,
): LongloopError {
  const whatToCheck =
    'url' in endpoint
      ? 'Check that it is running, and its url and headers.'
      : 'Check its command and its error output. It inherits no variable, so it may need PATH in env.';
  const wayOut = kind === 'throttled' ? 'It is limiting requests, so try again later.' : whatToCheck;
  const message = `The ${serverTitle(endpoint)} is unavailable: ${reason}. ${wayOut}`;
  return Object.assign(new LongloopError('tools_unavailable', message), { retryable: true });
}

/** A shorter value is a setting, such as `1` or `Bearer`, and removing it would only garble the text. */
const SHORTEST_SECRET = 8;

/** Clears a server's own error text of what it was given to connect with. */
export function withoutSecrets(text: string, endpoint: Endpoint, headers: HeaderValues): string {
  const given =
    'url' in endpoint
      ? [
          endpoint.url.href,
          ...endpoint.url.searchParams.values(),
          ...Object.values(headers).flatMap((value) => value.split(' ')),
        ]
      : Object.values(endpoint.env);
  return redact(
    text,
    given.filter((value): value is string => value !== undefined && value.length >= SHORTEST_SECRET),
  );
}

/** Gives the error that a tool throws for a failed call. It has no `cause`, since that could hold a secret. */
export function callError(error: unknown, endpoint: Endpoint, headers: HeaderValues, signal: AbortSignal): Error {
  const { kind, reason } = failureOf(error);
  if (kind === 'answered') return new Error(withoutSecrets(errorText(error), endpoint, headers));
  if (kind === 'refused' || kind === 'throttled') return unavailable(endpoint, { kind, reason });
  const why = signal.aborted ? 'it was cancelled' : reason;
  return new UnknownOutcomeError(`The call was sent to the ${serverTitle(endpoint)}, but ${why}.`);
}
