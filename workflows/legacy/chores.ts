import { condition } from '@temporalio/workflow';
import { delegations } from './rules/calls.js';
import { deadlines } from './rules/deadlines.js';
import { IDLE_TAIL_BYTES } from '../../src/session/frozen/thresholds.js';
import { follows } from './rules/versions.js';
import { housekeeping } from '../../src/session/state/settings.js';
import { activity, CHECK, outcomeOfFailure } from '../activities.js';
import { checkDelegates, DELEGATES_ALARM } from './delegates.js';
import { DELIVERY_ALARM, retryTime } from './deliveries.js';
import { probe, recheckDrift } from './guard.js';
import { mustRollOverNow, rollOver } from './rollover.js';
import type { Run } from './run.js';

const PROBE_ALARM = 'probe';
const SEGMENTS_ALARM = 'segments';
/** Shorter than the shortest retention that a namespace can have, which is a day. */
const SEGMENT_ROUND_MS = 12 * 3_600_000;
const FIRST_PROBE_MS = 1_000;
const FIRST_DELEGATE_CHECK_MS = 10_000;

function idleAlarm({ state }: Run): string {
  return `idle at ${state.length}`;
}

/** Sets the alarms that the state calls for: the rules' deadlines, and one for each chore. */
export function setAlarms(run: Run, isWaiting: boolean): void {
  const { state } = run;
  const { maxProbeMs, idleRolloverMs, segmentCheckMs } = housekeeping(state.settings);
  const { now } = run;
  // The pause grows with the age of the wait, so there is no count of pauses to carry through a rollover.
  const next = (since: number, shortest: number): number =>
    now + Math.min(maxProbeMs, Math.max(shortest, (now - since) / 2));

  const wanted = deadlines(state);
  if (state.blocked && !state.closing) wanted.set(PROBE_ALARM, next(state.blocked.since, FIRST_PROBE_MS));
  const starts = delegations(state).map(([, { since }]) => since);
  if (starts.length > 0) wanted.set(DELEGATES_ALARM, next(Math.max(...starts), FIRST_DELEGATE_CHECK_MS));
  if (isWaiting && run.inFlight.size === 0 && run.tail.bytes > IDLE_TAIL_BYTES && !state.closing) {
    wanted.set(idleAlarm(run), state.time + idleRolloverMs);
  }
  if (follows(state, 'segmentsAreKept') && (state.hasSegments ?? run.tail.sealed.length > 0) && !state.closing) {
    wanted.set(SEGMENTS_ALARM, (state.segmentsKeptAt ??= now) + Math.min(segmentCheckMs, SEGMENT_ROUND_MS));
  }
  const retryAt = retryTime(state);
  if (retryAt !== undefined) wanted.set(DELIVERY_ALARM, retryAt);
  run.alarms.keep(wanted);
}

/** Does one chore that is due, or else waits until something changes. */
export function doChoreOrWait(run: Run, publish: () => void): Promise<unknown> {
  const { alarms, changes } = run;
  if (run.mustRecheckDrift) return recheckDrift(run);
  if (alarms.take(PROBE_ALARM)) return probe(run, 1);
  if (alarms.take(DELEGATES_ALARM)) return checkDelegates(run);
  if (alarms.take(SEGMENTS_ALARM)) return keepSegments(run);
  if (alarms.take(idleAlarm(run))) return rollOver(run, publish);
  return condition(() => run.changes !== changes || mustRollOverNow(run));
}

/** Reopens the segments that someone has ended, before retention deletes them. A round that fails waits for the next. */
async function keepSegments(run: Run): Promise<void> {
  await activity('keepSegments', { nonce: run.state.origin.nonce }, CHECK).catch(outcomeOfFailure);
  run.countActivity();
  run.state.segmentsKeptAt = run.now;
}
