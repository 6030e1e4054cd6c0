import type { ActivityOptions } from '@temporalio/workflow';
import type { CallInput } from '../activities/tools.js';
import { afterCall, needsPerson } from '../src/session/calls/call-rules.js';
import { callAt, isBackground, isEnding, placeOf } from '../src/session/calls/table.js';
import { beginWait } from '../src/session/calls/waits.js';
import { WHY } from '../src/session/frozen/texts.js';
import { present } from '../src/session/present.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { CallOutcome } from '../src/session/protocol/outcomes.js';
import { hasChecks, toolPolicy } from '../src/session/state/pin.js';
import { settingsOfTool, withToolSettings } from '../src/session/state/settings.js';
import { accessOf } from '../src/session/state/workspace.js';
import { CHECK, outcomeOfFailure, retries } from './activities.js';
import { guarded } from './guard.js';
import { needsHome, runAtHome } from './home.js';
import type { Run } from './run.js';

// The activities that work on one call. Each takes the call's `ref`, and finds its row afresh when it ends.

/** Names a call to an activity. */
export function callInput({ state }: Run, ref: number): Omit<CallInput, keyof Guard> {
  const call = callAt(state, ref);
  const { turn, key, call: index, trace } = placeOf(state, call);
  const wasAsked = call.consent?.kind === 'asked' || undefined;
  return { turn, key, call: index, trace, edit: call.edit, wake: call.wake, wasAsked };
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

/** The options that the activities which have no effect share. */
function withoutEffect(
  run: Run,
  ref: number,
): { options: ActivityOptions; inBackground: boolean; onFailure: typeof notStarted } {
  return { options: screeningOptions(run, ref), inBackground: isBackground({ ref }), onFailure: notStarted };
}

export function screenCall(run: Run, ref: number): Promise<void> {
  const { state } = run;
  const { pin, valuesAt } = state;
  return guarded(run, 'screenCall', {
    ...withoutEffect(run, ref),
    input: { ...callInput(run, ref), wasAsked: needsPerson(state, callAt(state, ref)) || undefined },
    conclude(outcome) {
      if (outcome.kind === 'screened') run.hints.stamp = outcome.stamp;
      const isWaiverStale = outcome.kind === 'screened' && !outcome.needsApproval && state.valuesAt !== valuesAt;
      if (state.pin === pin && !isEnding(state, { ref }) && !isWaiverStale)
        run.log(afterCall(state, callAt(state, ref), outcome));
    },
  });
}

export function runTool(run: Run, ref: number): Promise<void> {
  const { state } = run;
  const { pin, workspace } = state;
  const { tool, consent } = callAt(state, ref);
  const settings = settingsOfTool(state.settings, tool);
  const attempts = toolPolicy(present(pin, 'pin'), tool)?.retry === 'idempotent' ? settings.attempts : undefined;
  const lost = [{ type: 'attempt_lost', call: ref }] as const;
  return guarded(run, 'runTool', {
    input: {
      ...callInput(run, ref),
      shown: consent?.kind === 'asked' ? consent.shown : undefined,
      attempts,
      stamp: run.hints.stamp,
      hasTurn: settings.writesState,
      files: accessOf(pin, tool) && workspace && { snapshot: workspace.snapshot, owner: workspace.owner },
    },
    schedule: needsHome(state, tool) ? (input, options) => runAtHome(run, ref, input, options) : undefined,
    options: {
      ...retries(attempts ?? 1),
      startToCloseTimeout: settings.timeoutMs,
      heartbeatTimeout: settings.heartbeatTimeoutMs,
      summary: tool,
    },
    inBackground: isBackground({ ref }),
    onFailure: inDoubt,
    ifRetried: lost,
    conclude(outcome) {
      const call = callAt(state, ref);
      if (outcome.kind === 'out_of_turn')
        run.log([
          { fact: 'settings', settings: withToolSettings(present(state.settings, 'settings'), outcome.writers) },
        ]);
      // A check may ask for approval, but nobody is asked about a call that must end or whose tool may have changed.
      const isTooLateToAsk = state.pin !== pin || isEnding(state, call);
      if (outcome.kind === 'out_of_turn' || (outcome.kind === 'screened' && isTooLateToAsk))
        run.log(outcome.retried ? lost : []);
      else run.log(outcome.kind === 'wait' ? beginWait(state, call, outcome) : afterCall(state, call, outcome));
    },
  });
}

export function checkResult(run: Run, ref: number): Promise<void> {
  const { state } = run;
  const call = callAt(state, ref);
  return guarded(run, 'checkResult', {
    ...withoutEffect(run, ref),
    input: {
      ...callInput(run, ref),
      result: present(call.phase === 'checking' ? call.entry : undefined, 'unchecked result'),
    },
    conclude(outcome) {
      run.log(afterCall(state, callAt(state, ref), outcome));
    },
  });
}

/** Has a worker make the result of a wait that has ended, or say that the tool's `onWake` must. */
export function waitResult(run: Run, ref: number): Promise<void> {
  const { state } = run;
  return guarded(run, 'waitResult', {
    ...withoutEffect(run, ref),
    input: callInput(run, ref),
    conclude(outcome) {
      run.log(
        outcome.kind === 'wakes' ? [{ fact: 'wakes', call: ref }] : afterCall(state, callAt(state, ref), outcome),
      );
    },
  });
}
