import type { Entry, LogRecord } from '../../../src/session/log/entries.js';
import { shortDigest } from '../../../src/session/frozen/ids.js';
import { follows, type Versioned } from './versions.js';

// A record's digest covers the JSON of its entry, so the order of the keys matters.

type KeysOf<Type extends Entry['type']> = keyof Extract<Entry, { type: Type }>;

/**
 * The keys of each kind of entry, in the order in which they follow `type`. A new key goes last. An entry that an
 * activity makes is `AS_RECORDED`: history holds it, order and all. Nested values keep the order that they were made
 * in: see `addUsage` and `messageToJson`.
 */
const AS_RECORDED = null;
const KEY_ORDER: { readonly [Type in Entry['type']]?: readonly KeysOf<Type>[] | typeof AS_RECORDED } = {
  pinned: ['pin', 'mode', 'texts'],
  adopted: ['pin', 'changes', 'actor', 'reason', 'texts', 'edits'],
  blocked: ['drift', 'texts', 'edits'],
  unblocked: [],
  mode: ['mode', 'actor', 'reason'],
  imported: ['body'],
  message: ['id', 'signature', 'steer', 'body', 'actor', 'caller'],
  signal_refused: ['id', 'error'],
  exchange: ['id'],
  taken: ['id', 'message'],
  note: ['kind', 'text'],
  turn: AS_RECORDED,
  spent: ['usage', 'byModel'],
  approval_waived: ['call'],
  approval_requested: ['call', 'id', 'tool', 'timeoutMs', 'input', 'reason'],
  approval_withdrawn: ['call', 'id'],
  decision: ['id', 'approved', 'actor', 'reason', 'arguments', 'edited'],
  answered: ['id', 'answer', 'actor', 'signature'],
  waiting: ['call', 'id', 'tool', 'wait', 'wakes', 'state'],
  wait_ended: ['call', 'id', 'cause', 'value', 'actor', 'reason'],
  notified: ['event', 'payload', 'id', 'drops'],
  delivery_failed: ['of', 'error'],
  attempt_lost: ['call'],
  detached: ['call', 'timeoutMs'],
  held: ['call', 'id', 'tool', 'why'],
  settled: ['id', 'rerun', 'actor', 'reason', 'signature'],
  delegated: ['call', 'session'],
  delegate_report: ['call', 'pending', 'drift', 'usage', 'byModel'],
  delegate_dismissed: ['call'],
  result: ['call', 'tool', 'status', 'body', 'late', 'state'],
  late_result: ['key', 'tool', 'status', 'body', 'call', 'wait', 'state'],
  told: ['result', 'id'],
  stopping: ['outcome', 'limit', 'error', 'actor', 'reason', 'refusal'],
  reply: ['ids', 'outcome', 'limit', 'error', 'text', 'output', 'truncated', 'usage', 'cutOff', 'citations', 'refusal'],
  resumed: ['actor', 'reason'],
  hidden: ['offsets', 'what', 'reason'],
  checked: ['check', 'on', 'verdict', 'reason', 'tool', 'call', 'of', 'replacement'],
  unchecked_result: ['call', 'tool', 'status', 'body'],
  paused: ['error', 'delayMs', 'patienceMs'],
  compaction_requested: ['cause', 'fallback'],
  compaction: AS_RECORDED,
  compaction_failed: ['error'],
  log_lost: ['from', 'to', 'segment'],
  forked: ['from', 'nonce'],
  erased: ['count', 'actor', 'reason'],
  closing: ['error', 'actor', 'reason'],
};

function inKeyOrder(entry: Entry): Entry {
  const keys: readonly string[] | null = KEY_ORDER[entry.type] ?? AS_RECORDED;
  if (keys === AS_RECORDED) return entry;
  const ordered: Record<string, unknown> = { type: entry.type };
  for (const key of keys) if (key in entry) ordered[key] = entry[key as keyof Entry];
  return Object.assign(ordered, entry);
}

/** Makes the next record of a log. Its time may differ on replay, so the digest leaves it out. */
export function nextRecord(log: Versioned & { length: number; digest: string }, entry: Entry, time: number): LogRecord {
  const ordered = inKeyOrder(entry);
  const isRefusal = ordered.type === 'signal_refused' && follows(log, 'refusalsAreNotDigested');
  const digested = isRefusal ? { ...ordered, error: ordered.error.code } : ordered;
  return {
    v: 1,
    offset: log.length,
    digest: shortDigest(`${log.digest}/${JSON.stringify(digested)}`),
    time,
    ...ordered,
  };
}
