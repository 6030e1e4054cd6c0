import { abridge } from '../../messages/text.js';
import { NO_USAGE } from '../../messages/values.js';
import { nextForCall, readsValues, type CallAction } from '../calls/call-rules.js';
import { notRun } from '../calls/results.js';
import { isBackground, type Call } from '../calls/table.js';
import { waitsForFiles } from '../calls/workspace-rules.js';
import { BLOCKED_TOO_LONG, idleDeadline, lapsedEntries } from './deadlines.js';
import type { Ending, Entry } from '../log/entries.js';
import {
  BUDGET_SPENT,
  driftText,
  INVALID_OUTPUT,
  OWN_ACTOR,
  REASON,
  REPAIR_NOTE,
  RETRY_NOTE,
  WHY,
  WORKSPACE_TEXT,
} from '../frozen/texts.js';
import {
  COMPACTION_BACK_OFF,
  DELEGATE_STARTS,
  LOST_TOOL_NAME_BYTES,
  OUTPUT_REPAIRS,
  QUEUED_MESSAGES,
} from '../frozen/thresholds.js';
import { isPausing, type Passed } from './patience.js';
import { present } from '../present.js';
import { factoryTools, settingsOfTool, type Settings } from '../state/settings.js';
import { overflowOf } from '../state/outbox.js';
import { spentBudget } from '../state/spending.js';
import type { Exchange, QueuedMessage, SessionState } from '../state/state.js';
import { cancelWait, dueWait } from '../calls/waits.js';

export type Action =
  | { readonly kind: 'append'; readonly entries: readonly Entry[] }
  /** `wait` is until the log, the work in flight or the passed deadlines change. */
  | { readonly kind: 'restore' | 'setUp' | 'infer' | 'compact' | 'wait' | 'end' }
  | CallAction;

/** Stands in `InFlight` for the loop's own activity: a restore, a model call or a compaction. */
export const LOOP = 'loop';
/** What is in flight, by the `ref` of its call, or `LOOP`. */
export type InFlight = ReadonlyMap<number | typeof LOOP, Action['kind']>;

const WAIT: Action = { kind: 'wait' };
const log = (...entries: Entry[]): Action => ({ kind: 'append', entries });
const stop = (ending: Ending): Action => log({ type: 'stopping', ...ending });
const take = ({ id, message, isResult }: QueuedMessage): Entry =>
  isResult ? { type: 'told', result: message, id } : { type: 'taken', id, message };

/** The agent loop: what a session in this state does next. */
export function nextAction(state: SessionState, inFlight: InFlight, passed: Passed): Action {
  const { exchange } = state;
  const due = lapsedEntries(state, passed) ?? dueWait(state, passed) ?? overflowOf(state);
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
  if (state.pin?.manifest.workspace && !state.workspace) return { kind: state.restored ? 'setUp' : 'restore' };
  if (!state.restored) return withoutRestore(state, exchange) ?? { kind: 'restore' };

  const settings = present(state.settings, 'settings');
  return exchange.step ? (firstToStart(state, inFlight, false) ?? WAIT) : betweenSteps(state, exchange, settings);
}

function betweenExchanges(state: SessionState, passed: Passed): Action {
  const [next] = state.queue;
  if (state.closing && next) return log(dropQueue(state));
  if (state.closing) return state.calls.length > 0 ? WAIT : { kind: 'end' };
  if (state.origin.once && state.replies > 0) return log({ type: 'closing' });
  if (next) return log({ type: 'exchange', id: next.id });
  if (passed.has(idleDeadline(state))) return log({ type: 'closing', actor: OWN_ACTOR, reason: REASON.idle });
  if (!state.compactionAsked || state.blocked) return WAIT;
  if (!state.restored) return { kind: 'restore' };
  if (spentBudget(state)) return log({ type: 'compaction_failed', error: { code: 'limit', message: BUDGET_SPENT } });
  return { kind: 'compact' };
}

/**
 * An exchange may go straight to its first model call on the settings of the last one, since that call checks them.
 * Anything else that depends on them, such as a limit or a compaction, waits for a restore.
 */
function withoutRestore(state: SessionState, exchange: Exchange): Action | undefined {
  const { settings } = state;
  if (settings?.digest === undefined || settings.briefs) return undefined;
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
  if (state.untoldReplacement) {
    const names = abridge(factoryTools(state.settings).join(', '), LOST_TOOL_NAME_BYTES);
    return log({ type: 'note', kind: 'instance_lost', text: WORKSPACE_TEXT.instanceLost(names) });
  }
  const [result] = state.untold ?? [];
  if (result) return log({ type: 'told', result });
  const joining = exchange.ids.length === 0 ? state.queue[0] : state.queue.find(({ steer }) => steer);
  if (joining && exchange.ids.length < QUEUED_MESSAGES) return log(take(joining));
  const isFull = state.contextTokens >= Math.max(compactAt ?? Infinity, state.uncompactedTokens * COMPACTION_BACK_OFF);
  return { kind: isFull || state.compactionAsked || exchange.overflowing ? 'compact' : 'infer' };
}

function countInFlight(inFlight: InFlight, background: boolean): number {
  return [...inFlight.keys()].filter((ref) => (ref !== LOOP && isBackground({ ref })) === background).length;
}

/** Wakes run beside the conversation, so that a long exchange does not make them late. Closing ends them all. */
function inBackground(state: SessionState, inFlight: InFlight): Action | undefined {
  if (!state.calls.some(isBackground)) return undefined;
  if (!state.closing) return state.blocked ? undefined : firstToStart(state, inFlight, true);
  const call = state.calls.find((one) => isBackground(one) && !inFlight.has(one.ref));
  return call && log(...abandon(state, call, REASON.sessionClosed));
}

/**
 * What to do about the first call, of the step or of the background, that is free to go on. Calls that write the loop's
 * state take turns. In a step, whatever reads that state sees it as the earlier writers left it, and before the later ones.
 */
function firstToStart(state: SessionState, inFlight: InFlight, background: boolean): Action | undefined {
  const settings = present(state.settings, 'settings');
  const running = countInFlight(inFlight, background);
  if (running >= settings.limits.parallel) return undefined;
  const writes = ({ tool }: Call): boolean => settingsOfTool(settings, tool).writesState === true;
  const isBeingWritten = state.calls.some(
    (call) => (inFlight.has(call.ref) || call.phase === 'detached') && writes(call),
  );

  let [followsWriter, followsReader] = [false, false];
  for (const call of state.calls) {
    if (isBackground(call) !== background) continue;
    const mustWait = followsWriter || (writes(call) && (isBeingWritten || followsReader));
    followsWriter ||= !background && writes(call) && call.phase !== 'waiting';
    followsReader ||= !background && call.phase === 'ready' && inFlight.get(call.ref) === 'screen';
    const next = inFlight.has(call.ref) ? undefined : nextForCall(state, settings, call);
    if (next && 'type' in next) return log(next);
    if (!next || (mustWait && readsValues(state, call, next))) continue;
    if (next.kind !== 'check' && next.kind !== 'wake' && waitsForFiles(state, call, inFlight)) continue;
    if (next.kind !== 'delegate' || running < DELEGATE_STARTS) return next;
  }
  return undefined;
}

/** The entries that end a call which may not go on. */
function abandon(state: SessionState, call: Call, why: string): Entry[] {
  return call.phase === 'waiting' ? cancelWait(state, call, { reason: why }) : [notRun(state, call, why)];
}

/** Gives each call its result, then the exchange its reply. */
function windDown(state: SessionState, exchange: Exchange, ending: Ending, inFlight: InFlight): Action {
  for (const call of state.calls) {
    if (isBackground(call) || inFlight.has(call.ref)) continue;
    if (call.phase !== 'delegated') return log(...abandon(state, call, endingText(ending)));
    if (!call.delegation.dismissed) return { kind: 'dismiss', call: call.ref };
  }
  return exchange.step || countInFlight(inFlight, false) > 0 ? WAIT : log(...finish(state, exchange, ending));
}

/** An exchange that ends before its first step still takes its message, so that the transcript has it. */
export function finish(state: SessionState, exchange: Exchange, ending: Ending): Entry[] {
  const untaken = exchange.ids.length === 0 ? state.queue.slice(0, 1) : [];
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
