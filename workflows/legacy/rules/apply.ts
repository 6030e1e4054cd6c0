import { jsonBytes } from '../../../src/messages/text.js';
import { NO_USAGE } from '../../../src/messages/values.js';
import { applyToCall } from './apply-calls.js';
import { applyNotified } from './apply-waits.js';
import {
  segmentsOf,
  type Ending,
  type Entry,
  type LogRecord,
  type Position,
  type TurnEntry,
} from '../../../src/session/log/entries.js';
import { fingerprintPrefix, receiptKey, shortDigest } from '../../../src/session/frozen/ids.js';
import { nextRecord } from './records.js';
import {
  RECENT_REPLY_BYTES,
  REMEMBERED_FINGERPRINTS,
  REMEMBERED_LOSSES,
} from '../../../src/session/frozen/thresholds.js';
import { modePolicy } from '../../../src/session/state/pin.js';
import { indexed } from '../../../src/session/log/policy-texts.js';
import { present } from '../../../src/session/present.js';
import { REMEMBERED_MESSAGES } from './thresholds.js';
import { receiptOf } from './replies.js';
import { exchangeOf, remember, spend, type Exchange, type SessionState } from './state.js';
import { withChanges } from '../../../src/session/state/values.js';

/** Chains an entry onto the log that `state` stands for, and folds it in. */
export function append(state: SessionState, entry: Entry, time: number): LogRecord {
  const record = nextRecord(state, entry, time);
  apply(state, record);
  return record;
}

/** Folds the next record of a log into its state. It goes by the record alone, whatever rules wrote it. */
export function apply(state: SessionState, record: LogRecord): void {
  const position = { offset: record.offset, digest: record.digest };
  state.length = record.offset + 1;
  state.digest = record.digest;
  state.time = record.time;
  if (segmentsOf(record).length > 0) state.hasSegments = true;
  if ('state' in record && record.state)
    Object.assign(state, { values: withChanges(state.values, record.state), valuesAt: record.digest });
  if (record.offset === 0) state.startedAt = record.time;
  if ('texts' in record && record.texts) {
    const pin = 'pin' in record ? record.pin : present(state.pin, 'pin');
    state.textIndex = indexed(state.textIndex, record.texts, record.offset, pin);
  }

  switch (record.type) {
    case 'pinned':
      state.pin = record.pin;
      state.mode = record.mode;
      break;
    case 'adopted':
      remember(state.left, fingerprintPrefix(present(state.pin, 'pin').fingerprints.restore), REMEMBERED_FINGERPRINTS);
      state.pin = record.pin;
      if (!modePolicy(record.pin, state.mode)) state.mode = record.pin.manifest.initialMode;
      state.blocked = undefined;
      startAfresh(state);
      break;
    case 'blocked':
      state.blocked = {
        drift: record.drift,
        since: state.blocked?.since ?? record.time,
        ...(record.edits && { editsAt: record.offset }),
      };
      break;
    case 'unblocked':
      state.blocked = undefined;
      break;
    case 'mode':
      state.mode = record.mode;
      startAfresh(state);
      break;
    case 'message':
      state.queue.push({ id: record.id, message: position, steer: record.steer ?? false, caller: record.caller });
      remember(state.receipts, [receiptKey(record.id), record.signature], REMEMBERED_MESSAGES);
      break;
    case 'exchange':
      open(state, record, record.id);
      break;
    case 'resumed':
      open(state, record, present(state.failed, 'failed exchange').id, state.failed);
      break;
    case 'taken':
      take(state, record.id);
      break;
    case 'notified':
      applyNotified(state, record);
      break;
    case 'note':
      if (record.kind === 'briefing') state.briefing = shortDigest(record.text);
      else {
        exchangeOf(state).invalidOutput = exchangeOf(state).objection = undefined;
        exchangeOf(state).repairs += 1;
      }
      break;
    case 'turn':
      applyTurn(state, record, position);
      break;
    case 'spent':
      spend(state, record.usage, record.byModel);
      break;
    case 'paused':
      applyPause(exchangeOf(state), record);
      break;
    case 'told':
      state.untold = state.untold?.filter(({ offset }) => offset !== record.result.offset);
      if (record.id !== undefined) take(state, record.id);
      break;
    case 'log_lost':
      remember((state.lostSegments ??= []), record.segment, REMEMBERED_LOSSES);
      break;
    case 'stopping':
      stop(state, { outcome: record.outcome, limit: record.limit, error: record.error, refusal: record.refusal });
      break;
    case 'reply':
      applyReply(state, record);
      break;
    case 'compaction_requested':
      if (record.cause === 'asked') state.compactionAsked = true;
      else {
        exchangeOf(state).overflowing = true;
        exchangeOf(state).overflows += 1;
        exchangeOf(state).fallback = record.fallback;
      }
      break;
    case 'compaction':
    case 'compaction_failed':
      if (record.type === 'compaction') state.contextFrom = record.keepFrom;
      if (state.exchange) state.exchange.overflowing = undefined;
      if (state.exchange && record.type === 'compaction') state.exchange.pause = undefined;
      state.compactionAsked = undefined;
      state.uncompactedTokens = record.type === 'compaction' ? 0 : state.contextTokens;
      state.contextTokens = 0;
      break;
    case 'closing':
      state.closing = { error: record.error };
      stop(state, { outcome: record.error ? 'failed' : 'interrupted', error: record.error });
      break;
    case 'forked':
      Object.assign(state, { usage: NO_USAGE, verdicts: [], receipts: [], recentReplies: [], replies: 0 });
      state.blocked = state.failed = state.compactionAsked = state.closing = state.givenUp = undefined;
      state.background = state.events = state.eventIds = state.usageByModel = undefined;
      state.startedAt = record.time;
      break;
    case 'workspace':
    case 'instance_lost':
    case 'imported':
    case 'hidden':
    case 'erased':
    case 'checked':
    case 'delivery_failed':
    case 'signal_refused':
      break;
    default:
      applyToCall(state, record);
  }
}

/** A resumed exchange keeps its counts, and its messages wait for a reply again. */
function open(state: SessionState, { offset, time }: LogRecord, id: string, resumed?: Exchange): void {
  const fresh = { id, ids: [], steps: 0, calls: 0, delegates: 0, usage: NO_USAGE, unknown: [], said: { text: '' } };
  state.exchange = { ...fresh, ...resumed, repairs: 0, overflows: 0, ending: undefined, interrupted: undefined };
  state.exchange.opening = { offset, time, caller: state.queue.find((queued) => queued.id === id)?.caller };
  for (const taken of state.exchange.ids) receiptOf(state, taken)?.splice(2);
  state.failed = undefined;
  startAfresh(state);
}

/** The settings must be asked for again, and what the exchange has learned of its models no longer holds. */
function startAfresh(state: SessionState): void {
  state.restored = false;
  if (state.exchange) state.exchange.fallback = state.exchange.pause = undefined;
}

function applyPause(exchange: Exchange, record: LogRecord & { type: 'paused' }): void {
  const { offset, time, error, delayMs, patienceMs } = record;
  const { began = offset, count = 0, since = time, until = time + patienceMs } = exchange.pause ?? {};
  exchange.pause = { began, count: count + 1, since, nextAt: time + delayMs, until, error };
}

function take(state: SessionState, id: string): void {
  state.queue = state.queue.filter((queued) => queued.id !== id);
  exchangeOf(state).ids.push(id);
}

/** The first ending stands. */
function stop({ exchange }: SessionState, ending: Ending): void {
  if (!exchange) return;
  exchange.ending ??= ending;
  if (ending.outcome === 'interrupted') exchange.interrupted = true;
}

function applyTurn(state: SessionState, turn: TurnEntry, position: Position): void {
  const exchange = exchangeOf(state);
  const truncated = turn.segments && true;
  spend(state, turn.usage, turn.model && turn.usage && [{ ...turn.model, usage: turn.usage }]);
  const isCutOff = turn.stop === 'interrupted';
  const used = turn.usage ? turn.usage.inputTokens + turn.usage.outputTokens : 0;
  if (!isCutOff) state.contextTokens = turn.contextTokens ?? used;
  exchange.said = {
    text: turn.text,
    output: turn.output,
    ...(truncated && { truncated: { turn: position.offset } }),
    ...(isCutOff && { cutOff: true }),
    ...(turn.citations && { citations: turn.citations }),
  };
  exchange.invalidOutput = turn.invalidOutput;
  exchange.objection = turn.objection;
  exchange.fallback = turn.fallback;
  exchange.pause = undefined;
  if (turn.calls.length > 0) {
    const calls = turn.calls.map((call, index) => ({
      id: call.id,
      tool: call.name,
      arguments: call.arguments,
      signature: present(turn.signatures[index], 'signature'),
      requests: 0,
    }));
    exchange.step = {
      turn: position,
      key: present(turn.key, 'key'),
      mode: turn.mode,
      truncated,
      callsBefore: exchange.calls,
      calls,
    };
  }
  exchange.steps += 1;
  exchange.calls += turn.calls.length;
  exchange.overflows = 0;

  if (turn.stop === 'output_limit') stop(state, { outcome: 'limit', limit: 'output' });
  else if (turn.stop === 'refusal' || turn.stop === 'content_filter') stop(state, { outcome: 'refused' });
  else if (turn.stop === 'answer' && turn.invalidOutput === undefined && !turn.objection)
    stop(state, { outcome: 'answered' });
}

function applyReply(state: SessionState, record: LogRecord & { type: 'reply' }): void {
  const { ids, offset, outcome, text, output, usage, limit, error, truncated, cutOff, citations, refusal } = record;
  for (const id of ids) receiptOf(state, id)?.splice(2, 1, offset);
  state.queue = state.queue.filter(({ id }) => !ids.includes(id));
  state.replies += 1;

  const reply = { outcome, text, output, usage, limit, error, truncated, cutOff, citations, refusal };
  const recent = state.recentReplies;
  recent.push({ offset, bytes: jsonBytes(reply), reply });
  while (recent.length > 1 && recent.reduce((sum, { bytes }) => sum + bytes, 0) > RECENT_REPLY_BYTES) recent.shift();

  if (!state.exchange) return;
  state.failed = outcome === 'failed' ? { ...state.exchange, said: { text: '' }, overflowing: undefined } : undefined;
  state.exchange = undefined;
}
