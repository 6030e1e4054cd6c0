import { NO_USAGE } from '../../../src/messages/values.js';
import { nextForCall, notRun, type CallAction } from './call-rules.js';
import { callAt, findCall, isBackground, openCalls } from './calls.js';
import { BLOCKED_TOO_LONG, idleDeadline, lapsedEntries } from './deadlines.js';
import type { Ending, Entry } from '../../../src/session/log/entries.js';
import {
  BUDGET_SPENT,
  driftText,
  INVALID_OUTPUT,
  OWN_ACTOR,
  REASON,
  REPAIR_NOTE,
  RETRY_NOTE,
  WHY,
} from '../../../src/session/frozen/texts.js';
import {
  COMPACTION_BACK_OFF,
  DELEGATE_STARTS,
  OUTPUT_REPAIRS,
  QUEUED_MESSAGES,
} from '../../../src/session/frozen/thresholds.js';
import { follows } from './versions.js';
import { isPausing } from './patience.js';
import { present } from '../../../src/session/present.js';
import { settingsOfTool, type Settings } from '../../../src/session/state/settings.js';
import { spentBudget } from '../../../src/session/state/spending.js';
import type { Call, Exchange, QueuedMessage, SessionState } from './state.js';
import { dueWait, endWait } from './waits.js';

export type Action =
  | { readonly kind: 'append'; readonly entries: readonly Entry[] }
  /** `wait` is until the log, the work in flight or the passed deadlines change. */
  | { readonly kind: 'restore' | 'infer' | 'compact' | 'wait' | 'end' }
  | CallAction;

/** Stands in `InFlight` for the loop's own activity: a restore, a model call or a compaction. */
export const LOOP = 'loop';
/** The work in flight, by the number of its call, or `LOOP`. */
export type InFlight = Pick<ReadonlySet<number | typeof LOOP>, 'has'> & { keys(): Iterable<number | typeof LOOP> };
/** The names of the `deadlines` that have passed. */
type Passed = Pick<ReadonlySet<string>, 'has'>;

const WAIT: Action = { kind: 'wait' };
const log = (...entries: Entry[]): Action => ({ kind: 'append', entries });
const stop = (ending: Ending): Action => log({ type: 'stopping', ...ending });
const take = ({ id, message, isResult }: QueuedMessage): Entry =>
  isResult ? { type: 'told', result: message, id } : { type: 'taken', id, message };

/** The agent loop: what a session in this state does next. */
export function nextAction(state: SessionState, inFlight: InFlight, passed: Passed): Action {
  const { exchange } = state;
  const due = lapsedEntries(state, passed) ?? dueWait(state, passed);
  if (due) return log(...due);
  const waking = inBackground(state, inFlight);
  if (waking) return waking;
  if (inFlight.has(LOOP)) return WAIT;
  if (!exchange) return betweenExchanges(state, passed);
  if (exchange.ending) return windDown(state, exchange, exchange.ending, inFlight);

  // Delegates go on spending while their parent is blocked.
  const limit = state.restored || exchange.step ? spentBudget(state) : undefined;
  if (limit) return stop({ outcome: 'limit', limit });
  if (state.blocked) {
    if (!passed.has(BLOCKED_TOO_LONG)) return WAIT;
    return stop({ outcome: 'failed', error: { code: 'drift', message: driftText(state.blocked.drift) } });
  }
  if (isPausing(state, passed)) return WAIT;
  if (!state.restored) return withoutRestore(state, exchange) ?? { kind: 'restore' };

  const settings = present(state.settings, 'settings');
  return exchange.step ? duringStep(state, settings, inFlight) : betweenSteps(state, exchange, settings);
}

function betweenExchanges(state: SessionState, passed: Passed): Action {
  const [next] = state.queue;
  if (state.closing && next) return log(dropQueue(state));
  if (state.closing) return state.background?.length ? WAIT : { kind: 'end' };
  if (state.origin.once && state.replies > 0) return log({ type: 'closing' });
  if (next) return log({ type: 'exchange', id: next.id });
  if (passed.has(idleDeadline(state))) return log({ type: 'closing', actor: OWN_ACTOR, reason: REASON.idle });
  if (!state.compactionAsked || state.blocked) return WAIT;
  if (follows(state, 'compactionObeysBudget')) {
    if (!state.restored) return { kind: 'restore' };
    if (spentBudget(state)) return log({ type: 'compaction_failed', error: { code: 'limit', message: BUDGET_SPENT } });
  }
  return { kind: 'compact' };
}

/**
 * An exchange may go straight to its first model call on the settings of the last one, since that call checks them.
 * Anything else that depends on them, such as a limit or a compaction, waits for a restore.
 */
function withoutRestore(state: SessionState, exchange: Exchange): Action | undefined {
  const { settings } = state;
  if (!follows(state, 'settingsCheckedByModelCall') || settings?.digest === undefined || settings.briefs)
    return undefined;
  if (exchange.steps > 0 || spentBudget(state)) return undefined;
  const next = betweenSteps(state, exchange, settings);
  return next.kind === 'compact' ? undefined : next;
}

function betweenSteps(state: SessionState, exchange: Exchange, { limits, compactAt }: Settings): Action {
  if (exchange.steps >= limits.steps) return stop({ outcome: 'limit', limit: 'steps' });
  if (exchange.calls > limits.calls) return stop({ outcome: 'limit', limit: 'calls' });
  if (exchange.objection) {
    return exchange.repairs < OUTPUT_REPAIRS
      ? log({ type: 'note', kind: 'repair', text: RETRY_NOTE(exchange.objection) })
      : stop({ outcome: 'refused', refusal: exchange.objection });
  }
  if (exchange.invalidOutput !== undefined) {
    return exchange.repairs < OUTPUT_REPAIRS
      ? log({ type: 'note', kind: 'repair', text: REPAIR_NOTE(exchange.invalidOutput) })
      : stop({ outcome: 'failed', error: { code: 'invalid_output', message: INVALID_OUTPUT(exchange.invalidOutput) } });
  }
  const [result] = state.untold ?? [];
  if (result) return log({ type: 'told', result });
  const joining = state.queue.find(({ id, steer }) => id === exchange.id || steer);
  if (joining && exchange.ids.length < QUEUED_MESSAGES) return log(take(joining));
  const isFull = state.contextTokens >= Math.max(compactAt ?? Infinity, state.uncompactedTokens * COMPACTION_BACK_OFF);
  return { kind: isFull || state.compactionAsked || exchange.overflowing ? 'compact' : 'infer' };
}

function countInFlight(inFlight: InFlight, background: boolean): number {
  return [...inFlight.keys()].filter((subject) => (subject !== LOOP && isBackground(subject)) === background).length;
}

function duringStep(state: SessionState, settings: Settings, inFlight: InFlight): Action {
  const running = countInFlight(inFlight, false);
  if (running >= settings.limits.parallel && follows(state, 'boundedTasks')) return WAIT;
  return firstToStart(state, openCalls(state), inFlight, running) ?? WAIT;
}

/** Wakes run beside the conversation, so that a long exchange does not make them late. Closing ends them all. */
function inBackground(state: SessionState, inFlight: InFlight): Action | undefined {
  if (!state.background?.length) return undefined;
  const calls = state.background.map((call): [number, Call] => [call.ref, call]);
  if (!state.closing)
    return state.blocked ? undefined : firstToStart(state, calls, inFlight, countInFlight(inFlight, true));
  const [ref] = calls.find(([one]) => !inFlight.has(one)) ?? [];
  return ref === undefined ? undefined : log(...abandon(state, ref, REASON.sessionClosed));
}

/** What to do about the first of these calls that is free to go on. Those that write state take turns, in call order. */
function firstToStart(
  state: SessionState,
  calls: Iterable<[number, Call]>,
  inFlight: InFlight,
  running: number,
): Action | undefined {
  const settings = present(state.settings, 'settings');
  const writes = ({ tool }: Call): boolean => settingsOfTool(settings, tool).writesState === true;
  const hasWriters = settings.tools.some(({ writesState }) => writesState);
  let isStateTaken =
    hasWriters &&
    findCall(state, (call, ref) => (inFlight.has(ref) || call.detachedUntil) && writes(call)) !== undefined;

  for (const [ref, call] of calls) {
    if (call.wait) continue;
    const mustQueue = isStateTaken && writes(call);
    // Calls in the background have no order among themselves.
    if (hasWriters && !isBackground(ref)) isStateTaken ||= writes(call);
    const isWaiting = call.request ?? call.delegation ?? call.detachedUntil;
    if (inFlight.has(ref) || (isWaiting !== undefined && !call.unchecked)) continue;
    const next = nextForCall(state, settings, ref);
    if ('type' in next) return log(next);
    if (mustQueue && next.kind === 'run') continue;
    if (running < Math.min(settings.limits.parallel, next.kind === 'delegate' ? DELEGATE_STARTS : Infinity))
      return next;
  }
  return undefined;
}

/** The entries that end a call which may not go on. */
function abandon(state: SessionState, ref: number, why: string): Entry[] {
  return callAt(state, ref).wait ? endWait(state, ref, { cause: 'cancelled', reason: why }) : [notRun(state, ref, why)];
}

/** Gives each call its result, then the exchange its reply. */
function windDown(state: SessionState, exchange: Exchange, ending: Ending, inFlight: InFlight): Action {
  for (const [index, { delegation, unchecked }] of openCalls(state)) {
    if (inFlight.has(index)) continue;
    if (!delegation || unchecked) return log(...abandon(state, index, endingText(ending)));
    if (!delegation.dismissed) return { kind: 'dismiss', call: index };
  }
  return exchange.step || countInFlight(inFlight, false) > 0 ? WAIT : log(...finish(state, exchange, ending));
}

/** An exchange that ends before its first step still takes its message, so that the transcript has it. */
export function finish(state: SessionState, exchange: Exchange, ending: Ending): Entry[] {
  const untaken = exchange.ids.length === 0 ? state.queue.filter(({ id }) => id === exchange.id) : [];
  const ids = [...exchange.ids, ...untaken.map(({ id }) => id)];
  return [...untaken.map(take), { type: 'reply', ids, ...ending, ...exchange.said, usage: exchange.usage }];
}

export function dropQueue(state: SessionState): Entry {
  const error = state.closing?.error;
  const ids = state.queue.map(({ id }) => id);
  return { type: 'reply', ids, outcome: error ? 'failed' : 'interrupted', error, text: '', usage: NO_USAGE };
}

function endingText({ outcome, limit }: Ending): string {
  if (outcome === 'limit') return WHY.limitReached(limit);
  return outcome === 'interrupted' ? WHY.exchangeInterrupted : WHY.exchangeEnded(outcome);
}
