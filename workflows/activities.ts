import {
  ActivityFailure,
  ApplicationFailure,
  isCancellation,
  scheduleActivity,
  TimeoutFailure,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.js';
import { GAVE_UP, WHY } from '../src/session/frozen/texts.js';
import { CHECK_ATTEMPTS } from '../src/session/frozen/thresholds.js';
import type { Publication } from '../src/session/log/publication.js';
import type { Aborted, AttemptFailure, Failed } from '../src/session/protocol/outcomes.js';

export type ActivityInput<Name extends keyof Activities> = Parameters<Activities[Name]>[0];
export type ActivityOutput<Name extends keyof Activities> = Awaited<ReturnType<Activities[Name]>>;

const DEFAULTS: ActivityOptions = {
  startToCloseTimeout: '2 minutes',
  heartbeatTimeout: '5 seconds',
  // A tool that is told to stop may still have a result.
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
};

/** Zero attempts means no limit. */
export function retries(maximumAttempts: number): Pick<ActivityOptions, 'retry'> {
  return { retry: { maximumAttempts, initialInterval: '1 second', maximumInterval: '30 seconds' } };
}

/** For an activity that has no effect and calls no model, so that nothing waits for it once it is cancelled. */
export const CHECK: ActivityOptions = { ...retries(CHECK_ATTEMPTS), cancellationType: 'TRY_CANCEL' };

/** Schedules an activity. A session goes through `Run.activity`, which adds what it has yet to publish. */
export function activity<Name extends keyof Activities>(
  name: Name,
  input: ActivityInput<Name>,
  options: ActivityOptions,
  publication?: Publication,
): Promise<ActivityOutput<Name>> {
  return scheduleActivity(name, publication ? [input, publication] : [input], { ...DEFAULTS, ...options });
}

/** What it means that an activity ended with no answer of its own. */
export function outcomeOfFailure(failure: unknown): Failed | Aborted {
  if (isCancellation(failure)) return { kind: 'aborted' };
  if (!(failure instanceof ActivityFailure)) throw failure;
  const { cause } = failure;
  if (cause instanceof TimeoutFailure) {
    const { spent, spentBy } = (cause.lastHeartbeatDetails ?? {}) as Partial<AttemptFailure>;
    const error =
      cause.timeoutType === 'HEARTBEAT'
        ? { code: 'worker_lost', message: WHY.workerLost }
        : { code: 'timeout', message: WHY.timedOut };
    return { kind: 'failed', error, spent, spentBy };
  }
  const details =
    cause instanceof ApplicationFailure ? (cause.details?.[0] as Partial<AttemptFailure> | undefined) : {};
  const error = details?.error ?? { code: 'internal', message: cause?.message ?? failure.message };
  return {
    kind: 'failed',
    error,
    spent: details?.spent,
    spentBy: details?.spentBy,
    retryAfterMs: details?.retryAfterMs,
  };
}

/** For an activity whose failure fails the exchange: says what was tried, and how often. */
export function gaveUp(what: string, attempts: number): (failure: unknown) => Failed | Aborted {
  return (failure) => {
    const outcome = outcomeOfFailure(failure);
    if (outcome.kind === 'aborted') return outcome;
    const message = GAVE_UP(what, attempts, outcome.error.message);
    return { ...outcome, error: { ...outcome.error, message } };
  };
}
