import { ApplicationFailure, Context } from '@temporalio/activity';
import { errorText } from '../src/messages/text.js';
import type { Failure } from '../src/session/log/entries.js';
import { LongloopError } from '../src/session/errors.js';
import type { AttemptFailure } from '../src/session/protocol/outcomes.js';

function plainMessage(code: string): string {
  return `The attempt failed with ${code}. The reason is in the failure's details, which watchers and the web UI show.`;
}

export function failureOf(error: unknown, fallbackCode: string): Failure {
  return { code: error instanceof LongloopError ? error.code : fallbackCode, message: errorText(error) };
}

/** Asks Temporal for another attempt. A failure's message bypasses payload codecs, so the text goes in its details. */
export function retryableFailure(details: AttemptFailure, nextRetryDelay?: number): ApplicationFailure {
  const type = details.error.code;
  const failure = ApplicationFailure.create({ message: plainMessage(type), type, details: [details], nextRetryDelay });
  // Temporal's worker logs the failure, and a JSON logger would print the details with it.
  return Object.defineProperty(failure, 'details', { enumerable: false });
}

/** Wraps an activity so that what it throws keeps its text out of the failure's message. */
export function attempt<Input, Output>(run: (input: Input) => Promise<Output>): (input: Input) => Promise<Output> {
  return async (input) => {
    try {
      return await run(input);
    } catch (error) {
      if (error instanceof ApplicationFailure && error.message === plainMessage(error.type ?? '')) throw error;
      throw retryableFailure({ error: failureOf(error, 'internal') });
    }
  };
}

/** Settles as `work` does, or with `instead()` once the activity has been cancelled for `graceMs`. */
export async function unlessCancelled<T>(
  work: Promise<T>,
  graceMs: number,
  instead: () => T,
  signal = Context.current().cancellationSignal,
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  let onAbort = (): void => undefined;
  const gaveUp = new Promise<T>((resolve) => {
    onAbort = () => (timer = setTimeout(resolve, graceMs, instead()));
  });
  if (signal.aborted) onAbort();
  else signal.addEventListener('abort', onAbort);
  try {
    return await Promise.race([work, gaveUp]);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', onAbort);
  }
}
