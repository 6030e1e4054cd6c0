import { abridge, head } from '../../messages/text.js';
import { addUsage, NO_USAGE } from '../../messages/values.js';
import { verdictSignature } from '../frozen/ids.js';
import { REMEMBERED_UNKNOWNS } from '../frozen/thresholds.js';
import type { LogRecord } from '../log/entries.js';
import { isWork, leavesDoubt } from '../log/wait-entries.js';
import { present } from '../present.js';
import { approvalBasis } from '../state/pin.js';
import { keyOf, receiptOf, type Receipt } from '../state/receipts.js';
import { addByModel } from '../state/spending.js';
import { exchangeOf, remember, spend, type SessionState } from '../state/state.js';
import {
  callAt,
  callsIn,
  callWithRequest,
  factsOf,
  givenUpWork,
  idempotencyKeyOf,
  isBackground,
  moveCall,
  placeOf,
  type Call,
  type Delegation,
  type GivenUpWork,
} from './table.js';
import { wakeResult } from './waits.js';
import { noteApproved } from './workspace-rules.js';

type Of<Type extends LogRecord['type']> = Extract<LogRecord, { type: Type }>;
type CallRecord =
  Extract<LogRecord, { readonly call: number }> | Of<'decision' | 'settled' | 'answered' | 'late_result'>;

/** How much the state keeps of a background call's arguments and of why a call is held. Rollovers must carry both. */
const PREVIEW_BYTES = 512;
const ENDING_BYTES = 2_048;

/** The part of `apply` that follows a call from its turn to its result. */
export function applyToCall(state: SessionState, record: CallRecord): void {
  if (record.type === 'unchecked_result' && record.lateWork !== undefined)
    hearWork(state, record.lateWork, record.call);
  if (record.type === 'late_result') applyLateResult(state, record);
  else if ('call' in record) applyToRow(state, callAt(state, record.call), record);
  else if (record.type === 'decision') applyDecision(state, record);
  else if (record.type === 'answered')
    noteVerdict(state, record.id, { verdict: 'answered', signature: record.signature });
  else {
    const held = callWithRequest(state, record.id);
    noteVerdict(state, record.id, { verdict: record.rerun ? 'rerun' : 'settled', signature: record.signature });
    if (held) moveCall(state, held, { phase: 'ready', ...(record.rerun && { doubt: 'rerun' }) });
  }
}

function applyToRow(state: SessionState, call: Call, record: Extract<LogRecord, { readonly call: number }>): void {
  const { offset, digest, time } = record;
  switch (record.type) {
    case 'approval_waived': {
      const fingerprint = present(state.pin, 'pin').fingerprints.restore;
      moveCall(state, call, { phase: 'ready', consent: { kind: 'waived', fingerprint, valuesAt: state.valuesAt } });
      break;
    }
    case 'approval_requested':
      applyApprovalRequest(state, call, record);
      break;
    case 'approval_withdrawn': {
      const consent = call.consent?.kind === 'asked' ? { ...call.consent, withdrawn: record.id } : undefined;
      // An erasure also withdraws the approval of a call that waits, whose wake must then be approved.
      if (call.phase === 'asking') moveCall(state, call, { phase: 'ready', consent });
      else Object.assign(call, { consent });
      break;
    }
    case 'attempt_lost':
      expectAttempt(state, call);
      moveCall(state, call, { phase: 'ready', doubt: 'lost' });
      break;
    case 'held': {
      const request = {
        id: record.id,
        kind: 'unknown_outcome',
        since: time,
        reason: abridge(record.why, PREVIEW_BYTES),
      } as const;
      const ofWork = call.phase === 'held' ? call.ofWork : call.phase === 'woken' || undefined;
      expectAttempt(state, call);
      moveCall(state, call, { phase: 'held', request, ofWork, doubt: 'lost', requests: call.requests + 1 });
      break;
    }
    case 'detached':
      moveCall(state, call, { phase: 'detached', until: time + record.timeoutMs });
      break;
    case 'waiting':
      applyWaiting(state, call, record);
      break;
    case 'wait_ended':
      if (record.cause === 'cancelled') noteVerdict(state, record.id, { verdict: 'cancelled' });
      if (call.phase === 'waiting') applyWaitEnded(state, call, record);
      if (record.late) applyLateEnd(state, call, record);
      break;
    case 'delegated': {
      const delegation = { session: record.session, since: time, pending: [], usage: NO_USAGE };
      moveCall(state, call, { phase: 'delegated', delegation });
      exchangeOf(state).delegates += 1;
      break;
    }
    case 'delegate_report':
      if (call.phase === 'delegated') applyReport(state, call.delegation, record);
      break;
    case 'delegate_dismissed':
      if (call.phase === 'delegated') call.delegation.dismissed = true;
      break;
    case 'unchecked_result': {
      const quiet = call.phase === 'woken' ? call.quiet : undefined;
      moveCall(state, call, { phase: 'checking', entry: { offset, digest }, status: record.status, quiet });
      break;
    }
    case 'result':
      applyResult(state, call, record);
  }
}

function applyApprovalRequest(state: SessionState, call: Call, record: Of<'approval_requested'>): void {
  const { id, offset, digest, time, timeoutMs, reason, input, workspace } = record;
  // The state is carried through rollovers, so it keeps an input only if that is not much larger than the arguments.
  const fits = input && 'value' in input && JSON.stringify(input.value).length <= call.arguments.length + 256;
  const replaces = call.consent?.kind === 'asked' ? (call.consent.withdrawn ?? call.consent.request) : undefined;
  const shown = input && { inputAt: offset, ...(fits && { input: input.value }) };
  const basis = approvalBasis(present(state.pin, 'pin'), call.tool);
  moveCall(state, call, {
    phase: 'asking',
    request: {
      id,
      kind: 'approval',
      since: time,
      expiresAt: timeoutMs && time + timeoutMs,
      ...shown,
      replaces,
      reason,
      workspace,
    },
    requests: call.requests + 1,
    consent: {
      kind: 'asked',
      basis,
      request: id,
      shown: input && { offset, digest },
      snapshot: workspace?.snapshot,
      replacements: state.replacements,
    },
  });
}

function applyDecision(state: SessionState, { id, approved, arguments: text, offset, digest }: Of<'decision'>): void {
  const call = callWithRequest(state, id);
  const signature = text === undefined ? undefined : verdictSignature(text);
  noteVerdict(state, id, { verdict: approved ? 'approved' : 'denied', signature });
  if (call?.consent?.kind !== 'asked') return;
  const edit = { arguments: text, edit: { offset, digest }, consent: { ...call.consent, shown: undefined } };
  moveCall(state, call, { phase: 'ready', ...(text !== undefined && edit) });
}

function noteVerdict(state: SessionState, id: string, receipt: Receipt): void {
  state.receipts[keyOf('request', id)] = receipt;
  for (const { delegation } of callsIn(state, 'delegated')) {
    delegation.pending = delegation.pending.filter((pending) => pending.id !== id);
  }
}

function applyReport(state: SessionState, delegation: Delegation, record: Of<'delegate_report'>): void {
  const { pending, drift, usage, byModel } = record;
  // A report that 0.1.0 logged has no split by model.
  spend(state, addUsage(usage, delegation.usage, -1), byModel && addByModel(byModel, delegation.byModel, -1));
  Object.assign(delegation, { pending, drift, usage, byModel });
}

function applyWaiting(state: SessionState, call: Call, record: Of<'waiting'>): void {
  const { id, wait, wakes, snapshot, offset, digest, time } = record;
  const comesAt = wait.afterMs === undefined ? (wait.at ?? Infinity) : time + wait.afterMs;
  const timesOutAt = time + (wait.timeoutMs ?? Infinity);
  const end = { at: Math.min(comesAt, timesOutAt), cause: comesAt <= timesOutAt ? 'time' : 'timeout' } as const;
  const { kind, event, at, question, choices } = wait;
  const type = (wait.workflow ?? wait.activity)?.type;
  const open = { id, kind, event, at, question, choices, type, wakes, since: time, entry: { offset, digest } };
  const waiting = { phase: 'waiting', wait: { ...open, end: end.at === Infinity ? undefined : end } } as const;
  // The approval covers the call's own changes to the files.
  const consent = call.consent?.kind === 'asked' && snapshot ? { ...call.consent, snapshot } : call.consent;
  const changed = { ...waiting, consent, requests: call.requests + 1, doubt: undefined };
  stopExpecting(state, attemptReceipt(state, call));
  if (wait.background === undefined) {
    moveCall(state, call, changed);
    return;
  }
  // The call's row in the step stays until the next entry gives it its result.
  const preview = call.edit ? call.arguments : head(call.arguments, PREVIEW_BYTES);
  const place = { ...placeOf(state, call), ...(preview !== call.arguments && { truncated: true as const }) };
  const moved = { ...factsOf(call), ...changed, arguments: preview, ref: -offset, place };
  addToBackground(state, moved);
}

function applyWaitEnded(state: SessionState, call: Call & { phase: 'waiting' }, record: Of<'wait_ended'>): void {
  const { id, cause, offset, digest } = record;
  const { wait } = call;
  const taken = cause === 'event' ? (state.events?.findIndex(({ event }) => event === wait.event) ?? -1) : -1;
  if (taken >= 0) state.events?.splice(taken, 1);
  if (isWork(wait) && cause !== 'finished' && cause !== 'failed')
    state.receipts[keyOf('work', id)] = { work: givenUpWork(state, call, wait.entry) };
  // If an operator reruns work whose outcome is unknown, the attempt that asked for it runs again, with its own key.
  const isInDoubt = leavesDoubt(wait, cause);
  const wake = isInDoubt
    ? call.wake
    : { count: (call.wake?.count ?? 0) + 1, began: wait.entry, ended: { offset, digest } };
  const quiet = cause === 'cancelled' || undefined;
  const { status, text } = wakeResult(wait, record);
  const ending = { status, text: abridge(text, ENDING_BYTES) };
  if (wait.wakes && !isInDoubt && !quiet) moveCall(state, call, { phase: 'ready', lastWait: id, wake });
  else moveCall(state, call, { phase: 'woken', ending, quiet, lastWait: id, wake });
}

function applyLateEnd(state: SessionState, call: Call, record: Of<'wait_ended'>): void {
  const { id, offset, digest } = record;
  const began = present(hearWork(state, id)?.began, 'wait');
  const { status, text } = wakeResult({ kind: 'activity' }, record);
  const wake = { count: (call.wake?.count ?? 0) + 1, began, ended: { offset, digest } };
  moveCall(state, call, {
    phase: 'woken',
    ending: { status, text: abridge(text, ENDING_BYTES) },
    wake,
    doubt: undefined,
  });
}

/** Marks given-up work as heard, and gives what was remembered of it. With a `ref`, its call has a row again until it is checked. */
export function hearWork(state: SessionState, wait: string, ref?: number): GivenUpWork | undefined {
  const work = receiptOf(state, 'work', wait)?.work;
  if (!work) return undefined;
  state.receipts[keyOf('work', wait)] = {};
  if (ref !== undefined) {
    const { began, ...facts } = work;
    const row = { ...facts, ref, arguments: '', signature: '', requests: 0, phase: 'woken', quiet: true } as const;
    addToBackground(state, row);
  }
  return work;
}

/** The table lists the calls in the background first, oldest first. */
function addToBackground({ calls }: SessionState, call: Call): void {
  calls.splice(calls.filter(isBackground).length, 0, call);
}

function attemptReceipt(state: SessionState, call: Call): string {
  return keyOf('attempt', idempotencyKeyOf(state, call));
}

/** The call's attempt is given up, so a result that still comes from it is accepted, once. */
function expectAttempt(state: SessionState, call: Call): void {
  const wasHeard = call.phase === 'woken' || call.phase === 'checking' || (call.phase === 'held' && call.ofWork);
  if (!wasHeard) state.receipts[attemptReceipt(state, call)] = { awaited: { tool: call.tool, id: call.id } };
}

function stopExpecting({ receipts }: SessionState, key: string): void {
  if (key in receipts) receipts[key] = {};
}

function applyResult(state: SessionState, call: Call, { status, late }: Of<'result'>): void {
  const exchange = exchangeOf(state);
  if (status === 'ok') noteApproved(state, call);
  if (status === 'unknown') expectAttempt(state, call);
  if (late) stopExpecting(state, attemptReceipt(state, call));
  // A delegate that did not finish may have had effects all the same.
  const wasDelegated =
    call.phase === 'delegated' || (call.phase === 'checking' && state.pin?.manifest.delegates.includes(call.tool));
  if (status === 'unknown' || (wasDelegated && status === 'failed'))
    remember(exchange.unknown, call.signature, REMEMBERED_UNKNOWNS);
  state.calls.splice(state.calls.indexOf(call), 1);
  if (state.calls.every(isBackground)) exchange.step = undefined;
}

function applyLateResult(
  state: SessionState,
  { call: ref, wait, key, status, offset, digest }: Of<'late_result'>,
): void {
  stopExpecting(state, keyOf('attempt', key));
  if (ref !== undefined) {
    const call = callAt(state, ref);
    if (status === 'unknown') expectAttempt(state, call);
    state.calls.splice(state.calls.indexOf(call), 1);
  }
  if (wait === undefined) (state.untold ??= []).push({ offset, digest });
  else {
    state.queue.push({ id: wait, message: { offset, digest }, steer: false, isResult: true });
    state.receipts[keyOf('outcome', wait)] = {};
  }
}
