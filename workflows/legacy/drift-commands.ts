import { condition } from '@temporalio/workflow';
import type { z } from 'zod';
import { isApprovalStale } from './rules/call-rules.js';
import { callsWhere, delegations } from './rules/calls.js';
import { onResume, refuseIfClosing } from './rules/commands.js';
import { DriftError } from '../../src/session/errors.js';
import { REFUSAL } from './rules/refusals.js';
import { GUARD_TRIES } from '../../src/session/frozen/thresholds.js';
import { follows } from './rules/versions.js';
import { adoptInput, attributionInput, type Forward } from './rules/inputs.js';
import { driftOf, statusOf, type Status } from './rules/status.js';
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
  const checkPinned = (): void => {
    refuseIfClosing(state);
    if (!state.pin) throw REFUSAL.notPinned();
  };
  const options = { probes: true };
  return {
    resume: pinnedCommand(run, 'resume', attributionInput, checkResume, (...args) => resume(run, ...args), options),
    adopt: pinnedCommand(run, 'adopt', adoptInput, checkPinned, (...args) => adoptHereOrBelow(run, ...args), options),
  };
}

async function resume(run: Run, input: z.infer<typeof attributionInput>, refuseLate: () => void): Promise<Status> {
  const { state } = run;
  const outcome = state.pin && (await probe(run, GUARD_TRIES));
  if (outcome?.kind === 'failed') throw probeRefusal(run, outcome.error);
  refuseLate();
  const blocked = (): string[] => delegations(state).flatMap(([, { session, drift }]) => (drift ? [session] : []));
  await passOn(run, blocked, { update: 'resume', input });
  const drift = driftOf(state);
  if (drift) throw new DriftError(drift);
  run.log(onResume(state, input));
  return statusOf(state);
}

/** The fingerprint says whose change it is: that of a blocked delegate, or else the session's own. */
async function adoptHereOrBelow(run: Run, input: z.infer<typeof adoptInput>, refuseLate: () => void): Promise<Status> {
  const { state } = run;
  const { fingerprint, ...attribution } = input;
  const blocked = (): string[] =>
    delegations(state).flatMap(([, { session, drift }]) => (drift?.fingerprint === fingerprint ? [session] : []));
  if (blocked().length === 0) await adopt(run, fingerprint, attribution, refuseLate);
  else await passOn(run, blocked, { update: 'adopt', input });
  if (blocked().length > 0) throw REFUSAL.delegateNotAdopted();

  // The status that the caller gets should list the requests that replace those which the adoption made void.
  const isAskedAgain = (): boolean =>
    callsWhere(state, (call) => isApprovalStale(state, call) && (call.request ?? call.withdrawn)).length === 0;
  if (follows(state, 'adoptionWithdrawsRequests') && !isAskedAgain()) await condition(isAskedAgain, FOLLOW_UP);
  return statusOf(state);
}

async function passOn(run: Run, blocked: () => string[], update: Forward): Promise<void> {
  if (blocked().length === 0) return;
  await Promise.all(blocked().map((session) => forward(run, session, update)));
  await condition(() => blocked().length === 0, FOLLOW_UP);
}
