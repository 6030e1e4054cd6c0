import { NO_USAGE } from '../messages/values.js';
import { denial, isExpired, nextForCall, notRun, type CallAction } from './call-rules.js';
import type { Ending, Entry } from './entries.js';
import { DriftError } from './errors.js';
import { housekeeping, type Settings } from './settings.js';
import { QUEUED_MESSAGES } from './sizes.js';
import { openCalls, present, type Exchange, type QueuedMessage, type SessionState } from './state.js';

const OUTPUT_REPAIRS = 2;

export type Action =
  | { readonly kind: 'append'; readonly entries: readonly Entry[] }
  | { readonly kind: 'restore' | 'infer' | 'compact' | 'end' }
  | CallAction
  /** Until the log or the calls in flight change, or until the given time. */
  | { readonly kind: 'wait'; readonly until?: number };

/** The calls that have work in flight, by index. */
type InFlight = Pick<ReadonlySet<number>, 'has' | 'size'>;

const log = (...entries: Entry[]): Action => ({ kind: 'append', entries });
const stop = (ending: Ending): Action => log({ type: 'stopping', ...ending });
const take = ({ id, message }: QueuedMessage): Entry => ({ type: 'taken', id, message });

/** The agent loop: what a session in this state does next. */
export function nextAction(state: SessionState, inFlight: InFlight, now: number): Action {
  const { exchange } = state;
  if (!exchange) return betweenExchanges(state);
  if (exchange.ending) return windDown(state, exchange, exchange.ending, inFlight);

  for (const [index, call] of openCalls(state)) {
    if (call.request && isExpired(call.request, now)) {
      return log(...denial(state, index, call.request.id, { actor: 'longloop', reason: 'nobody decided in time.' }));
    }
  }
  if (state.blocked) {
    const deadline = blockedDeadline(state);
    if (now < deadline) return wait(state, deadline);
    return stop({ outcome: 'failed', error: { code: 'drift', message: new DriftError(state.blocked.drift).message } });
  }
  if (!state.restored) return { kind: 'restore' };

  const settings = present(state.settings, 'settings');
  if (tokensLeft(state) <= 0) return stop({ outcome: 'limit', limit: 'tokens' });
  return exchange.step ? duringStep(state, settings, inFlight, now) : betweenSteps(state, exchange, settings);
}

function betweenExchanges(state: SessionState): Action {
  const [next] = state.queue;
  if (state.closing) return next ? log(dropQueue(state)) : { kind: 'end' };
  if (state.origin.once && state.replies > 0) return log({ type: 'closing' });
  if (next) return log({ type: 'exchange', id: next.id });
  return state.compaction && !state.blocked ? { kind: 'compact' } : { kind: 'wait' };
}

function betweenSteps(state: SessionState, exchange: Exchange, { limits, compactAt }: Settings): Action {
  if (exchange.steps >= limits.steps) return stop({ outcome: 'limit', limit: 'steps' });
  if (exchange.calls > limits.calls) return stop({ outcome: 'limit', limit: 'calls' });
  if (exchange.invalidOutput !== undefined) {
    const problem = `The answer does not match the output schema: ${exchange.invalidOutput}`;
    return exchange.repairs < OUTPUT_REPAIRS
      ? log({ type: 'note', kind: 'repair', text: `${problem}\nAnswer again, with nothing but the JSON.` })
      : stop({ outcome: 'failed', error: { code: 'invalid_output', message: problem } });
  }
  const joining = state.queue.find(({ id, steer }) => id === exchange.id || steer);
  if (joining && exchange.ids.length < QUEUED_MESSAGES) return log(take(joining));
  return state.compaction || state.contextTokens >= (compactAt ?? Infinity) ? { kind: 'compact' } : { kind: 'infer' };
}

function duringStep(state: SessionState, settings: Settings, inFlight: InFlight, now: number): Action {
  for (const [index, call] of openCalls(state)) {
    if (inFlight.has(index) || call.request || call.delegation) continue;
    const next = nextForCall(state, settings, index, now);
    if ('type' in next) return log(next);
    if (inFlight.size < settings.limits.parallel) return next;
  }
  return wait(state, Infinity);
}

/** Gives each call its result, then the exchange its reply. */
function windDown(state: SessionState, exchange: Exchange, ending: Ending, inFlight: InFlight): Action {
  for (const [index, { delegation }] of openCalls(state)) {
    if (inFlight.has(index)) continue;
    if (!delegation) return log(notRun(state, index, endingText(ending)));
    if (!delegation.dismissed) return { kind: 'dismiss', call: index };
  }
  return exchange.step || inFlight.size > 0 ? { kind: 'wait' } : log(...finish(state, exchange, ending));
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
  if (outcome === 'limit') return `the exchange reached its limit on ${limit ?? 'steps'}.`;
  return outcome === 'interrupted' ? 'the exchange was interrupted.' : `the exchange ended as ${outcome}.`;
}

/** A `once` session gives up on a block, so that a Schedule never stalls unseen. A delegate's shows in its parent. */
function blockedDeadline({ origin, blocked, settings }: SessionState): number {
  return blocked && origin.once && !origin.parent ? blocked.since + housekeeping(settings).onceBlockedMs : Infinity;
}

function wait(state: SessionState, deadline: number): Action {
  const until = Math.min(deadline, ...openCalls(state).map(([, call]) => call.request?.expiresAt ?? Infinity));
  return until === Infinity ? { kind: 'wait' } : { kind: 'wait', until };
}

/** What is left of the tightest token budget: the exchange's, the session's or the parent's. */
export function tokensLeft({ exchange, settings, usage, origin }: SessionState): number {
  return Math.min(
    (settings?.limits.tokens ?? Infinity) - (exchange?.usage.totalTokens ?? 0),
    Math.min(settings?.limits.sessionTokens ?? Infinity, origin.parent?.tokens ?? Infinity) - usage.totalTokens,
  );
}
