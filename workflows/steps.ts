import type { ActivityOptions } from '@temporalio/workflow';
import type { ModelCallInput } from '../activities/model-call.js';
import { safeText } from '../src/messages/text.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { WORK } from '../src/session/frozen/texts.js';
import { CHECK_ATTEMPTS, OVERFLOWS, SUMMARY_ATTEMPTS } from '../src/session/frozen/thresholds.js';
import { modelAttempts } from '../src/session/rules/patience.js';
import type { Aborted, Failed } from '../src/session/protocol/outcomes.js';
import { allowanceOf, type Spending } from '../src/session/state/spending.js';
import { modePolicy } from '../src/session/state/pin.js';
import { present } from '../src/session/present.js';
import { afterCompact, afterInfer, afterRestore, wantsBriefing } from '../src/session/rules/step-rules.js';
import { traceRefOf } from '../src/session/views/trace.js';
import { CHECK, gaveUp, retries } from './activities.js';
import { guarded } from './guard.js';
import { settleAt, stepAtHome, wantsHome } from './home.js';
import type { Run } from './run.js';

// The loop's own activities, of which one is in flight at a time.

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
      if (outcome.kind === 'restored') run.log([{ fact: 'settings', settings: outcome.settings, restored: isCurrent }]);
    },
  });
  run.started = true;
}

function modelInput({ state }: Run, attempts: number): Omit<ModelCallInput, keyof Guard> {
  const { contextFrom, length, digest, mode, exchange, pin } = state;
  const left = allowanceOf(state);
  const hasFallbacks = pin && modePolicy(pin, mode)?.fallbacks;
  return {
    from: contextFrom,
    last: { offset: length - 1, digest },
    mode,
    trace: traceRefOf(exchange?.opening),
    ...((left.tokens ?? left.cost) !== undefined && { left }),
    ...((hasFallbacks ?? exchange?.pause) && { attempts, fallback: exchange?.fallback }),
  };
}

/** As `gaveUp`, for a model call that is scheduled now. One that is cancelled still counts its failed attempts. */
function modelGaveUp(run: Run, what: string, attempts: number): (failure: unknown) => (Failed | Aborted) & Spending {
  const { digest } = run.state;
  return (failure) => {
    const outcome = gaveUp(what, attempts)(failure);
    const { after, ...spending } = run.failedAttempts ?? {};
    return outcome.kind === 'aborted' && after === digest ? { ...outcome, ...spending } : outcome;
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
  const { pin, mode, restored, settings, workspace } = state;
  const files = pin?.manifest.agent && workspace && { snapshot: workspace.snapshot, owner: workspace.owner };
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
      wantsHome: wantsHome(state),
      settings: restored ? undefined : settings?.digest,
      files,
    },
    schedule: files && ((input, options) => stepAtHome(run, { ...input, attempts }, options)),
    options: modelOptions(run, attempts),
    onFailure: modelGaveUp(run, WORK.infer, attempts),
    conclude(outcome) {
      const isConfirmed = !restored && outcome.kind !== 'aborted' && state.pin === pin && state.mode === mode;
      if (outcome.kind === 'stale' && settings)
        run.log([{ fact: 'settings', settings: { ...settings, digest: undefined } }]);
      else if (isConfirmed) run.log([{ fact: 'settings', restored: true }]);
      if (outcome.kind === 'turn') run.hints.stamp = outcome.stamp;
      if (outcome.kind === 'turn' && outcome.turn.calls.length > 0) settleAt(run, outcome.home);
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
    onFailure: modelGaveUp(run, WORK.compact, attempts),
    conclude(outcome) {
      run.log(afterCompact(state, outcome, run.alarms));
    },
  });
}
