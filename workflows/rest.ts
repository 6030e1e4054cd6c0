import { condition } from '@temporalio/workflow';
import { housekeeping } from '../src/session/settings.js';
import { IDLE_TAIL_BYTES } from '../src/session/sizes.js';
import { delegations } from '../src/session/state.js';
import { checkDelegates } from './delegates.js';
import { GUARD_TRIES, probe } from './guard.js';
import { isRolloverDue, rollOver } from './rollover.js';
import type { Run } from './run.js';

const FIRST_PROBE_MS = 1_000;
const FIRST_DELEGATE_CHECK_MS = 10_000;

interface Chore {
  readonly at: number;
  readonly do?: (run: Run) => Promise<unknown>;
}

/** Waits until something changes or `until` has come, and does at most one chore that falls due before that. */
export async function rest(run: Run, until = Infinity): Promise<void> {
  const seen = run.changes;
  const changed = (): boolean => run.changes !== seen || (run.inFlight.size === 0 && isRolloverDue(run));
  const next = chores(run).reduce((first, chore) => (chore.at < first.at ? chore : first), { at: until });
  if (next.at === Infinity) await condition(changed);
  else if (next.at <= Date.now() || !(await condition(changed, next.at - Date.now()))) await next.do?.(run);
}

function chores(run: Run): Chore[] {
  const { state, checkedAt } = run;
  const { maxProbeMs, idleRolloverMs } = housekeeping(state.settings);
  // The pause grows with the age of the wait, so it needs no count that a rollover would have to carry.
  const after = (last: number, since: number, shortest: number): number =>
    last + Math.min(maxProbeMs, Math.max(shortest, (last - since) / 2));

  const due: Chore[] = [];
  if (run.doubtsDrift) due.push({ at: 0, do: confirmDrift });
  if (state.blocked && !state.closing) {
    due.push({ at: after(checkedAt.drift, state.blocked.since, FIRST_PROBE_MS), do: () => probe(run, 1) });
  }
  const started = delegations(state).filter(([call]) => !run.inFlight.has(call));
  if (started.length > 0) {
    const since = Math.max(...started.map(([, delegation]) => delegation.since));
    due.push({ at: after(checkedAt.delegates, since, FIRST_DELEGATE_CHECK_MS), do: checkDelegates });
  }
  if (run.tailBytes > IDLE_TAIL_BYTES && run.inFlight.size === 0 && !state.closing) {
    due.push({ at: state.time + idleRolloverMs, do: rollOver });
  }
  return due;
}

async function confirmDrift(run: Run): Promise<void> {
  if (run.state.blocked) await probe(run, GUARD_TRIES);
  run.doubtsDrift = false;
  run.probes += 1;
}
