import { jsonBytes } from '../../messages/text.js';
import { NO_USAGE } from '../../messages/values.js';
import { applyToCall } from '../calls/apply-calls.js';
import { fingerprintPrefix, shortDigest } from '../frozen/ids.js';
import { nextRecord } from '../frozen/records.js';
import { RECENT_REPLY_BYTES, REMEMBERED_FINGERPRINTS, REMEMBERED_LOSSES } from '../frozen/thresholds.js';
import {
  segmentsOf,
  storeOf,
  type Ending,
  type Entry,
  type LogRecord,
  type Position,
  type TurnEntry,
} from '../log/entries.js';
import { indexed } from '../log/policy-texts.js';
import { present } from '../present.js';
import { applyFact, type Fact } from './facts.js';
import { withDeliveries } from './outbox.js';
import { modePolicy } from './pin.js';
import { keyOf } from './receipts.js';
import { exchangeOf, receiptKeyOf, receiptKeysOf, remember, spend, type Exchange, type SessionState } from './state.js';
import { withChanges } from './values.js';
import { withSnapshot } from './workspace.js';
import { mayHoldParts } from '../log/stored.js';

/** All that can happen to a session's state. */
export type Happening = Entry | Fact;

/** Folds what happens next into the state. It gives the record if that is an entry. */
export function fold(state: SessionState, happening: Happening, time: number): LogRecord | undefined {
  if ('type' in happening) return append(state, happening, time);
  applyFact(state, happening, time);
  return undefined;
}

/** Chains an entry onto the log that `state` stands for, and folds it in. */
export function append(state: SessionState, entry: Entry, time: number): LogRecord {
  const record = nextRecord(state, entry, time);
  apply(state, record);
  return record;
}

/** Folds the next record of a log into its state. It goes by the record alone, whatever rules wrote it. */
export function apply(state: SessionState, record: LogRecord): void {
  withDeliveries(state, record, () => {
    applyRecord(state, record);
  });
}

function applyRecord(state: SessionState, record: LogRecord): void {
  const position = { offset: record.offset, digest: record.digest };
  state.length = record.offset + 1;
  state.digest = record.digest;
  state.time = record.time;
  if (segmentsOf(record).length > 0) state.hasSegments = true;
  const store = storeOf(record);
  if (store !== undefined) state.store ??= store;
  if ('body' in record && record.body && mayHoldParts(record.body)) state.hasParts = true;
  if ('state' in record && record.state)
    Object.assign(state, { values: withChanges(state.values, record.state), valuesAt: record.digest });
  const workspace = withSnapshot(state.workspace, record);
  if (workspace) state.workspace = workspace;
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
      state.receipts[keyOf('message', record.id)] = { signature: record.signature };
      break;
    case 'exchange':
      open(state, record, record.id);
      break;
    case 'resumed':
      open(state, record, present(state.failed, 'failed exchange').id, state.failed);
      break;
    case 'taken':
      take(state, record.id, record.message);
      break;
    case 'notified': {
      const { event, payload, id, drops = 0, time } = record;
      state.events = [
        ...(state.events ?? []).slice(drops),
        { event, payload, time, ...(record.body && { partsAt: record.offset }) },
      ];
      if (id !== undefined) state.receipts[keyOf('event', id)] = {};
      break;
    }
    case 'note':
      if (record.kind === 'briefing') state.briefing = shortDigest(record.text);
      else if (record.kind === 'instance_lost') state.untoldReplacement = undefined;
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
      if (record.id !== undefined) take(state, record.id, record.result);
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
      Object.assign(state, { usage: NO_USAGE, calls: [], receipts: {}, recentReplies: [], replies: 0 });
      state.blocked = state.failed = state.compactionAsked = state.closing = undefined;
      state.events = state.usageByModel = undefined;
      state.startedAt = record.time;
      break;
    case 'delivery_failed':
      state.outbox?.shift();
      break;
    case 'instance_lost':
      state.replacements = (state.replacements ?? 0) + 1;
      if (!record.unseen) state.untoldReplacement = true;
      break;
    case 'workspace':
    case 'imported':
    case 'hidden':
    case 'erased':
    case 'checked':
    case 'signal_refused':
      break;
    default:
      applyToCall(state, record);
  }
}

/** A resumed exchange keeps its counts, and its messages wait for a reply again. */
function open(state: SessionState, { offset, time }: LogRecord, id: string, resumed?: Exchange): void {
  const { isResult, caller } = state.queue[0] ?? {};
  const fresh = {
    id,
    ids: [],
    isResult,
    steps: 0,
    calls: 0,
    delegates: 0,
    usage: NO_USAGE,
    unknown: [],
    said: { text: '' },
  };
  state.exchange = { ...fresh, ...resumed, repairs: 0, overflows: 0, ending: undefined, interrupted: undefined };
  state.exchange.opening = { offset, time, caller };
  noteReply(state, receiptKeysOf(state.exchange), undefined);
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

function take(state: SessionState, id: string, { offset }: Position): void {
  state.queue = state.queue.filter(({ message }) => message.offset !== offset);
  exchangeOf(state).ids.push(id);
}

function noteReply({ receipts }: SessionState, keys: readonly string[], reply: number | undefined): void {
  for (const key of keys) if (receipts[key]) receipts[key] = { ...receipts[key], reply };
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
    const key = present(turn.key, 'key');
    exchange.step = { turn: position, key, mode: turn.mode, truncated, callsBefore: exchange.calls };
    turn.calls.forEach(({ id, name: tool, arguments: text }, ref) => {
      const signature = present(turn.signatures[ref], 'signature');
      state.calls.push({ ref, id, tool, arguments: text, signature, requests: 0, phase: 'ready' });
    });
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
  const { offset, outcome, text, output, usage, limit, error, truncated, cutOff, citations, refusal } = record;
  // A reply outside an exchange is that of all the queued messages, which a close or a fork drops.
  noteReply(state, state.exchange ? receiptKeysOf(state.exchange) : state.queue.splice(0).map(receiptKeyOf), offset);
  state.replies += 1;

  const reply = { outcome, text, output, usage, limit, error, truncated, cutOff, citations, refusal };
  const recent = state.recentReplies;
  recent.push({ offset, bytes: jsonBytes(reply), reply });
  while (recent.length > 1 && recent.reduce((sum, { bytes }) => sum + bytes, 0) > RECENT_REPLY_BYTES) recent.shift();

  if (!state.exchange) return;
  state.failed = outcome === 'failed' ? { ...state.exchange, said: { text: '' }, overflowing: undefined } : undefined;
  state.exchange = undefined;
}
