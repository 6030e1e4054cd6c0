import {
  allHandlersFinished,
  condition,
  isCancellation,
  makeContinueAsNewFunc,
  workflowInfo,
} from '@temporalio/workflow';
import { callAt } from './rules/calls.js';
import { readCarried } from '../../src/session/state/carried.js';
import type { Entry } from '../../src/session/log/entries.js';
import { CARRIED_TAIL_BYTES, IDLE_TAIL_BYTES, OVERDUE_EVENTS, RUN_BYTES } from '../../src/session/frozen/thresholds.js';
import { follows } from './rules/versions.js';
import { SESSION_WORKFLOW } from './rules/names.js';
import { LOOP } from './rules/next-action.js';
import type { SegmentLink } from '../../src/session/log/segment-links.js';
import { housekeeping, settingsOfTool } from '../../src/session/state/settings.js';
import { activity, retries } from '../activities.js';
import { recheckDrift } from './guard.js';
import type { Run } from './run.js';

function isRolloverDue({ state, started, worked, events, tail, mustLeave }: Run): boolean {
  if (!started || state.closing) return false;
  const isLong = events >= housekeeping(state.settings).rolloverEvents || tail.bytes >= RUN_BYTES;
  return mustLeave || workflowInfo().continueAsNewSuggested || (worked && isLong);
}

/** True when callers have sent so much that the run cannot wait for its activities to end. */
function isRolloverForced({ state, started, intake }: Run): boolean {
  return started && !state.closing && intake.isNearLimit;
}

/** A model call can be made again and a tool can bring its result later. Other work is short, so it is waited for. */
function canLeaveWork({ inFlight }: Run): boolean {
  return [...inFlight].every(([subject, kind]) => subject === LOOP || kind === 'run');
}

export function mustRollOverNow(run: Run): boolean {
  return isRolloverForced(run) ? canLeaveWork(run) : run.inFlight.size === 0 && isRolloverDue(run);
}

/** True if no more calls may start, so that those in flight end and the run can roll over. */
export function holdsCallsBack(run: Run): boolean {
  if (run.mustLeave || !follows(run.state, 'rolloverDuringCalls')) return isRolloverDue(run);
  return isRolloverForced(run) || (run.events >= OVERDUE_EVENTS && isRolloverDue(run));
}

/** Seals the tail and continues as new. It returns only if the session is closing. */
export async function rollOver(run: Run, publish: () => void): Promise<void> {
  const { state, tail } = run;
  const isQuiet = (): boolean => allHandlersFinished() && run.errands.size === 0;
  let seals = 0;
  while (!state.closing) {
    // Under a flood the tail grows again during each seal, so a forced rollover carries a larger one.
    const carriedBytes = seals > 0 && isRolloverForced(run) ? IDLE_TAIL_BYTES : CARRIED_TAIL_BYTES;
    if (tail.bytes > carriedBytes) {
      await seal(run);
      seals += 1;
    } else if (run.mustRecheckDrift) {
      await recheckDrift(run);
    } else if (!isQuiet()) {
      await condition(() => isQuiet() || state.closing !== undefined);
    } else {
      // No await may come between reading the state and continuing, or a message could slip in and be lost.
      run.log(detachments(run));
      publish();
      const { memo } = workflowInfo();
      await makeContinueAsNewFunc({ workflowType: SESSION_WORKFLOW, memo })({
        loop: state.origin.loop,
        carried: readCarried(run.carried),
      });
    }
  }
}

async function seal(run: Run): Promise<void> {
  const { state, tail } = run;
  const input = { nonce: state.origin.nonce, sealed: tail.sealed, to: state.length };
  const options = { ...retries(0), startToCloseTimeout: '10 minutes', cancellationType: 'TRY_CANCEL' } as const;
  const work = (): Promise<readonly SegmentLink[]> => activity('seal', input, options);
  try {
    tail.dropSealed(await (follows(state, 'closeCancelsSeal') ? run.closable(work) : work()));
  } catch (error) {
    if (!isCancellation(error)) throw error;
  }
}

/** The next run hears nothing from this one's activities. It waits for their workers to bring the results by signal. */
function detachments({ state, inFlight }: Run): Entry[] {
  return [...inFlight.keys()].flatMap((call): Entry[] => {
    if (call === LOOP) return [];
    return [{ type: 'detached', call, timeoutMs: settingsOfTool(state.settings, callAt(state, call).tool).timeoutMs }];
  });
}
