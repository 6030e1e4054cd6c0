import type { z } from 'zod';
import { LongloopError, refuseOver } from '../errors.js';
import { verdictSignature } from '../frozen/ids.js';
import { WHY } from '../frozen/texts.js';
import { OPEN_WAIT_BYTES } from '../frozen/thresholds.js';
import type { Attribution, Entry, Pending } from '../log/entries.js';
import { refuseLargeAnswer, refuseLargeArguments, refuseLargeResult } from '../protocol/input-sizes.js';
import type { answerInput, decideInput, settleInput } from '../protocol/inputs.js';
import { receiptOf, type Verdict } from '../state/receipts.js';
import type { SessionState } from '../state/state.js';
import { pendingOf } from '../views/status.js';
import { isApprovalStale } from './call-rules.js';
import { nextRequestId, notRun, textResult, underChecks } from './results.js';
import { callWithRequest, isBackground, type Call } from './table.js';
import { endWait, waitBytes } from './waits.js';

// The rules for a person's answer to a request. Like those in commands.ts, each gives the entries to log, or throws.

const WAY_OUT = {
  unknown_outcome: 'an unknown outcome: settle it',
  approval: 'an approval: decide it',
  question: 'a question: answer it',
};

/** The id of the call's approval request that an adoption has made void, until another takes its place. */
export function voidRequestOf(state: SessionState, call: Call): string | undefined {
  if (call.consent?.kind !== 'asked' || !isApprovalStale(state, call)) return undefined;
  return call.phase === 'asking' ? call.request.id : call.consent.withdrawn;
}

function refuseReplaced(state: SessionState, id: string): void {
  const call = state.calls.find((one) => voidRequestOf(state, one) === id);
  const next = call ? nextRequestId(state, call) : pendingOf(state).find(({ replaces }) => replaces === id)?.id;
  if (next === undefined) return;
  const cause = `The request "${id}" is void, because what it asks about has changed since it was made.`;
  throw new LongloopError('conflict', `${cause} Review and decide "${next}" instead.`);
}

/** Gives the request, or undefined if it already has this very verdict. */
function undecided(
  state: SessionState,
  kind: Pending['kind'],
  id: string,
  verdict: Verdict,
  signature?: string,
): Pending | undefined {
  const earlier = receiptOf(state, 'request', id);
  // What 0.1.0 settled has no signature to compare.
  const isSame = earlier?.signature === signature || (verdict === 'settled' && !earlier?.signature);
  if (earlier?.verdict === verdict && isSame) return undefined;
  if (earlier?.verdict) {
    const how = earlier.verdict === verdict ? `${verdict}, with other contents` : earlier.verdict;
    throw new LongloopError('conflict', `The request "${id}" was already decided: ${how}.`);
  }
  refuseReplaced(state, id);
  const pending = pendingOf(state).find((request) => request.id === id);
  if (!pending) throw new LongloopError('not_found', `No request "${id}" is pending. The status lists those that are.`);
  if (pending.kind !== kind)
    throw new LongloopError('invalid_input', `The request "${id}" is ${WAY_OUT[pending.kind]}.`);
  return pending;
}

/** An expiry is logged when its timer fires, which a decision could overtake after the workers have been down. */
export function refuseExpired(state: SessionState, id: string, now: number): void {
  if (!pendingOf(state).some((request) => request.id === id && (request.expiresAt ?? Infinity) <= now)) return;
  throw new LongloopError('conflict', `The request "${id}" has expired. That counts as a denial, or as no answer.`);
}

/** A person's reason goes to the model, so the result checks see it first. */
export function denial(
  state: SessionState,
  call: Call,
  id: string,
  { actor, reason }: Attribution,
  byPerson = true,
): Entry[] {
  const result = notRun(state, call, WHY.denied(reason), 'denied');
  return [
    { type: 'decision', id, approved: false, actor, reason },
    byPerson && reason ? underChecks(state, call, result) : result,
  ];
}

/** With `arguments`, the caller must have had the tool's schema check them. */
export function onDecide(state: SessionState, input: z.infer<typeof decideInput>): Entry[] {
  const { id, approved, arguments: text } = input;
  const signature = text === undefined ? undefined : verdictSignature(text);
  if (!undecided(state, 'approval', id, approved ? 'approved' : 'denied', signature)) return [];
  refuseLargeArguments(text);
  const own = callWithRequest(state, id);
  if (own && !approved) return denial(state, own, id, input);
  if (own && isBackground(own) && text !== undefined) {
    const subject = 'The text of the questions and edited arguments of all waits';
    refuseOver(OPEN_WAIT_BYTES, waitBytes(state, own, text), subject, 'Edit this call once others have ended.');
  }
  return [{ type: 'decision', ...input, edited: text === undefined ? undefined : own?.ref }];
}

export function onAnswer(state: SessionState, { id, answer, actor }: z.infer<typeof answerInput>): Entry[] {
  const signature = verdictSignature(answer);
  const question = undecided(state, 'question', id, 'answered', signature);
  if (!question) return [];
  refuseLargeAnswer(answer);
  if (question.choices && !question.choices.includes(answer)) {
    const choices = question.choices.map((choice) => JSON.stringify(choice)).join(', ');
    throw new LongloopError('invalid_input', `answer: it must be one of ${choices}.`);
  }
  const own = callWithRequest(state, id);
  const answered: Entry = { type: 'answered', id, answer, actor, signature };
  return own?.phase === 'waiting' ? [answered, ...endWait(state, own, { cause: 'answer', value: answer })] : [answered];
}

export function onSettle(state: SessionState, input: z.infer<typeof settleInput>): Entry[] {
  const { id, result, failed = false, rerun = false, actor, reason } = input;
  const signature = rerun ? undefined : verdictSignature([result ?? null, failed]);
  if (!undecided(state, 'unknown_outcome', id, rerun ? 'rerun' : 'settled', signature)) return [];
  const settled: Entry = { type: 'settled', id, rerun, actor, reason, signature };
  if (rerun) return [settled];
  const content = typeof result === 'string' ? result : JSON.stringify(result);
  refuseLargeResult(content);
  const own = callWithRequest(state, id);
  return own
    ? [settled, underChecks(state, own, textResult(state, own, failed ? 'failed' : 'ok', content))]
    : [settled];
}
