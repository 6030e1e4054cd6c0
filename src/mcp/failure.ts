import { z } from 'zod';
import { quoted } from '../definition/fields.js';
import { UnknownOutcomeError } from '../definition/tool.js';
import { errorText, redact } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';
import type { Endpoint } from './options.js';
import { STREAM_ENDED } from './transport.js';

/** Why a request failed. */
export interface Failure {
  /** `answered`: the server sent an error. `refused`: it cannot have run. `silent` and `lost`: it may have run. */
  readonly kind: 'answered' | 'refused' | 'silent' | 'lost';
  /** Made of codes only, since the client's messages may quote a URL, a header or a response body. */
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
  const { status, cause, code = cause?.code } = errorFields.parse(error);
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

/** It is marked retryable, for an idempotent tool's call. */
export function unavailable(endpoint: Endpoint, reason: string): LongloopError {
  const wayOut =
    'url' in endpoint
      ? 'Check that it is running, and its url and headers.'
      : 'Check its command and its error output. It inherits no variable, so it may need PATH in env.';
  const message = `The ${serverTitle(endpoint)} is unavailable: ${reason}. ${wayOut}`;
  return Object.assign(new LongloopError('tools_unavailable', message), { retryable: true });
}

/** A shorter value is a setting, such as `1` or `Bearer`, and removing it would only garble the text. */
const SHORTEST_SECRET = 8;

/** Clears a server's own error text of what it was given to connect with. */
export function withoutSecrets(text: string, endpoint: Endpoint): string {
  const given =
    'url' in endpoint
      ? [
          endpoint.url.href,
          ...endpoint.url.searchParams.values(),
          ...Object.values(endpoint.headers).flatMap((value) => value.split(' ')),
        ]
      : Object.values(endpoint.env);
  return redact(
    text,
    given.filter((value): value is string => value !== undefined && value.length >= SHORTEST_SECRET),
  );
}

/** What a tool throws for a call that failed. It has no cause, which could hold a secret. */
export function callError(error: unknown, endpoint: Endpoint, signal: AbortSignal): Error {
  const { kind, reason } = failureOf(error);
  if (kind === 'answered') return new Error(withoutSecrets(errorText(error), endpoint));
  if (kind === 'refused') return unavailable(endpoint, reason);
  const why = signal.aborted ? 'it was cancelled' : reason;
  return new UnknownOutcomeError(`The call was sent to the ${serverTitle(endpoint)}, but ${why}.`);
}
