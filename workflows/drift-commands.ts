import { condition } from '@temporalio/workflow';
import type { z } from 'zod';
import { callsIn } from '../src/session/calls/table.js';
import { voidRequestOf } from '../src/session/calls/verdicts.js';
import { onResume, pinOrRefuse } from '../src/session/rules/commands.js';
import { DriftError, LongloopError } from '../src/session/errors.js';
import { GUARD_TRIES } from '../src/session/frozen/thresholds.js';
import { adoptInput, attributionInput, type Forward } from '../src/session/protocol/inputs.js';
import { driftOf, statusOf, type Status } from '../src/session/views/status.js';
import { pinnedCommand, type Command } from './command.js';
import { forward } from './delegates.js';
import { adopt, probe, probeRefusal } from './guard.js';
import type { Run } from './run.js';

/** How long `resume` and `adopt` wait for what follows from them: a delegate's answer, or a request that is made again. */
const FOLLOW_UP = '10 seconds';

/** The commands that ask a worker for its loop, and can unblock the session or one of its delegates. */
export function driftCommands(run: Run): Record<'resume' | 'adopt', Command> {
  const { state } = run;
  const checkResume = (): unknown => onResume(state, {});
  const checkPinned = (): unknown => pinOrRefuse(state);
  const options = { probes: true };
  return {
    resume: pinnedCommand(run, 'resume', attributionInput, checkResume, (...args) => resume(run, ...args), options),
    adopt: pinnedCommand(run, 'adopt', adoptInput, checkPinned, (...args) => adoptHereOrBelow(run, ...args), options),
  };
}

async function resume(run: Run, input: z.infer<typeof attributionInput>, refuseLate: () => void): Promise<Status> {
  const { state } = run;
  const outcome = state.pin && (await probe(run, GUARD_TRIES));
  if (outcome?.kind === 'failed') throw probeRefusal(outcome.error);
  refuseLate();
  await passOn(run, () => blockedDelegates(run), { update: 'resume', input });
  const drift = driftOf(state);
  if (drift) throw new DriftError(drift);
  run.log(onResume(state, input));
  return statusOf(state);
}

/** The fingerprint says whose change it is: that of a blocked delegate, or else the session's own. */
async function adoptHereOrBelow(run: Run, input: z.infer<typeof adoptInput>, refuseLate: () => void): Promise<Status> {
  const { state } = run;
  const { fingerprint, ...attribution } = input;
  const blocked = (): string[] => blockedDelegates(run, fingerprint);
  if (blocked().length === 0) await adopt(run, fingerprint, attribution, refuseLate);
  else await passOn(run, blocked, { update: 'adopt', input });
  if (blocked().length > 0) throw new LongloopError('conflict', 'The delegate has not adopted the change. Try again.');

  // The status that the caller gets should list the requests that replace those which the adoption made void.
  const isAskedAgain = (): boolean => state.calls.every((call) => voidRequestOf(state, call) === undefined);
  if (!isAskedAgain()) await condition(isAskedAgain, FOLLOW_UP);
  return statusOf(state);
}

/** The delegates that drift blocks, or only those that are offered this fingerprint. */
function blockedDelegates({ state }: Run, offered?: string): string[] {
  return callsIn(state, 'delegated').flatMap(({ delegation: { session, drift } }) =>
    drift && (offered ?? drift.fingerprint) === drift.fingerprint ? [session] : [],
  );
}

async function passOn(run: Run, blocked: () => string[], update: Forward): Promise<void> {
  if (blocked().length === 0) return;
  await Promise.all(blocked().map((session) => forward(run, session, update)));
  await condition(() => blocked().length === 0, FOLLOW_UP);
}
