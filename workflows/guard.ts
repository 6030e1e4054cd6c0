import type { ActivityOptions } from '@temporalio/workflow';
import type { Attribution, Entry } from '../src/session/entries.js';
import { LongloopError } from '../src/session/errors.js';
import {
  adoption,
  afterProbe,
  failExchange,
  spentEntries,
  type Drifted,
  type ProbeOutcome,
} from '../src/session/outcomes.js';
import { choiceOf } from '../src/session/pin.js';
import type { Guard } from '../src/session/protocol.js';
import { activity, gaveUp, retries } from './activities.js';
import type { Run } from './run.js';

/** Two builds may poll one queue during a deploy, so one mismatch proves little. */
export const GUARD_TRIES = 8;
const PROBE_ATTEMPTS = 3;

/** Eager dispatch would pick the worker that has just answered. */
export type Dispatch = Pick<ActivityOptions, 'allowEagerDispatch'>;

export function guardOf({ state: { origin, pin } }: Run): Guard {
  const runtime = choiceOf(pin?.runtime ?? null) ?? undefined;
  return { nonce: origin.nonce, fingerprint: pin?.fingerprints.restore ?? '', runtime };
}

/**
 * Runs an activity on a worker that has the pinned loop. Gives undefined if nothing was started; the state then says
 * what comes next, such as that the session is blocked or has adopted another loop.
 */
export async function guarded<Outcome extends { readonly kind: string }>(
  run: Run,
  attempt: (guard: Guard, dispatch: Dispatch) => Promise<Outcome | Drifted>,
  ifRetried: readonly Entry[] = [],
): Promise<Outcome | undefined> {
  const { state } = run;
  const { pin } = state;
  for (let tries = 0; tries < GUARD_TRIES; tries += 1) {
    const outcome = await run.stoppable(() => attempt(guardOf(run), { allowEagerDispatch: tries === 0 }));
    run.countActivity();
    if (!isDrifted(outcome)) return outcome;
    run.log([...spentEntries(outcome), ...(outcome.retried ? ifRetried : [])]);
    if (state.pin !== pin || state.blocked || state.exchange?.ending || state.closing) return undefined;
  }
  const found = await probe(run, 1);
  if (found?.kind === 'failed' && !state.blocked) run.log(failExchange(state, found.error));
  return undefined;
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
    const outcome = await activity('probe', { ...guardOf(run), wanted }, options).catch(
      gaveUp('Checking the loop', PROBE_ATTEMPTS),
    );
    run.countActivity();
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

export async function adopt(run: Run, fingerprint: string, attribution: Attribution): Promise<void> {
  const isPinned = (): boolean => run.state.pin?.fingerprints.restore === fingerprint;
  if (isPinned()) return;
  const outcome = await ask(run, { tries: GUARD_TRIES, wanted: fingerprint }, (found) =>
    found.kind === 'offer' && found.fingerprint === fingerprint && found.pin
      ? [adoption(found.pin, found.changes, attribution)]
      : [],
  );
  if (isPinned()) return;
  if (outcome?.kind === 'failed') throw new LongloopError('tools_unavailable', outcome.error.message);
  const wayOut = 'Deploy the build that has it, or take the fingerprint from the status.';
  throw new LongloopError('conflict', `No worker offers the fingerprint ${fingerprint}. ${wayOut}`);
}
