import { GUARD_TRIES, IDLE_TAIL_BYTES } from '../src/session/frozen/thresholds.js';
import { deadlines } from '../src/session/rules/deadlines.js';
import { retryTime } from '../src/session/state/outbox.js';
import { housekeeping } from '../src/session/state/settings.js';
import { CHECK, outcomeOfFailure } from './activities.js';
import type { Reports } from './delegates.js';
import { deliver } from './deliveries.js';
import { attendDetachedCalls } from './detached.js';
import { probe } from './guard.js';
import { idleAlarm } from './rollover.js';
import type { Run } from './run.js';

// Chores are the session's own housekeeping. Each runs beside the loop, so none holds up a message.

/** Shorter than the shortest retention that a namespace can have, which is a day. */
const SEGMENT_ROUND_MS = 12 * 3_600_000;
const FIRST_PROBE_MS = 1_000;
const FIRST_CHILD_CHECK_MS = 10_000;

interface Chore {
  /** When it should next be done, if at all. */
  readonly due: (run: Run, reports: Reports) => number | 'now' | undefined;
  readonly work: (run: Run, reports: Reports) => Promise<unknown>;
}

/** The pause grows with the age of a wait, so there is no count of pauses to carry through a rollover. */
function nextLook({ now, state }: Run, since: number, shortest: number): number {
  return now + Math.min(housekeeping(state.settings).maxProbeMs, Math.max(shortest, (now - since) / 2));
}

const CHORES: Readonly<Record<string, Chore>> = {
  /** Finds out whether the session is still blocked. After a message, it tries as many workers as the guard does. */
  probe: {
    due(run) {
      const { blocked, closing, recheckDrift } = run.state;
      if (recheckDrift) return 'now';
      return blocked && !closing ? nextLook(run, blocked.since, FIRST_PROBE_MS) : undefined;
    },
    async work(run) {
      const { blocked, recheckDrift } = run.state;
      if (blocked) await probe(run, recheckDrift ? GUARD_TRIES : 1);
      if (recheckDrift) run.log([{ fact: 'recheck_drift', wanted: false }]);
    },
  },
  children: {
    due(run) {
      const starts = run.children.unheard.map(({ since }) => since);
      if (starts.length === 0) return undefined;
      return run.children.mayHaveEnded ? 'now' : nextLook(run, Math.max(...starts), FIRST_CHILD_CHECK_MS);
    },
    work: (run) => run.children.check(),
  },
  /** Reopens the segments that someone has ended, before retention deletes them. A round that fails waits for the next. */
  segments: {
    due({ state, tail }) {
      const hasSegments = (state.hasSegments ?? state.sealedReceipts ?? tail.sealed[0]) !== undefined;
      const round = Math.min(housekeeping(state.settings).segmentCheckMs, SEGMENT_ROUND_MS);
      return hasSegments && !state.closing ? (state.segmentsKeptAt ?? state.startedAt ?? 0) + round : undefined;
    },
    async work(run) {
      await run.activity('keepSegments', { nonce: run.state.origin.nonce }, CHECK).catch(outcomeOfFailure);
      run.log([{ fact: 'segments_kept' }]);
    },
  },
  delivery: { due: ({ state }) => (state.outbox?.length ? (retryTime(state) ?? 'now') : undefined), work: deliver },
  report: { due: (_, reports) => (reports.hasNews ? 'now' : undefined), work: (_, reports) => reports.send() },
};

/** Starts the chores that are due, if `mayStart`, and sets an alarm for each of the others and for the rules' deadlines. */
export function tendChores(run: Run, reports: Reports, mayStart: boolean): void {
  const { state, alarms, chores, inFlight, tail } = run;
  const wanted = deadlines(state);
  if (mayStart) attendDetachedCalls(run);
  for (const [name, { due, work }] of Object.entries(CHORES)) {
    const time = chores.has(name) ? undefined : due(run, reports);
    if (time === undefined) continue;
    if (mayStart && (time === 'now' || alarms.take(name))) run.chore(name, () => work(run, reports));
    else if (time !== 'now') wanted.set(name, time);
  }
  // An alarm that has rung is kept while the tail is sealed, since the rollover goes by it.
  const isIdle = inFlight.size === 0 && !state.closing && (tail.bytes > IDLE_TAIL_BYTES || alarms.has(idleAlarm(run)));
  if (isIdle) wanted.set(idleAlarm(run), state.time + housekeeping(state.settings).idleRolloverMs);
  alarms.keep(wanted);
}
