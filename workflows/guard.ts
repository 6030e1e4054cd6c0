import type { ActivityOptions } from '@temporalio/workflow';
import { fenced, type Guard } from '../src/session/protocol/activity-inputs.js';
import { adoption, afterProbe } from '../src/session/rules/drift-rules.js';
import type { Attribution, Entry, Failure } from '../src/session/log/entries.js';
import { LongloopError } from '../src/session/errors.js';
import { RULES } from '../src/session/frozen/rules.js';
import { WORK } from '../src/session/frozen/texts.js';
import { GUARD_TRIES, PROBE_ATTEMPTS } from '../src/session/frozen/thresholds.js';
import { undecodableBytes } from '../src/session/protocol/inputs.js';
import type { Drifted, Moved, ProbeOutcome } from '../src/session/protocol/outcomes.js';
import { choiceOf } from '../src/session/state/pin.js';
import { failExchange, spentEntries } from '../src/session/rules/step-rules.js';
import { gaveUp, retries, type ActivityInput, type ActivityOutput } from './activities.js';
import { undecodable } from './failures.js';
import type { Run } from './run.js';

export function guardOf({ state: { origin, pin, valuesAt, store, hasParts } }: Run): Guard {
  const runtime = choiceOf(pin?.runtime ?? null) ?? undefined;
  return {
    nonce: origin.nonce,
    fingerprint: pin?.fingerprints.restore ?? '',
    runtime,
    rules: RULES,
    valuesAt,
    store,
    hasParts,
  };
}

type GuardedName =
  'restore' | 'setUp' | 'infer' | 'compact' | 'screenCall' | 'runTool' | 'checkResult' | 'waitResult' | 'readTask';
type Answer<Name extends GuardedName> = Exclude<ActivityOutput<Name>, Drifted | Moved>;

interface Guarded<Name extends GuardedName> {
  readonly input: Omit<ActivityInput<Name>, keyof Guard>;
  readonly options: ActivityOptions;
  /** It is for a call in the background, so an interrupt does not stop it and its trouble fails no exchange. */
  readonly inBackground?: boolean;
  /** Takes the place of scheduling one activity on the shared queue. Undefined from it means that nothing was started. */
  readonly schedule?: (
    input: ActivityInput<Name>,
    options: ActivityOptions,
  ) => Promise<Answer<Name> | Drifted | undefined>;
  /** What it means that the activity ended with no answer of its own. */
  readonly onFailure: (failure: unknown) => Answer<Name>;
  /** During a deploy two builds poll the queue. True if the other one might answer differently. The last answer stands. */
  readonly shouldTryAnotherWorker?: (answer: Answer<Name>) => boolean;
  /** To log if an attempt was lost before the one that met drift. */
  readonly ifRetried?: readonly Entry[];
  /** Not called if nothing was started. The state then says what comes next, such as that the session is blocked. */
  readonly conclude: (answer: Answer<Name>) => void;
}

/** Runs an activity on a worker that has the pinned loop. */
export async function guarded<Name extends GuardedName>(run: Run, name: Name, work: Guarded<Name>): Promise<void> {
  const { state } = run;
  const { pin } = state;
  let hasAsked = false;
  for (let tries = 1; tries <= GUARD_TRIES; tries += 1) {
    const input = fenced({ ...guardOf(run), ...work.input }) as ActivityInput<Name>;
    // Eager dispatch would pick the worker that has just answered.
    const options = { ...work.options, allowEagerDispatch: tries === 1 };
    const schedule = (): Promise<unknown> =>
      work.schedule ? work.schedule(input, options) : run.activity(name, input, options);
    let answer: Answer<Name> | Drifted | undefined;
    try {
      answer = (await run[work.inBackground ? 'closable' : 'stoppable'](schedule)) as typeof answer;
    } catch (failure) {
      answer = work.onFailure(failure);
    }
    if (!answer) return;
    if (undecodableBytes(answer) !== undefined) throw undecodable(`The result of ${name}`);
    if (isDrifted(answer)) run.log([...spentEntries(answer), ...((answer.retried && work.ifRetried) ?? [])]);
    else if (tries === GUARD_TRIES || !work.shouldTryAnotherWorker?.(answer)) {
      work.conclude(answer);
      return;
    }
    if (isDrifted(answer) && answer.mayAdopt && !hasAsked) {
      hasAsked = true;
      await adoptIfAllowed(run);
    }
    if (state.pin !== pin || state.blocked || state.exchange?.ending || state.closing) return;
  }
  const found = await probe(run, 1);
  if (found?.kind === 'failed' && !state.blocked && !work.inBackground) run.log(failExchange(state, found.error));
}

function isDrifted(outcome: { readonly kind: string }): outcome is Drifted {
  return outcome.kind === 'drift';
}

/**
 * Asks workers until one gives the answer that is looked for, and logs what `conclude` makes of the last answer. Another
 * probe or adoption may end in the same workflow task, so no await may come between checking the pin and logging.
 */
async function ask(
  run: Run,
  { tries, wanted }: { tries: number; wanted?: string },
  conclude: (outcome: ProbeOutcome) => Entry[],
): Promise<ProbeOutcome | undefined> {
  const { pin } = run.state;
  const options = { ...retries(PROBE_ATTEMPTS), allowEagerDispatch: false };
  for (let left = tries - 1; ; left -= 1) {
    const outcome = await run
      .activity('probe', { ...guardOf(run), wanted }, options)
      .catch(gaveUp(WORK.probe, PROBE_ATTEMPTS));
    if (outcome.kind === 'aborted' || run.state.pin !== pin || run.state.closing) return undefined;
    const found = wanted ? outcome.kind === 'offer' && outcome.fingerprint === wanted : outcome.kind === 'match';
    if (found || outcome.kind === 'failed' || left === 0) {
      run.log(conclude(outcome));
      return outcome;
    }
  }
}

/** Blocks or unblocks the session, or lets it adopt what `onDrift` allows. */
export function probe(run: Run, tries: number): Promise<ProbeOutcome | undefined> {
  return ask(run, { tries }, (outcome) => afterProbe(run.state, outcome));
}

/** What a command's caller is told when its probe failed. A worker that cannot load the loop answers with another code. */
export function probeRefusal({ code, message }: Failure): LongloopError {
  const isUnanswered = ['internal', 'timeout', 'worker_lost'].includes(code);
  return new LongloopError(isUnanswered ? 'busy' : 'tools_unavailable', message);
}

/** Adopts what `onDrift` allows, without waiting for the guard's other tries. It never blocks the session. */
async function adoptIfAllowed(run: Run): Promise<void> {
  await ask(run, { tries: 1 }, (outcome) =>
    outcome.kind === 'offer' && outcome.allowed ? afterProbe(run.state, outcome) : [],
  );
}

export async function adopt(
  run: Run,
  fingerprint: string,
  attribution: Attribution,
  refuseLate: () => void,
): Promise<void> {
  const isPinned = (): boolean => run.state.pin?.fingerprints.restore === fingerprint;
  if (isPinned()) return;
  const outcome = await ask(run, { tries: GUARD_TRIES, wanted: fingerprint }, (found) => {
    refuseLate();
    const isWanted = found.kind === 'offer' && found.fingerprint === fingerprint;
    return isWanted && found.pin ? [adoption(run.state, found, found.pin, attribution)] : [];
  });
  if (isPinned()) return;
  if (outcome?.kind === 'failed') throw probeRefusal(outcome.error);
  const wayOut = 'Deploy the build that has it, or take the fingerprint from the status.';
  throw new LongloopError('conflict', `No worker offers the fingerprint ${fingerprint}. ${wayOut}`);
}
