import { errorText } from '../messages/text.js';
import { LongloopError, type ErrorCode } from '../session/errors.js';

export const EXIT = {
  ok: 0,
  failed: 1,
  badInput: 2,
  waiting: 3,
  blocked: 4,
  unreachable: 5,
  notFound: 6,
  interrupted: 130,
} as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

export const EXIT_HELP = `Exit codes:
  0    done
  1    failed, or the exchange ended without an answer
  2    bad usage, input or loop file
  3    the session waits for a person
  4    the session is blocked by a changed loop, or would be
  5    no server, no worker, or a file store that fails
  6    no such session or request
  130  stopped by a signal`;

const EXIT_OF_ERROR: Partial<Record<ErrorCode, ExitCode>> = {
  invalid_definition: EXIT.badInput,
  invalid_input: EXIT.badInput,
  invalid_runtime: EXIT.badInput,
  no_store: EXIT.badInput,
  session_mismatch: EXIT.badInput,
  too_large: EXIT.badInput,
  unknown_loop: EXIT.badInput,
  drift: EXIT.blocked,
  expired: EXIT.unreachable,
  no_server: EXIT.unreachable,
  no_worker: EXIT.unreachable,
  store_unavailable: EXIT.unreachable,
  not_found: EXIT.notFound,
};

export function badInput(message: string): LongloopError {
  return new LongloopError('invalid_input', message);
}

/** Returns the message and the exit code for an error. */
export function explain(error: unknown): { message: string; code: ExitCode } {
  if (error instanceof LongloopError) return { message: error.message, code: EXIT_OF_ERROR[error.code] ?? EXIT.failed };
  const message = errorText(error);
  // The SDK's error for a payload that a codec wrote has no class or code of its own.
  if (!message.includes('Unknown encoding')) return { message, code: EXIT.failed };
  return {
    message: `The data cannot be read (${message}). Name the loop file that exports its dataConverter, with --file.`,
    code: EXIT.badInput,
  };
}
