import type { z } from 'zod';
import { callWithRequest, delegateWithRequest } from '../src/session/calls/table.js';
import { checkedEntries } from '../src/session/rules/check-rules.js';
import { DriftError, LongloopError, type ErrorCode } from '../src/session/errors.js';
import type { decideInput, Envelope } from '../src/session/protocol/inputs.js';
import type { Aborted, CallOutcome, Failed } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { onDecide } from '../src/session/calls/verdicts.js';
import { CHECK, outcomeOfFailure } from './activities.js';
import { receiptOf } from '../src/session/state/receipts.js';
import { guarded } from './guard.js';
import type { Run } from './run.js';
import { callInput, notStarted, screeningOptions } from './call-steps.js';

type Edit = z.infer<typeof decideInput> & { readonly arguments: string };

const CHECK_FAILED = 'The arguments could not be checked, so nothing was decided';

/** Approves a call with other arguments, once its tool's schema and the loop's checks have accepted them. Until then the request stays. */
export async function approveWithEdit(run: Run, edit: Edit, envelope: Envelope, refuseLate: () => void): Promise<void> {
  const { state } = run;
  const entries = onDecide(state, edit);
  if (entries.length === 0) return;
  const delegate = delegateWithRequest(state, edit.id)?.delegation.session;
  if (delegate !== undefined) {
    // Only the delegate has the call, and a signal could not bring its refusal back.
    const refusal = await run
      .activity('decideInDelegate', { nonce: state.origin.nonce, delegate, edit, envelope }, CHECK)
      .catch(outcomeOfFailure);
    if (refusal.kind === 'failed') throw new LongloopError(refusal.error.code as ErrorCode, refusal.error.message);
    if (!receiptOf(state, 'request', edit.id)) run.log(entries);
    return;
  }

  const { ref, tool } = present(callWithRequest(state, edit.id), 'request');
  const { pin } = state;
  const answer: { outcome?: CallOutcome | Failed | Aborted } = {};
  await guarded(run, 'screenCall', {
    input: { ...callInput(run, ref), arguments: edit.arguments },
    options: screeningOptions(run, ref),
    inBackground: true,
    onFailure(failure) {
      answer.outcome = outcomeOfFailure(failure);
      return notStarted(failure);
    },
    conclude(outcome) {
      answer.outcome ??= outcome;
    },
  });
  refuseLate();
  const { outcome } = answer;
  const decided = onDecide(state, edit);
  if (outcome?.kind === 'not_run') {
    run.log(checkedEntries(outcome.checked, tool, ref));
    throw new LongloopError('invalid_input', `arguments: the call would not run, since ${outcome.why}`);
  }
  if (outcome?.kind === 'failed')
    throw new LongloopError('tools_unavailable', `${CHECK_FAILED}: ${outcome.error.message}`);
  if (state.blocked) throw new DriftError(state.blocked.drift);
  if (outcome?.kind !== 'screened' || state.pin !== pin)
    throw new LongloopError('conflict', `${CHECK_FAILED}. Try again.`);
  const { input, told } = outcome;
  run.log(decided.map((entry) => (entry.type === 'decision' ? { ...entry, input, told } : entry)));
}
