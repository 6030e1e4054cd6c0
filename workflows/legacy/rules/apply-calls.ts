import { addUsage, NO_USAGE } from '../../../src/messages/values.js';
import { applyWaitEnded, applyWaiting } from './apply-waits.js';
import { callAt, callsWhere, delegations, idempotencyKeyOf } from './calls.js';
import type {
  ApprovalRequestEntry,
  DecisionEntry,
  LateResultEntry,
  LogRecord,
  Pending,
  Position,
  ResultEntry,
} from '../../../src/session/log/entries.js';
import { receiptKey, verdictSignature } from '../../../src/session/frozen/ids.js';
import { REMEMBERED_DECISIONS, REMEMBERED_MESSAGES, REMEMBERED_UNKNOWN_CALLS } from './thresholds.js';
import { approvalBasis } from '../../../src/session/state/pin.js';
import { present } from '../../../src/session/present.js';
import { addByModel } from '../../../src/session/state/spending.js';
import { exchangeOf, remember, spend, type Call, type SessionState } from './state.js';

type CallRecord = Extract<
  LogRecord,
  { readonly call: number } | { readonly type: 'decision' | 'settled' | 'answered' | 'late_result' }
>;

/** The part of `apply` that follows a call from its turn to its result. */
export function applyToCall(state: SessionState, record: CallRecord): void {
  switch (record.type) {
    case 'approval_waived':
      callAt(state, record.call).waivedUnder = state.pin?.fingerprints.restore;
      break;
    case 'approval_requested':
      applyApprovalRequest(state, record);
      break;
    case 'approval_withdrawn':
      Object.assign(callAt(state, record.call), { request: undefined, withdrawn: record.id });
      break;
    case 'held': {
      const call = callAt(state, record.call);
      call.requests += 1;
      call.request = { id: record.id, kind: 'unknown_outcome', since: record.time };
      giveUp(state, record.call);
      break;
    }
    case 'decision':
      applyDecision(state, record);
      break;
    case 'answered':
      applyVerdict(state, [record.id, 'answered', record.signature]);
      break;
    case 'waiting':
      stopExpecting(state, idempotencyKeyOf(state, record.call));
      applyWaiting(state, record);
      break;
    case 'wait_ended':
      if (record.cause === 'cancelled') applyVerdict(state, [record.id, 'cancelled']);
      if (!callAt(state, record.call).delegation) applyWaitEnded(state, record);
      break;
    case 'settled': {
      const verdict = record.rerun ? 'rerun' : 'settled';
      applyVerdict(state, record.signature ? [record.id, verdict, record.signature] : [record.id, verdict]);
      break;
    }
    case 'attempt_lost':
      giveUp(state, record.call);
      break;
    case 'detached':
      callAt(state, record.call).detachedUntil = record.time + record.timeoutMs;
      break;
    case 'delegated':
      callAt(state, record.call).delegation = {
        session: record.session,
        since: record.time,
        pending: [],
        usage: NO_USAGE,
      };
      exchangeOf(state).delegates += 1;
      break;
    case 'delegate_report':
      applyReport(state, record);
      break;
    case 'unchecked_result':
      callAt(state, record.call).unchecked = {
        entry: { offset: record.offset, digest: record.digest },
        status: record.status,
      };
      break;
    case 'delegate_dismissed':
      present(callAt(state, record.call).delegation, 'delegate').dismissed = true;
      break;
    case 'result':
      applyResult(state, record);
      break;
    case 'late_result':
      applyLateResult(state, record);
      break;
  }
}

function applyReport(state: SessionState, record: LogRecord & { type: 'delegate_report' }): void {
  const { pending, drift, usage, byModel } = record;
  const delegation = present(callAt(state, record.call).delegation, 'delegate');
  const { cost, unpricedTokens, ...tokens } = addUsage(usage, delegation.usage, -1);
  // A report that was logged under the first rules has no split, and those rules count no cost.
  if (byModel) spend(state, { ...tokens, cost, unpricedTokens }, addByModel(byModel, delegation.byModel, -1));
  else spend(state, tokens);
  Object.assign(delegation, { pending, drift, usage, byModel });
}

/** The state is carried through rollovers, so it keeps a request's input only if that is not much larger than its arguments. */
function shownInput({ arguments: text }: Call, { input, offset }: ApprovalRequestEntry & Position): Partial<Pending> {
  if (!input) return {};
  const fits = 'value' in input && JSON.stringify(input.value).length <= text.length + 256;
  return { inputAt: offset, ...(fits && { input: input.value }) };
}

function applyApprovalRequest(state: SessionState, record: ApprovalRequestEntry & LogRecord): void {
  const { id, time, timeoutMs, reason } = record;
  const call = callAt(state, record.call);
  const times = { since: time, expiresAt: timeoutMs && time + timeoutMs };
  call.requests += 1;
  call.request = { id, kind: 'approval', ...times, ...shownInput(call, record), replaces: call.withdrawn, reason };
  call.basis = approvalBasis(present(state.pin, 'pin'), call.tool);
  if (record.input) call.shown = { offset: record.offset, digest: record.digest };
}

function applyDecision(state: SessionState, record: DecisionEntry & LogRecord): void {
  const { id, approved, arguments: text, edited, offset, digest } = record;
  if (text === undefined) applyVerdict(state, [id, approved ? 'approved' : 'denied']);
  else applyVerdict(state, [id, 'approved', verdictSignature(text)]);
  if (edited === undefined || text === undefined) return;
  Object.assign(callAt(state, edited), { arguments: text, edit: { offset, digest }, shown: undefined });
}

function applyLateResult(state: SessionState, record: LateResultEntry & LogRecord): void {
  const { call, wait, key, status, offset, digest } = record;
  stopExpecting(state, key);
  if (call !== undefined) {
    if (status === 'unknown') giveUp(state, call);
    state.background = state.background?.filter(({ ref }) => ref !== call);
  }
  if (wait === undefined) (state.untold ??= []).push({ offset, digest });
  else {
    state.queue.push({ id: wait, message: { offset, digest }, steer: false, isResult: true });
    remember(state.receipts, [receiptKey(wait), key], REMEMBERED_MESSAGES);
  }
}

function giveUp(state: SessionState, index: number): void {
  const call = callAt(state, index);
  const key = idempotencyKeyOf(state, index);
  call.doubt = 'lost';
  call.detachedUntil = undefined;
  stopExpecting(state, key);
  if (!call.workInDoubt) remember((state.givenUp ??= []), [key, call.tool, call.id], REMEMBERED_UNKNOWN_CALLS);
}

function stopExpecting(state: SessionState, key: string): void {
  state.givenUp &&= state.givenUp.filter(([other]) => other !== key);
}

function applyVerdict(state: SessionState, remembered: SessionState['verdicts'][number]): void {
  const [id, verdict] = remembered;
  remember(state.verdicts, remembered, REMEMBERED_DECISIONS);
  for (const [, call] of callsWhere(state, ({ request }) => request?.id === id)) {
    call.request = undefined;
    if (verdict === 'rerun') Object.assign(call, { doubt: 'rerun', workInDoubt: undefined });
  }
  for (const [, delegation] of delegations(state)) {
    delegation.pending = delegation.pending.filter((pending) => pending.id !== id);
  }
}

function applyResult(state: SessionState, result: ResultEntry): void {
  const exchange = exchangeOf(state);
  const call = callAt(state, result.call);
  if (result.status === 'unknown') giveUp(state, result.call);
  if (result.late) stopExpecting(state, idempotencyKeyOf(state, result.call));
  call.done = true;
  // A delegate that did not finish may have had effects all the same.
  const inDoubt = result.status === 'unknown' || (call.delegation !== undefined && result.status === 'failed');
  if (inDoubt) remember(exchange.unknown, call.signature, REMEMBERED_MESSAGES);
  if (exchange.step?.calls.every(({ done }) => done)) exchange.step = undefined;
}
