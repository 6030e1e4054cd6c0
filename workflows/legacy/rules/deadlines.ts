import { denial, isRequestVoid, unknownOutcome } from './call-rules.js';
import { callsWhere, isEnding } from './calls.js';
import type { Entry } from '../../../src/session/log/entries.js';
import { OWN_ACTOR, REASON, WHY } from '../../../src/session/frozen/texts.js';
import { pauseDeadlines } from './patience.js';
import { housekeeping } from '../../../src/session/state/settings.js';
import type { Call, SessionState } from './state.js';
import { openWaits } from './waits.js';

export const BLOCKED_TOO_LONG = 'blocked too long';

const detachedDeadline = (index: number): string => `detached ${index}`;
const canLapse = ({ request, detachedUntil }: Call): unknown => request ?? detachedUntil;

/** It names the length of the log, so that anything that happens makes it another deadline. */
export const idleDeadline = ({ length }: SessionState): string => `idle limit at ${length}`;

/**
 * The times at which the rules want to be asked again, by name. A wait, a pause or an approval runs out; a detached call is
 * given up; an idle session closes; and a `once` session gives up on a block, so that a Schedule never stalls unseen. A delegate's block shows in its parent.
 */
export function deadlines(state: SessionState): Map<string, number> {
  const { origin, blocked, settings } = state;
  const times = new Map(pauseDeadlines(state));
  for (const [index, { request, detachedUntil }] of callsWhere(state, canLapse)) {
    if (request?.expiresAt) times.set(request.id, request.expiresAt);
    if (detachedUntil !== undefined) times.set(detachedDeadline(index), detachedUntil);
  }
  for (const [, { id, end }] of openWaits(state)) if (end) times.set(id, end.at);
  const isBusy = state.exchange ?? state.closing ?? state.compactionAsked ?? state.queue[0] ?? state.background?.[0];
  if (settings?.limits.idleMs !== undefined && !isBusy)
    times.set(idleDeadline(state), state.time + settings.limits.idleMs);
  if (blocked && origin.once && !origin.parent) {
    times.set(BLOCKED_TOO_LONG, blocked.since + housekeeping(settings).onceBlockedMs);
  }
  return times;
}

/** The entries for the first call whose deadline has passed, or whose request an adoption has made void. */
export function lapsedEntries(state: SessionState, passed: Pick<ReadonlySet<string>, 'has'>): Entry[] | undefined {
  for (const [index, call] of callsWhere(state, canLapse)) {
    const { request } = call;
    if (isEnding(state, index)) continue;
    if (request?.kind === 'approval' && passed.has(request.id)) {
      return denial(state, index, request.id, { actor: OWN_ACTOR, reason: REASON.approvalExpired });
    }
    if (request && isRequestVoid(state, call)) return [{ type: 'approval_withdrawn', call: index, id: request.id }];
    if (passed.has(detachedDeadline(index))) return [unknownOutcome(state, index, WHY.timedOut)];
  }
  return undefined;
}
