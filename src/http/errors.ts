import { LongloopError, type ErrorCode } from '../session/errors.js';
import { BLOCKED_TEXT } from './public-texts.js';

/** A refusal by the handler itself, as opposed to one by a session. */
export class HttpError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export interface ErrorBody {
  readonly code: string;
  readonly message: string;
  /** True if the request got no answer in time, and may take effect all the same. */
  readonly mayApply?: boolean;
  /** Sending again with this id never doubles the message. */
  readonly messageId?: string;
}

const STATUS: Record<ErrorCode, number> = {
  invalid_input: 400,
  session_mismatch: 403,
  not_found: 404,
  busy: 409,
  conflict: 409,
  drift: 409,
  session_closed: 409,
  session_exists: 409,
  log_lost: 410,
  too_large: 413,
  invalid_runtime: 422,
  unknown_loop: 422,
  overloaded: 429,
  queue_full: 429,
  invalid_definition: 500,
  no_store: 500,
  compaction_failed: 502,
  expired: 503,
  no_server: 503,
  no_worker: 503,
  store_unavailable: 503,
  tools_unavailable: 503,
  upgrade_needed: 503,
};

/** The session's own messages for these codes quote its policy or its paths, or describe a session that is someone else's. */
const DISCREET_TEXT: Partial<Record<string, string>> = {
  drift: BLOCKED_TEXT,
  no_store: "This server has not got the file store that the session uses. Give it to the handler's SessionClient.",
  store_unavailable: 'The file store failed. Nothing is lost: try again later.',
  session_mismatch: 'The session has another loop or context than this caller is allowed.',
};

const FAILURE_TEXT = new Map([
  ['drift', BLOCKED_TEXT],
  ['invalid_output', "The model's answer did not have the required form."],
  ['session_closed', 'The session closed before it replied.'],
]);

/** A failed reply's own message comes from a provider or the application's code, and may quote context or state. */
export function publicFailure({ code }: ErrorBody): ErrorBody {
  return { code, message: FAILURE_TEXT.get(code) ?? `The reply failed (${code}). The session's log has the cause.` };
}

/** Says what the caller may know of an error. An unexpected one goes to `report`, and the caller learns nothing of it. */
export function describeError(error: unknown, report: (error: unknown) => void): { status: number; error: ErrorBody } {
  if (error instanceof HttpError) return { status: error.status, error: { code: error.code, message: error.message } };
  if (error instanceof LongloopError) {
    const { code, message, mayApply, messageId } = error;
    const status = (STATUS as Partial<typeof STATUS>)[code] ?? 500;
    return { status, error: { code, message: DISCREET_TEXT[code] ?? message, mayApply, messageId } };
  }
  report(error);
  return { status: 500, error: { code: 'internal', message: "The request failed. The server's log has the cause." } };
}

export function isTransient(error: unknown): boolean {
  return error instanceof LongloopError && (STATUS[error.code] === 503 || error.code === 'overloaded');
}

export function isNotFound(error: unknown): boolean {
  return error instanceof LongloopError && error.code === 'not_found';
}
