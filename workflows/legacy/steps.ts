import type { ActivityOptions } from '@temporalio/workflow';
import type { ModelCallInput } from '../../activities/model-call.js';
import type { CallInput } from '../../activities/tools.js';
import { safeText } from '../../src/messages/text.js';
import type { Guard } from '../../src/session/protocol/activity-inputs.js';
import { afterCall } from './rules/call-rules.js';
import { callAt, isBackground, isEnding, placeOf } from './rules/calls.js';
import { WHY, WORK } from '../../src/session/frozen/texts.js';
import { CHECK_ATTEMPTS, OVERFLOWS, SUMMARY_ATTEMPTS } from '../../src/session/frozen/thresholds.js';
import type { CallOutcome } from '../../src/session/protocol/outcomes.js';
import { modelAttempts } from './rules/patience.js';
import { hasChecks, modePolicy, toolPolicy } from '../../src/session/state/pin.js';
import { present } from '../../src/session/present.js';
import { settingsOfTool, withToolSettings } from '../../src/session/state/settings.js';
import { afterCompact, afterInfer, afterRestore, wantsBriefing } from './rules/step-rules.js';
import { traceRefOf } from '../../src/session/views/trace.js';
import { beginWait } from './rules/waits.js';
import { CHECK, gaveUp, outcomeOfFailure, retries } from '../activities.js';
import { guarded } from './guard.js';
import type { Run } from './run.js';

export async function restore(run: Run): Promise<void> {
  const { state } = run;
  const { pin, mode, exchange } = state;
  await guarded(run, 'restore', {
    input: { mode, briefing: wantsBriefing(state) ? (state.briefing ?? '') : undefined },
    options: CHECK,
    onFailure: gaveUp(WORK.restore, CHECK_ATTEMPTS),
    shouldTryAnotherWorker: (outcome) => outcome.kind === 'refused' && outcome.error.code !== 'invalid_input',
    conclude(outcome) {
      const isCurrent = state.pin === pin && state.mode === mode && state.exchange === exchange;
      run.log(afterRestore(state, outcome));
      if (outcome.kind !== 'restored') return;
      state.settings = outcome.settings;
      state.restored = isCurrent;
    },
  });
  run.started = true;
}

function modelInput({ state }: Run, attempts: number): Omit<ModelCallInput, keyof Guard> {
  const { contextFrom, length, digest, mode, exchange, pin } = state;
  const hasFallbacks = pin && modePolicy(pin, mode)?.fallbacks;
  return {
    from: contextFrom,
    last: { offset: length - 1, digest },
    mode,
    trace: traceRefOf(exchange?.opening),
    ...((hasFallbacks ?? exchange?.pause) && { attempts, fallback: exchange?.fallback }),
  };
}

function modelOptions({ state }: Run, attempts: number): ActivityOptions {
  const model = modePolicy(present(state.pin, 'pin'), state.mode)?.model;
  return {
    ...retries(attempts),
    startToCloseTimeout: '1 hour',
    summary: model ? safeText(model.name, 200) : undefined,
  };
}

export function infer(run: Run): Promise<void> {
  const { state } = run;
  const attempts = modelAttempts(state, present(state.settings, 'settings').limits.attempts);
  const { pin, mode, restored, settings } = state;
  const { overflows } = present(state.exchange, 'exchange');
  const lastTry = overflows >= OVERFLOWS || undefined;
  const { watched } = run.hints;
  run.hints.watched = undefined;
  return guarded(run, 'infer', {
    input: {
      ...modelInput(run, attempts),
      compacted: overflows > 0 || undefined,
      lastTry,
      watched,
      settings: restored ? undefined : settings?.digest,
    },
    options: modelOptions(run, attempts),
    onFailure: gaveUp(WORK.infer, attempts),
    conclude(outcome) {
      if (outcome.kind === 'stale' && settings) state.settings = { ...settings, digest: undefined };
      else if (!restored && outcome.kind !== 'aborted') state.restored = state.pin === pin && state.mode === mode;
      if (outcome.kind === 'turn') run.hints.stamp = outcome.stamp;
      run.log(afterInfer(state, outcome, run.alarms));
    },
  });
}

export function compact(run: Run): Promise<void> {
  const { state } = run;
  const drastic = (state.exchange?.overflows ?? 0) >= OVERFLOWS || undefined;
  const attempts = modelAttempts(state, SUMMARY_ATTEMPTS);
  return guarded(run, 'compact', {
    input: { ...modelInput(run, attempts), drastic },
    options: modelOptions(run, attempts),
    onFailure: gaveUp(WORK.compact, attempts),
    conclude(outcome) {
      run.log(afterCompact(state, outcome, run.alarms));
    },
  });
}

/** Names a call to an activity. */
export function callInput({ state }: Run, call: number): Omit<CallInput, keyof Guard> {
  const { turn, key, call: index, trace } = placeOf(state, call);
  const { edit, basis, wake } = callAt(state, call);
  return { turn, key, call: index, trace, edit, wake, wasAsked: basis === undefined ? undefined : true };
}

/** For an activity about a call that has no effect. The loop's checks may take long, and have timeouts of their own. */
export function screeningOptions({ state }: Run, call: number): ActivityOptions {
  const longer = hasChecks(state.pin, 'call', 'result') && { startToCloseTimeout: '1 hour' as const };
  return { ...CHECK, ...longer, summary: callAt(state, call).tool };
}

/** For an activity that comes before a call's effect, so that its failure leaves no doubt. */
export function notStarted(failure: unknown): CallOutcome {
  const outcome = outcomeOfFailure(failure);
  return { kind: 'not_run', why: outcome.kind === 'failed' ? outcome.error.message : WHY.exchangeInterrupted };
}

function inDoubt(failure: unknown): CallOutcome {
  const outcome = outcomeOfFailure(failure);
  return { kind: 'unknown', why: outcome.kind === 'failed' ? outcome.error.message : WHY.callInterrupted };
}

export function screenCall(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { pin } = state;
  return guarded(run, 'screenCall', {
    input: callInput(run, call),
    options: screeningOptions(run, call),
    inBackground: isBackground(call),
    onFailure: notStarted,
    conclude(outcome) {
      if (outcome.kind === 'screened') run.hints.stamp = outcome.stamp;
      if (state.pin === pin && !isEnding(state, call)) run.log(afterCall(state, call, outcome));
    },
  });
}

export function runTool(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { pin } = state;
  const { tool } = callAt(state, call);
  const settings = settingsOfTool(state.settings, tool);
  const attempts = toolPolicy(present(state.pin, 'pin'), tool)?.retry === 'idempotent' ? settings.attempts : undefined;
  return guarded(run, 'runTool', {
    input: {
      ...callInput(run, call),
      shown: callAt(state, call).shown,
      attempts,
      stamp: run.hints.stamp,
      hasTurn: settings.writesState,
    },
    options: {
      ...retries(attempts ?? 1),
      startToCloseTimeout: settings.timeoutMs,
      heartbeatTimeout: settings.heartbeatTimeoutMs,
      summary: tool,
    },
    inBackground: isBackground(call),
    onFailure: inDoubt,
    ifRetried: [{ type: 'attempt_lost', call }],
    conclude(outcome) {
      if (outcome.kind === 'out_of_turn')
        state.settings = withToolSettings(present(state.settings, 'settings'), outcome.writers);
      // A check may ask for approval, but nobody is asked about a call that must end or whose tool may have changed.
      if (
        outcome.kind === 'out_of_turn' ||
        (outcome.kind === 'screened' && (state.pin !== pin || isEnding(state, call)))
      )
        run.log(outcome.retried ? [{ type: 'attempt_lost', call }] : []);
      else run.log(outcome.kind === 'wait' ? beginWait(state, call, outcome) : afterCall(state, call, outcome));
    },
  });
}

export function checkResult(run: Run, call: number): Promise<void> {
  const { state } = run;
  return guarded(run, 'checkResult', {
    input: { ...callInput(run, call), result: present(callAt(state, call).unchecked, 'unchecked result').entry },
    options: screeningOptions(run, call),
    inBackground: isBackground(call),
    onFailure: notStarted,
    conclude(outcome) {
      run.log(afterCall(state, call, outcome));
    },
  });
}
