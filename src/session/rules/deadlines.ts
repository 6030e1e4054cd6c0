import { unknownOutcome } from '../calls/results.js';
import { isEnding } from '../calls/table.js';
import { denial, voidRequestOf } from '../calls/verdicts.js';
import { OWN_ACTOR, REASON, WHY } from '../frozen/texts.js';
import type { Entry } from '../log/entries.js';
import { housekeeping } from '../state/settings.js';
import type { SessionState } from '../state/state.js';
import { pauseDeadlines, type Passed } from './patience.js';

export const BLOCKED_TOO_LONG = 'blocked too long';

const detachedDeadline = (index: number): string => `detached ${index}`;

/** The deadline of `limits.idle`. Its name has the log's length, so any new entry starts it again. */
export const idleDeadline = ({ length }: SessionState): string => `idle limit at ${length}`;

/**
 * The times at which the rules want to be asked again, by name. A wait, a pause or an approval runs out, a detached call
 * is given up, or an idle session closes. A `once` session also gives up on a block, so that a Schedule never stalls
 * unseen. A delegate does not, since its block shows in its parent.
 */
export function deadlines(state: SessionState): Map<string, number> {
  const { origin, blocked, settings } = state;
  const times = new Map(pauseDeadlines(state));
  for (const call of state.calls) {
    if (call.phase === 'asking' && call.request.expiresAt) times.set(call.request.id, call.request.expiresAt);
    if (call.phase === 'detached') times.set(detachedDeadline(call.ref), call.until);
    if (call.phase === 'waiting' && call.wait.end) times.set(call.wait.id, call.wait.end.at);
  }
  const isBusy = state.exchange ?? state.closing ?? state.compactionAsked ?? state.queue[0] ?? state.calls[0];
  if (settings?.limits.idleMs !== undefined && !isBusy)
    times.set(idleDeadline(state), state.time + settings.limits.idleMs);
  if (blocked && origin.once && !origin.parent) {
    times.set(BLOCKED_TOO_LONG, blocked.since + housekeeping(settings).onceBlockedMs);
  }
  return times;
}

/** The entries for the first call whose deadline has passed, or whose request an adoption has made void. */
export function lapsedEntries(state: SessionState, passed: Passed): Entry[] | undefined {
  for (const call of state.calls) {
    if (call.phase === 'ready' || isEnding(state, call)) continue;
    if (call.phase === 'detached' && passed.has(detachedDeadline(call.ref)))
      return [unknownOutcome(state, call, WHY.timedOut)];
    if (call.phase !== 'asking') continue;
    const { id } = call.request;
    if (passed.has(id)) return denial(state, call, id, { actor: OWN_ACTOR, reason: REASON.approvalExpired }, false);
    if (voidRequestOf(state, call)) return [{ type: 'approval_withdrawn', call: call.ref, id }];
  }
  return undefined;
}
