import type { z } from 'zod';
import { byteLength } from '../../../src/messages/text.js';
import { denial, isApprovalStale, isRequestVoid, nextRequestId, outsideResult } from './call-rules.js';
import { findCall, isBackground } from './calls.js';
import type { Entry, Pending } from '../../../src/session/log/entries.js';
import { LongloopError, refuseOver } from '../../../src/session/errors.js';
import { verdictSignature } from '../../../src/session/frozen/ids.js';
import { REFUSAL, refuseLargeSettlement } from './refusals.js';
import { OPEN_WAIT_BYTES, WAKE_VALUE_BYTES } from '../../../src/session/frozen/thresholds.js';
import { follows } from './versions.js';
import type { answerInput, decideInput, settleInput } from './inputs.js';
import type { SessionState, Verdict } from './state.js';
import { pendingOf } from './status.js';
import { endWait, waitBytes } from './waits.js';

// The rules for a person's answer to a request. Like those in commands.ts, each gives the entries to log, or throws.

/** Refuses the id of a request that an adoption has made void, and names the one that takes its place. */
function refuseReplaced(state: SessionState, id: string): void {
  const index = findCall(state, (call) =>
    call.request
      ? call.request.id === id && isRequestVoid(state, call)
      : call.withdrawn === id && isApprovalStale(state, call),
  );
  const next =
    index === undefined ? pendingOf(state).find(({ replaces }) => replaces === id)?.id : nextRequestId(state, index);
  if (next === undefined) return;
  const cause = `The request "${id}" is void, because its tool has changed since it was made.`;
  throw new LongloopError('conflict', `${cause} Review and decide "${next}" instead.`);
}

/** False if the request already has this very verdict. */
function isUndecided(
  state: SessionState,
  kind: Pending['kind'],
  id: string,
  verdict: Verdict,
  signature?: string,
): boolean {
  const [, earlier, earlierSignature] = state.verdicts.find(([other]) => other === id) ?? [];
  // What was settled under version 1 of the rules has no signature to compare.
  if (earlier === verdict && (earlierSignature === signature || (verdict === 'settled' && !earlierSignature)))
    return false;
  if (earlier) throw REFUSAL.decided(id, earlier === verdict ? `${earlier}, with other contents` : earlier);
  refuseReplaced(state, id);
  const pending = pendingOf(state).find((request) => request.id === id);
  if (!pending) throw REFUSAL.notPending(id);
  if (pending.kind !== kind) throw REFUSAL.wrongKind(id, pending.kind);
  return true;
}

/** The session's own call that a request is about. */
export function callWithRequest(state: SessionState, id: string): number | undefined {
  return findCall(state, ({ request }) => request?.id === id);
}

/** An expiry is logged when its timer fires, which a decision could overtake after the workers have been down. */
export function refuseExpired(state: SessionState, id: string, now: number): void {
  if (!pendingOf(state).some((request) => request.id === id && (request.expiresAt ?? Infinity) <= now)) return;
  throw new LongloopError('conflict', `The request "${id}" has expired. That counts as a denial, or as no answer.`);
}

/** With `arguments`, the caller must have had the tool's schema check them. */
export function onDecide(state: SessionState, input: z.infer<typeof decideInput>): Entry[] {
  const { id, approved, arguments: text } = input;
  if (
    !isUndecided(
      state,
      'approval',
      id,
      approved ? 'approved' : 'denied',
      text === undefined ? undefined : verdictSignature(text),
    )
  )
    return [];
  refuseOver(
    WAKE_VALUE_BYTES,
    byteLength(text ?? ''),
    'The text of the arguments',
    'Deny the call, and tell the model what to change.',
  );
  const own = callWithRequest(state, id);
  if (own !== undefined && !approved) return denial(state, own, id, input);
  if (own !== undefined && isBackground(own) && text !== undefined) {
    const subject = 'The text of the questions and edited arguments of all waits';
    refuseOver(OPEN_WAIT_BYTES, waitBytes(state, own, text), subject, 'Edit this call once others have ended.');
  }
  return [{ type: 'decision', ...input, edited: text === undefined ? undefined : own }];
}

export function onAnswer(state: SessionState, { id, answer, actor }: z.infer<typeof answerInput>): Entry[] {
  const signature = verdictSignature(answer);
  if (!isUndecided(state, 'question', id, 'answered', signature)) return [];
  refuseOver(WAKE_VALUE_BYTES, byteLength(answer), 'The answer', 'Give a shorter one.');
  const choices = pendingOf(state).find((request) => request.id === id)?.choices;
  if (choices && !choices.includes(answer)) {
    throw new LongloopError(
      'invalid_input',
      `answer: it must be one of ${choices.map((choice) => JSON.stringify(choice)).join(', ')}.`,
    );
  }
  const own = callWithRequest(state, id);
  const answered: Entry = { type: 'answered', id, answer, actor, signature };
  return own === undefined ? [answered] : [answered, ...endWait(state, own, { cause: 'answer', value: answer })];
}

export function onSettle(state: SessionState, input: z.infer<typeof settleInput>): Entry[] {
  const { id, result, failed = false, rerun = false, actor, reason } = input;
  const signature =
    !rerun && follows(state, 'verdictsHaveSignatures') ? verdictSignature([result ?? null, failed]) : undefined;
  if (!isUndecided(state, 'unknown_outcome', id, rerun ? 'rerun' : 'settled', signature)) return [];
  const settled: Entry = { type: 'settled', id, rerun, actor, reason, signature };
  if (rerun) return [settled];
  const content = typeof result === 'string' ? result : JSON.stringify(result);
  refuseLargeSettlement(byteLength(content));
  const own = callWithRequest(state, id);
  return own === undefined ? [settled] : [settled, outsideResult(state, own, failed ? 'failed' : 'ok', content)];
}
