import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  isCancellation,
  sleep,
  TimeoutFailure,
  uuid4,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { RunInput } from '../activities/tools.js';
import { isApprovalStale } from '../src/session/calls/call-rules.js';
import { callAt, isEnding } from '../src/session/calls/table.js';
import { isContained } from '../src/session/calls/workspace-rules.js';
import { fenced, type Guard } from '../src/session/protocol/activity-inputs.js';
import type { AttemptFailure, Drifted, Moved } from '../src/session/protocol/outcomes.js';
import { spentEntries } from '../src/session/rules/step-rules.js';
import { hasFactoryTools, settingsOfTool } from '../src/session/state/settings.js';
import type { SessionState } from '../src/session/state/state.js';
import { accessOf, type Home } from '../src/session/state/workspace.js';
import { CHECK, outcomeOfFailure, retries, type ActivityInput, type ActivityOutput } from './activities.js';
import { guardOf } from './guard.js';
import type { Run } from './run.js';

// A call that uses a workspace or a factory goes to the session's home: the own task queue of the worker that has them.
// Temporal would send its retries there too, so the session makes those itself.

/** How long a home has to take a call. A folder can be restored elsewhere and an instance cannot, so that gets longer. */
const START_MS = { folder: 2_000, instance: 5_000 };
const BACK_OFF_MS = { first: 1_000, longest: 30_000 };

export function needsHome({ pin, settings }: SessionState, tool: string): boolean {
  return accessOf(pin, tool) !== undefined || settingsOfTool(settings, tool).fromFactory === true;
}

/** True if the worker of the next model call should offer itself, which spares a later call the search for one. */
export function wantsHome({ home, pin, settings }: SessionState): true | undefined {
  return (!home && (pin?.manifest.workspace !== undefined || hasFactoryTools(settings))) || undefined;
}

export function settleAt(run: Run, queue: string | undefined): void {
  if (queue !== undefined && !run.state.home) run.log([{ fact: 'home', home: { queue, id: uuid4().slice(-12) } }]);
}

/** Leaves the home, if it is still this one. Its instance is never used again, and is disposed of if its worker is there to hear. */
export function leave(run: Run, { id, queue }: Home, mayBeAlive: boolean): void {
  const { home, origin } = run.state;
  if (home?.id !== id) return;
  const lost = { type: 'instance_lost', unseen: run.unseenInstance === id || undefined } as const;
  run.log([{ fact: 'home' }, ...(home.hasInstance ? [lost] : [])]);
  if (!home.hasInstance || !mayBeAlive) return;
  const options = { ...retries(1), taskQueue: queue, scheduleToCloseTimeout: '1 hour' } as const;
  CancellationScope.nonCancellable(() => run.activity('leaveHome', { nonce: origin.nonce, id }, options)).catch(
    () => undefined,
  );
}

/** Notes that a factory's tool has answered. If its instance was lost meanwhile, the model must now be told so. */
function noteAnswer(run: Run, { id }: Home): void {
  if (run.unseenInstance === id) run.unseenInstance = undefined;
  if (run.state.home?.id !== id && !run.state.untoldReplacement) run.log([{ type: 'instance_lost' }]);
}

function timeoutOf(failure: unknown): TimeoutFailure['timeoutType'] {
  return failure instanceof ActivityFailure && failure.cause instanceof TimeoutFailure
    ? failure.cause.timeoutType
    : undefined;
}

function hadNoEffect(failure: unknown): boolean {
  const cause = failure instanceof ActivityFailure ? failure.cause : undefined;
  return (
    cause instanceof ApplicationFailure &&
    (cause.details?.[0] as Partial<AttemptFailure> | undefined)?.noEffect === true
  );
}

/** A harness's step goes first to the worker that has its process. Further attempts go to the shared queue, and find a new home. */
export async function stepAtHome(
  run: Run,
  input: ActivityInput<'infer'> & { readonly attempts: number },
  options: ActivityOptions,
): Promise<ActivityOutput<'infer'>> {
  const { home } = run.state;
  let { attempts } = input;
  if (home) {
    try {
      const atHome = { ...options, ...retries(1), taskQueue: home.queue, scheduleToStartTimeout: START_MS.folder };
      const answer = await run.activity('infer', input, atHome);
      if (answer.kind === 'drift' || answer.kind === 'aborted') leave(run, home, true);
      return answer;
    } catch (failure) {
      leave(run, home, true);
      if (timeoutOf(failure) !== 'SCHEDULE_TO_START') attempts -= 1;
      if (attempts === 0 || isCancellation(failure)) throw failure;
      run.log(spentEntries(outcomeOfFailure(failure)));
    }
  }
  const answer = await run.activity(
    'infer',
    { ...input, attempts, wantsHome: true },
    { ...options, ...retries(attempts) },
  );
  if (answer.kind === 'turn') settleAt(run, answer.home);
  return answer;
}

/**
 * Runs a call's attempts, each at the session's home as it then is. It rejects as one activity with retries would, and
 * gives undefined if the rules must look at the call again before it starts.
 */
export async function runAtHome(
  run: Run,
  ref: number,
  input: RunInput,
  options: ActivityOptions,
): Promise<Exclude<ActivityOutput<'runTool'>, Moved> | undefined> {
  const { state } = run;
  const { tool } = callAt(state, ref);
  const [{ fromFactory }, contained] = [settingsOfTool(state.settings, tool), isContained(state, tool)];
  let inDoubt = false;
  const drifted = (answer: Drifted): Drifted => ({ ...answer, ...(inDoubt && { retried: true }) });

  for (let attempt = 1; ;) {
    const call = callAt(state, ref);
    if (isEnding(state, call) || isApprovalStale(state, call)) {
      run.log(inDoubt ? [{ type: 'attempt_lost', call: ref }] : []);
      return undefined;
    }
    const { home } = state;
    if (!home) {
      const asking = { ...CHECK, allowEagerDispatch: options.allowEagerDispatch };
      const found = await run.activity('findHome', fenced(guardOf(run)) as Guard, asking).catch(outcomeOfFailure);
      if (found.kind === 'drift') return drifted(found);
      if (found.kind === 'failed') return { kind: inDoubt ? 'unknown' : 'not_run', why: found.error.message };
      if (found.kind === 'found') settleAt(run, found.queue);
      continue;
    }
    if (fromFactory && !home.hasInstance) {
      run.log([{ fact: 'home', home: { ...home, hasInstance: true } }]);
      run.unseenInstance = home.id;
    }

    const mayRetry = attempt < (input.attempts ?? 1);
    const scheduleToStartTimeout = state.home?.hasInstance ? START_MS.instance : START_MS.folder;
    try {
      const answer = await run.activity(
        'runTool',
        { ...input, home: { id: home.id, attempt, inDoubt } },
        { ...options, ...retries(1), taskQueue: home.queue, scheduleToStartTimeout },
      );
      if (answer.kind === 'drift' || answer.kind === 'moved') leave(run, home, true);
      if (answer.kind === 'drift') return drifted(answer);
      if (answer.kind === 'moved') continue;
      if (fromFactory && (answer.kind === 'result' || answer.kind === 'wait')) noteAnswer(run, home);
      // A worker that is stopping, or a timeout, has cut the call off. That left no trace, so it can run again.
      if (answer.kind !== 'unknown' || !contained || !mayRetry || isEnding(state, call)) return answer;
    } catch (failure) {
      const timeout = timeoutOf(failure);
      if (timeout === 'SCHEDULE_TO_START' || timeout === 'HEARTBEAT') leave(run, home, true);
      if (timeout === 'SCHEDULE_TO_START') continue;
      if (!mayRetry || !(failure instanceof ActivityFailure) || isCancellation(failure)) throw failure;
      inDoubt ||= !contained && !hadNoEffect(failure);
      if (!timeout) await sleep(Math.min(BACK_OFF_MS.first * 2 ** (attempt - 1), BACK_OFF_MS.longest));
    }
    attempt += 1;
  }
}
