import type { ActivityOptions } from '@temporalio/workflow';
import { safeText } from '../src/messages/text.js';
import {
  afterCall,
  afterCompact,
  afterInfer,
  afterRestore,
  wantsBriefing,
  type CallOutcome,
} from '../src/session/outcomes.js';
import { modePolicy, toolPolicy } from '../src/session/pin.js';
import type { ContextRange } from '../src/session/protocol.js';
import { toolSettings } from '../src/session/settings.js';
import { callAt, present } from '../src/session/state.js';
import { activity, gaveUp, outcomeOfFailure, retries } from './activities.js';
import { guarded, GUARD_TRIES } from './guard.js';
import type { Run } from './run.js';

/** For activities that have no effect and call no model. */
export const CHECK_ATTEMPTS = 5;
const SUMMARY_ATTEMPTS = 3;
/** Overflows in a row that compaction may try to cure. */
const OVERFLOWS = 2;

export async function restore(run: Run): Promise<void> {
  const { state } = run;
  const { pin, mode, exchange } = state;
  const briefing = wantsBriefing(state) ? (state.briefing ?? '') : undefined;
  const options = { ...retries(CHECK_ATTEMPTS), cancellationType: 'TRY_CANCEL' as const };
  let tries = 0;
  const outcome = await guarded(run, async (guard, dispatch) => {
    const answer = await activity('restore', { ...guard, mode, briefing }, { ...options, ...dispatch }).catch(
      gaveUp('Loading the loop', CHECK_ATTEMPTS),
    );
    // During a deploy, the build that has a new loop may be one of two.
    const mayBeOldBuild = answer.kind === 'refused' && answer.error.code !== 'invalid_input' && ++tries < GUARD_TRIES;
    return mayBeOldBuild ? { kind: 'drift' as const } : answer;
  });

  const isCurrent = state.pin === pin && state.mode === mode && state.exchange === exchange;
  if (outcome) run.log(afterRestore(state, outcome));
  if (outcome?.kind === 'restored') {
    state.settings = outcome.settings;
    state.restored = isCurrent;
  }
  run.started = true;
}

function contextRange({ state }: Run): ContextRange {
  return { from: state.contextFrom, last: { offset: state.length - 1, digest: state.digest } };
}

function modelOptions({ state }: Run, attempts: number): ActivityOptions {
  const model = modePolicy(present(state.pin, 'pin'), state.mode)?.model;
  return {
    ...retries(attempts),
    startToCloseTimeout: '1 hour',
    summary: model ? safeText(model.name, 200) : undefined,
  };
}

export async function infer(run: Run): Promise<void> {
  const { state } = run;
  const { attempts } = present(state.settings, 'settings').limits;
  const lastTry = present(state.exchange, 'exchange').overflows >= OVERFLOWS || undefined;
  const input = { ...contextRange(run), mode: state.mode, lastTry };
  const options = modelOptions(run, attempts);
  const outcome = await guarded(run, (guard, dispatch) =>
    activity('infer', { ...guard, ...input }, { ...options, ...dispatch }).catch(gaveUp('The model call', attempts)),
  );
  if (outcome) run.log(afterInfer(state, outcome));
}

export async function compact(run: Run): Promise<void> {
  const { state } = run;
  const drastic = (state.exchange?.overflows ?? 0) >= OVERFLOWS || undefined;
  const input = { ...contextRange(run), mode: state.mode, drastic };
  const options = modelOptions(run, SUMMARY_ATTEMPTS);
  const outcome = await guarded(run, (guard, dispatch) =>
    activity('compact', { ...guard, ...input }, { ...options, ...dispatch }).catch(
      gaveUp('The summary', SUMMARY_ATTEMPTS),
    ),
  );
  if (outcome) run.log(afterCompact(state, outcome));
}

/** For an activity that comes before a call's effect, so that its failure leaves no doubt. */
export function notStarted(failure: unknown): CallOutcome {
  const outcome = outcomeOfFailure(failure);
  return { kind: 'not_run', why: outcome.kind === 'failed' ? outcome.error.message : 'the exchange was interrupted.' };
}

export async function screenCall(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { pin } = state;
  const { turn, key } = present(state.exchange?.step, 'step');
  const options = {
    ...retries(CHECK_ATTEMPTS),
    cancellationType: 'TRY_CANCEL' as const,
    summary: callAt(state, call).tool,
  };
  const outcome = await guarded(run, (guard, dispatch) =>
    activity('screenCall', { ...guard, turn, key, call }, { ...options, ...dispatch }).catch(notStarted),
  );
  if (outcome && state.pin === pin && !state.exchange?.ending) run.log([afterCall(state, call, outcome)]);
}

export async function runTool(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { turn, key } = present(state.exchange?.step, 'step');
  const { tool } = callAt(state, call);
  const settings = toolSettings(state.settings, tool);
  const attempts = toolPolicy(present(state.pin, 'pin'), tool)?.retry === 'idempotent' ? settings.attempts : undefined;
  const options: ActivityOptions = {
    ...retries(attempts ?? 1),
    startToCloseTimeout: settings.timeoutMs,
    heartbeatTimeout: settings.heartbeatTimeoutMs,
    summary: tool,
  };
  const inDoubt = (failure: unknown): CallOutcome => {
    const outcome = outcomeOfFailure(failure);
    return { kind: 'unknown', why: outcome.kind === 'failed' ? outcome.error.message : 'it was interrupted.' };
  };
  const outcome = await guarded(
    run,
    (guard, dispatch) =>
      activity('runTool', { ...guard, turn, key, call, attempts }, { ...options, ...dispatch }).catch(inDoubt),
    [{ type: 'attempt_lost', call }],
  );
  if (outcome) run.log([afterCall(state, call, outcome)]);
}
