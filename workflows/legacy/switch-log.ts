import { allHandlersFinished, condition, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import { findCall } from './rules/calls.js';
import { readCarried } from '../../src/session/state/carried.js';
import type { Carried } from './rules/carried.js';
import { refuseIfClosing } from './rules/commands.js';
import { ERASED } from '../../src/session/log/erasure.js';
import { LongloopError } from '../../src/session/errors.js';
import { MEMO_KEY, memoOf } from './rules/memo.js';
import { SESSION_WORKFLOW } from './rules/names.js';
import type { Call } from './rules/state.js';
import { isWork } from './rules/waits.js';
import { activity, CHECK, outcomeOfFailure } from '../activities.js';
import { guardOf } from './guard.js';
import type { Run } from './run.js';

// An erasure writes a copy of the log outside the workflow. The session then goes on from that copy, as a new run.

/** Work in flight, a delegate or the team's workflow could write the text back, and each goes by the old incarnation. */
function isBusy({ state, inFlight, intake }: Run): boolean {
  const works = ({ delegation, detachedUntil, wait }: Call): unknown =>
    delegation ?? detachedUntil ?? (wait && isWork(wait));
  return inFlight.size > 0 || intake.hasBacklog || findCall(state, works) !== undefined;
}

export function refuseSwitch(run: Run): void {
  refuseIfClosing(run.state);
  if (!isBusy(run)) return;
  throw new LongloopError(
    'busy',
    'The session has work in flight, so nothing was erased. Wait for it, or interrupt it.',
  );
}

/** A session whose schemas refuse its context or state is blocked, so an erasure that would do that is refused. */
export async function refuseMisfit(run: Run, { state: { origin, values = {} } }: Carried): Promise<void> {
  const before = [run.state.origin.context, run.state.values ?? {}];
  if (JSON.stringify(before) === JSON.stringify([origin.context, values])) return;
  const input = { ...guardOf(run), context: origin.context, values };
  const misfit = await activity('misfitOf', input, { ...CHECK, scheduleToStartTimeout: '5 seconds' }).catch(
    outcomeOfFailure,
  );
  run.countActivity();
  if (!misfit) return;
  throw 'field' in misfit
    ? new LongloopError(
        'invalid_input',
        `Nothing was erased, since the loop's schema refuses the ${misfit.field} with ${ERASED} in it. Deploy a schema that allows that, or delete the session.`,
      )
    : new LongloopError(
        'tools_unavailable',
        'Nothing was erased. The text is in the context or the state, so a worker that has the loop must check the result. Start one.',
      );
}

/** Continues as new from the copy. It returns, and so drops the copy, if the log has grown since that was made. */
export async function switchLog(run: Run, { from, carried }: NonNullable<Run['logCopy']>): Promise<void> {
  await condition(() => allHandlersFinished() && run.errands.size === 0);
  if (run.state.digest === from && !isBusy(run)) {
    const memo = { ...workflowInfo().memo, [MEMO_KEY]: memoOf(carried.state, 0) };
    await makeContinueAsNewFunc({ workflowType: SESSION_WORKFLOW, memo })({
      loop: run.state.origin.loop,
      carried: readCarried(carried),
    });
  }
  run.logCopy = undefined;
}
