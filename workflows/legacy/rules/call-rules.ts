import { messageToJson } from '../../../src/messages/codecs.js';
import { toolResult, type Json } from '../../../src/messages/values.js';
import { callAt, idempotencyKeyOf, isBackground, isEnding, placeOf } from './calls.js';
import { checkedEntries } from './check-rules.js';
import type {
  Attribution,
  Entry,
  ResultBody,
  ResultEntry,
  ResultStatus,
  Stored,
} from '../../../src/session/log/entries.js';
import { requestId } from '../../../src/session/frozen/ids.js';
import { NOT_RUN, RESULT_UNCHECKED, UNKNOWN_OUTCOME, WAKE_NOT_RUN, WHY } from '../../../src/session/frozen/texts.js';
import { follows } from './versions.js';
import type { CallOutcome } from '../../../src/session/protocol/outcomes.js';
import { approvalBasis, hasChecks, modePolicy, toolPolicy } from '../../../src/session/state/pin.js';
import { present } from '../../../src/session/present.js';
import { settingsOfTool, type Settings } from '../../../src/session/state/settings.js';
import { exchangeOf, type Call, type SessionState } from './state.js';

/** Work on one call, which runs beside the work on its siblings. */
export interface CallAction {
  readonly kind: 'screen' | 'run' | 'check' | 'delegate' | 'dismiss';
  readonly call: number;
}

export function textBody(callId: string, content: string): ResultBody {
  return { message: messageToJson(toolResult(callId, content)) };
}

/** A call's result. That of a background call starts an exchange, unless `quietly` is set or the session is closing. */
export function resultOf(
  state: SessionState,
  ref: number,
  result: Omit<ResultEntry, 'type' | 'call' | 'tool'>,
  quietly = false,
): Entry {
  const { tool, lastWait, wait } = callAt(state, ref);
  if (!isBackground(ref)) return { type: 'result', call: ref, tool, ...result };
  const { status, body, state: changes } = result;
  const id = quietly || state.closing ? undefined : (wait?.id ?? lastWait);
  return {
    type: 'late_result',
    key: idempotencyKeyOf(state, ref),
    tool,
    status,
    body,
    call: ref,
    wait: id,
    state: changes,
  };
}

export function resultEntry(
  state: SessionState,
  ref: number,
  status: ResultStatus,
  content: string,
  quietly = false,
): Entry {
  return resultOf(state, ref, { status, body: { value: textBody(callAt(state, ref).id, content) } }, quietly);
}

/** A result whose text did not come through the tool's activity, but from an operator, a delegate or a wait. */
export function outsideResult(
  state: SessionState,
  ref: number,
  status: ResultStatus,
  content: string | Stored<ResultBody>,
): Entry {
  const { id, tool } = callAt(state, ref);
  const body = typeof content === 'string' ? { value: textBody(id, content) } : content;
  if (hasChecks(state.pin, 'result')) return { type: 'unchecked_result', call: ref, tool, status, body };
  return resultOf(state, ref, { status, body });
}

export function unknownResult(state: SessionState, index: number, why: string): Entry {
  return resultEntry(state, index, 'unknown', UNKNOWN_OUTCOME(why));
}

/** The result of a call that will not be started, which is unknown if an earlier attempt was lost. */
export function notRun(state: SessionState, index: number, why: string, status: ResultStatus = 'not_run'): Entry {
  const { doubt, detachedUntil, wake, unchecked } = callAt(state, index);
  if (unchecked) return resultEntry(state, index, unchecked.status, RESULT_UNCHECKED(why));
  if (detachedUntil !== undefined) return unknownResult(state, index, why);
  if (wake && !doubt) return resultEntry(state, index, status === 'not_run' ? 'failed' : status, WAKE_NOT_RUN(why));
  return doubt
    ? unknownResult(state, index, WHY.lostAndNotRepeated(why))
    : resultEntry(state, index, status, NOT_RUN(why));
}

export function denial(state: SessionState, index: number, id: string, { actor, reason }: Attribution): Entry[] {
  return [{ type: 'decision', id, approved: false, actor, reason }, notRun(state, index, WHY.denied(reason), 'denied')];
}

export function nextRequestId(state: SessionState, index: number): string {
  return requestId(idempotencyKeyOf(state, index), callAt(state, index).requests);
}

/** True if an adoption has changed the tool since approval was last asked for, so that it must be asked again. */
export function isApprovalStale({ pin }: SessionState, { basis, tool }: Call): boolean {
  return basis !== undefined && basis !== approvalBasis(present(pin, 'pin'), tool);
}

function approvalRequest(state: SessionState, index: number, input?: Stored<Json>, reason?: string): Entry {
  const { tool } = callAt(state, index);
  const timeoutMs = settingsOfTool(state.settings, tool).approvalTimeoutMs;
  return { type: 'approval_requested', call: index, id: nextRequestId(state, index), tool, timeoutMs, input, reason };
}

/** The model is told, unless the tool holds its unknown outcomes for an operator. */
export function unknownOutcome(state: SessionState, index: number, why: string): Entry {
  const { tool } = callAt(state, index);
  return settingsOfTool(state.settings, tool).hold && !isEnding(state, index)
    ? { type: 'held', call: index, id: nextRequestId(state, index), tool, why }
    : unknownResult(state, index, why);
}

/** What to do about a call that has no result, waits for nobody and has nothing in flight. */
export function nextForCall(state: SessionState, settings: Settings, index: number): CallAction | Entry {
  const pin = present(state.pin, 'pin');
  const call = callAt(state, index);
  if (call.unchecked) return { kind: 'check', call: index };
  const { mode } = placeOf(state, index);
  const early = call.lastWait ? undefined : beforeFirstRun(state, settings, index);
  if (early) return early;

  const policy = toolPolicy(pin, call.tool);
  const offered =
    modePolicy(pin, mode)?.tools.includes(call.tool) === true ||
    pin.foundTools.some(({ name, modes }) => name === call.tool && modes.includes(mode));
  if (!policy || !offered) return notRun(state, index, WHY.noSuchTool, 'failed');
  if (call.doubt === 'lost' && policy.retry !== 'idempotent') {
    return unknownOutcome(state, index, WHY.lostAndNoLongerIdempotent);
  }
  if (isApprovalStale(state, call)) {
    return follows(state, 'adoptionWithdrawsRequests')
      ? { kind: 'screen', call: index }
      : approvalRequest(state, index);
  }
  if (call.basis !== undefined) return { kind: 'run', call: index };
  const cleared = policy.approval === 'never' || call.waivedUnder === pin.fingerprints.restore;
  return { kind: cleared ? 'run' : 'screen', call: index };
}

/** The exchange's limits apply when a call first runs, and not to its wakes. A call to a delegate is handed over. */
function beforeFirstRun(state: SessionState, settings: Settings, index: number): CallAction | Entry | undefined {
  const exchange = exchangeOf(state);
  const call = callAt(state, index);
  const { limits } = settings;
  if (present(exchange.step, 'step').callsBefore + index >= limits.calls)
    return notRun(state, index, WHY.callLimit(limits.calls));
  if (exchange.unknown.includes(call.signature) && call.doubt !== 'rerun')
    return notRun(state, index, 'the same call was made earlier in this exchange, and its outcome is unknown.');
  if (!state.pin?.manifest.delegates.includes(call.tool) || call.doubt) return undefined;

  const depth = maxDepth(state, settings);
  if (exchange.delegates >= limits.delegates) return notRun(state, index, WHY.delegateLimit(limits.delegates));
  if ((state.origin.parent?.depth ?? 0) >= depth) return notRun(state, index, WHY.depthLimit(depth));
  return { kind: isApprovalStale(state, call) ? 'screen' : 'delegate', call: index };
}

export function maxDepth(state: SessionState, settings: Settings): number {
  return Math.min(settings.limits.depth, state.origin.parent?.maxDepth ?? Infinity);
}

/** The entries for what an activity has answered about a call. */
export function afterCall(state: SessionState, call: number, outcome: CallOutcome): Entry[] {
  const lost: Entry[] = outcome.kind === 'screened' && outcome.retried ? [{ type: 'attempt_lost', call }] : [];
  return [...checkedEntries(outcome.checked, callAt(state, call).tool, call), ...lost, entryFor(state, call, outcome)];
}

function entryFor(state: SessionState, call: number, outcome: CallOutcome): Entry {
  const { doubt, unchecked, basis } = callAt(state, call);
  const isRefused = outcome.checked?.some(({ on, verdict }) => on === 'call' && verdict === 'refuse');
  switch (outcome.kind) {
    case 'result':
      if (outcome.status === 'failed' && doubt === 'lost' && !unchecked) {
        return unknownOutcome(state, call, WHY.lostThenFailed);
      }
      return resultOf(state, call, { status: outcome.status, body: outcome.body, state: outcome.state });
    case 'not_run':
      return notRun(state, call, outcome.why, isRefused ? 'denied' : 'failed');
    case 'unknown':
      return unknownOutcome(state, call, outcome.why);
    case 'screened':
      // Once a person has been asked, only a person can let the call run.
      return outcome.needsApproval || basis !== undefined
        ? approvalRequest(state, call, outcome.input, outcome.reason)
        : { type: 'approval_waived', call };
  }
}

/** True if the call is listed as waiting for an approval that would no longer let it run. */
export function isRequestVoid(state: SessionState, call: Call): boolean {
  return (
    follows(state, 'adoptionWithdrawsRequests') && call.request?.kind === 'approval' && isApprovalStale(state, call)
  );
}
