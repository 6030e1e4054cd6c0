import type { Entry } from '../log/entries.js';
import { PATIENCE_SPENT } from '../frozen/texts.js';
import { FIRST_PAUSE_MS, LONGEST_PAUSE_MS, PASSING_FAULTS, PAUSES_AT_LEAST } from '../frozen/thresholds.js';
import type { Failed } from '../protocol/outcomes.js';
import { modePolicy } from '../state/pin.js';
import type { Pause, SessionState } from '../state/state.js';

// The rules of `limits.patience`. Once an outage has used up a model call's attempts, the exchange waits on a timer,
// where it holds no worker, and then tries each of its models once.

/** A file store that fails is waited for under any limits. */
const STORE_PATIENCE_MS = 7 * 86_400_000;

/** The names of the `deadlines` that have passed. */
export type Passed = Pick<ReadonlySet<string>, 'has'>;

const nextTry = ({ began, count }: Pause): string => `pause ${count} from ${began}`;
const patienceEnds = ({ began }: Pause): string => `patience from ${began}`;

export function pauseDeadlines({ exchange }: SessionState): [string, number][] {
  const pause = exchange?.ending ? undefined : exchange?.pause;
  if (!pause) return [];
  return [
    [nextTry(pause), pause.nextAt],
    [patienceEnds(pause), pause.until],
  ];
}

/** The end of patience also ends a pause, so that the exchange has one last try. */
export function isPausing({ exchange }: SessionState, passed: Passed): boolean {
  const pause = exchange?.pause;
  return pause !== undefined && !passed.has(nextTry(pause)) && !passed.has(patienceEnds(pause));
}

/** The attempts that a model call gets. Each of the mode's models gets one at least, and after a pause no more. */
export function modelAttempts({ pin, mode, exchange }: SessionState, usual: number): number {
  const models = 1 + ((pin && modePolicy(pin, mode)?.fallbacks?.length) ?? 0);
  return exchange?.pause ? models : Math.max(usual, models);
}

/** What a failed model call means for an exchange with patience. Undefined if patience has no bearing on it. */
export function afterOutage(
  state: SessionState,
  { error, retryAfterMs = 0 }: Failed,
  passed?: Passed,
): Entry | undefined {
  const { exchange, settings, digest } = state;
  const own = PASSING_FAULTS.includes(error.code) ? settings?.limits.patienceMs : undefined;
  const patienceMs = error.code === 'store_unavailable' ? STORE_PATIENCE_MS : own;
  if (!exchange || exchange.ending || patienceMs === undefined) return undefined;
  const { pause } = exchange;
  if (pause && passed?.has(patienceEnds(pause))) {
    return { type: 'stopping', outcome: 'failed', error: { ...error, message: PATIENCE_SPENT(error.message) } };
  }
  const full = Math.min(FIRST_PAUSE_MS * 2 ** (pause?.count ?? 0), LONGEST_PAUSE_MS, patienceMs / PAUSES_AT_LEAST);
  // The digest differs between sessions and between pauses, so they do not all come back at once.
  const share = 0.5 + Number.parseInt(digest.slice(0, 8), 16) / 2 ** 33;
  return { type: 'paused', error, delayMs: retryAfterMs + Math.ceil(full * share), patienceMs };
}
