import { messageToJson } from '../../messages/codecs.js';
import { toolResult } from '../../messages/values.js';
import { requestId } from '../frozen/ids.js';
import { NOT_RUN, RESULT_UNCHECKED, UNKNOWN_OUTCOME, WAKE_NOT_RUN, WHY, WORKSPACE_TEXT } from '../frozen/texts.js';
import type { Entry, LateResultEntry, ResultBody, ResultEntry, ResultStatus } from '../log/entries.js';
import { hasChecks } from '../state/pin.js';
import { settingsOfTool } from '../state/settings.js';
import type { SessionState } from '../state/state.js';
import { accessOf } from '../state/workspace.js';
import { idempotencyKeyOf, isBackground, isEnding, type Call } from './table.js';
import { isContained } from './workspace-rules.js';

// The entries by which a call ends.

type Result = ResultEntry | LateResultEntry;

export function textBody(callId: string, content: string): ResultBody {
  return { message: messageToJson(toolResult(callId, content)) };
}

/** A call's result. That of a background call starts an exchange, unless its wait was cancelled or the session is closing. */
export function resultOf(state: SessionState, call: Call, result: Omit<ResultEntry, 'type' | 'call' | 'tool'>): Result {
  const { ref, tool } = call;
  if (!isBackground(call)) return { type: 'result', call: ref, tool, ...result };
  const { status, body, state: changes, snapshot } = result;
  const wait = state.closing || ('quiet' in call && call.quiet) ? undefined : call.lastWait;
  return {
    type: 'late_result',
    key: idempotencyKeyOf(state, call),
    tool,
    status,
    body,
    call: ref,
    wait,
    state: changes,
    snapshot,
  };
}

export function textResult(state: SessionState, call: Call, status: ResultStatus, content: string): Result {
  return resultOf(state, call, { status, body: { value: textBody(call.id, content) } });
}

/** For a result whose text did not come through the tool's activity, but from a person, a delegate or a wait. */
export function underChecks(state: SessionState, { ref, tool }: Call, result: Result): Entry {
  const { status, body, snapshot } = result;
  return hasChecks(state.pin, 'result')
    ? { type: 'unchecked_result', call: ref, tool, status, body, snapshot }
    : result;
}

export function unknownResult(state: SessionState, call: Call, why: string): Result {
  if (isContained(state, call.tool)) return textResult(state, call, 'failed', WORKSPACE_TEXT.cutOff(why));
  const wrote = accessOf(state.pin, call.tool) === 'write' && !call.lastWait;
  return textResult(state, call, 'unknown', UNKNOWN_OUTCOME(why) + (wrote ? WORKSPACE_TEXT.rolledBack : ''));
}

export function nextRequestId(state: SessionState, call: Call): string {
  return requestId(idempotencyKeyOf(state, call), call.requests);
}

/** The model is told, unless the tool holds its unknown outcomes for an operator. */
export function unknownOutcome(state: SessionState, call: Call, why: string): Entry {
  const { ref, tool } = call;
  return settingsOfTool(state.settings, tool).hold && !isEnding(state, call) && !isContained(state, tool)
    ? { type: 'held', call: ref, id: nextRequestId(state, call), tool, why }
    : unknownResult(state, call, why);
}

/** The result of a call that will not be started, which is unknown if an earlier attempt was lost. */
export function notRun(state: SessionState, call: Call, why: string, status: ResultStatus = 'not_run'): Result {
  if (call.phase === 'checking') return textResult(state, call, call.status, RESULT_UNCHECKED(why));
  if (call.phase === 'woken' && call.ending) {
    const text = hasChecks(state.pin, 'result') ? RESULT_UNCHECKED(why) : call.ending.text;
    return textResult(state, call, call.ending.status, text);
  }
  if (call.phase === 'detached') return unknownResult(state, call, why);
  if (call.doubt) return unknownResult(state, call, WHY.lostAndNotRepeated(why));
  if (call.wake) return textResult(state, call, status === 'not_run' ? 'failed' : status, WAKE_NOT_RUN(why));
  return textResult(state, call, status, NOT_RUN(why));
}
