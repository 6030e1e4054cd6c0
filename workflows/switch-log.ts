import { ApplicationFailure } from '@temporalio/workflow';
import { childrenOf } from '../src/session/calls/children.js';
import { callsIn } from '../src/session/calls/table.js';
import { LongloopError } from '../src/session/errors.js';
import { ERASED, ERASED_REPEAT } from '../src/session/log/erasure.js';
import { refuseIfClosing } from '../src/session/rules/commands.js';
import type { Carried } from '../src/session/state/carried.js';
import { keyOf, type ReceiptKind } from '../src/session/state/receipts.js';
import { CHECK, outcomeOfFailure } from './activities.js';
import { guardOf } from './guard.js';
import { isQuiet } from './rollover.js';
import type { Run } from './run.js';

// An erasure writes a copy of the log outside the workflow. The session then goes on from that copy, as a new run.

/** Work in flight, a delegate or the team's workflow could write the text back, and each goes by the old incarnation. */
function isBusy({ state, inFlight, intake }: Run): boolean {
  return inFlight.size + childrenOf(state).length + callsIn(state, 'detached').length > 0 || intake.hasBacklog;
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
  const misfit = await run
    .activity('misfitOf', input, { ...CHECK, scheduleToStartTimeout: '5 seconds' })
    .catch(outcomeOfFailure);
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

/** Gives the copy once the run can go on from it. It drops a copy that the log has outgrown. */
export function readyCopy(run: Run): Carried | undefined {
  if (run.logCopy?.from !== run.state.digest) run.logCopy = undefined;
  return run.logCopy && isQuiet(run) && !isBusy(run) ? run.logCopy.carried : undefined;
}

/** History keeps an update that is accepted, though it changes nothing. So a repeat of what held an erased text is refused. */
export function refuseErasedRepeat({ state }: Run, kind: ReceiptKind | undefined, id: string | undefined): void {
  if (!kind || id === undefined || !state.erasedIds?.includes(keyOf(kind, id))) return;
  if (kind === 'request') throw new LongloopError('conflict', `The request "${id}" was already decided.`);
  const message = `The session already has the ${kind} "${id}", from which a text was erased. Do not send it again.`;
  throw ApplicationFailure.nonRetryable(message, 'conflict', ERASED_REPEAT);
}
