import { addUsage, NO_USAGE, type Json, type JsonObject, type Usage } from '../../messages/values.js';
import type { Ending, Failure, Pending, Position, Refusal, Reply, SpanIds, WorkspaceEntry } from '../log/entries.js';
import { shortDigest } from '../frozen/ids.js';
import { RECEIPTS } from '../frozen/thresholds.js';
import type { Drift, Pin, RuntimeChoice } from './pin.js';
import type { TextIndex } from '../log/policy-texts.js';
import { present } from '../present.js';
import type { Settings } from './settings.js';
import { addByModel, type ModelUsage } from './spending.js';
import type { Opening } from '../views/trace.js';
import type { Call, Step } from '../calls/table.js';
import { keyOf, type Receipts, type SealedReceipts } from './receipts.js';
import type { Home, WorkspaceState } from './workspace.js';

/** What a delegate knows of the session that started it. */
export interface Parent {
  readonly session: string;
  /** The parent's pin, by which a worker finds the very delegate that the parent's definition lists. */
  readonly loop: string;
  readonly fingerprint: string;
  readonly runtime?: RuntimeChoice;
  readonly root: string;
  readonly depth: number;
  /** The deepest that any loop above allows. */
  readonly maxDepth: number;
  /** What was left of the parent's budgets, in tokens and in dollars. */
  readonly tokens?: number;
  readonly cost?: number;
  /** The span of the parent's exchange. */
  readonly span?: SpanIds;
  /** The parent's files, if the delegate works on them. */
  readonly workspace?: Omit<WorkspaceEntry, 'type'>;
}

/** What is fixed when a session starts. */
export interface Origin {
  /** Tells this incarnation of the session id from any other. */
  readonly nonce: string;
  readonly loop: string;
  readonly context?: Json;
  readonly mode?: string;
  readonly runtime?: RuntimeChoice;
  readonly once?: boolean;
  readonly labels?: readonly string[];
  readonly parent?: Parent;
}

export interface KeptEvent {
  readonly event: string;
  readonly payload?: Json;
  /** The offset of its entry, if that has parts. */
  readonly partsAt?: number;
  readonly time: number;
}

/** A reply or a request that the application has yet to be told of. */
export interface Delivery {
  /** The entry that has the reply or made the request. */
  readonly entry: Position;
  /** The id of the message that the reply answers, or of the request. */
  readonly id: string;
  /** The request, without the arguments and the input, which the worker reads from the log. */
  readonly request?: Pending;
  /** The request's own `editAt`, where 0.2.0 stored it. */
  readonly editAt?: number;
  /** Its idempotency key, if an erasure has changed what that is made from. */
  readonly key?: string;
  /** The attempts that have failed, and when the last one did. */
  failures?: number;
  failedAt?: number;
}

/** An outage that the exchange is waiting out. Times are in milliseconds since the epoch. */
export interface Pause {
  /** The offset of its first `paused` entry, and the number of those so far. */
  readonly began: number;
  readonly count: number;
  readonly since: number;
  readonly nextAt: number;
  readonly until: number;
  readonly error: Failure;
}

export interface Exchange {
  /** The id of the message that opened it. */
  readonly id: string;
  /** The messages that it has taken, all of which get its reply. */
  readonly ids: string[];
  /** It was opened by the result of a background call, and not by a message. */
  readonly isResult?: true;
  steps: number;
  calls: number;
  delegates: number;
  repairs: number;
  /** Context overflows since its last turn. */
  overflows: number;
  /** The latest overflow has had no compaction yet. */
  overflowing?: true;
  usage: Usage;
  /** The signatures of its calls whose outcome is unknown. */
  readonly unknown: string[];
  /** Present until each call of the latest turn has a result. */
  step?: Step;
  said: Pick<Reply<Json>, 'text' | 'output' | 'truncated' | 'cutOff' | 'citations'>;
  invalidOutput?: string;
  objection?: Refusal;
  /** The number of the fallback that it has moved to, counted from 1. */
  fallback?: number;
  pause?: Pause;
  /** Absent if 0.1.0 opened it and then rolled the session over. */
  opening?: Opening;
  ending?: Ending;
  interrupted?: true;
}

export interface QueuedMessage {
  readonly id: string;
  readonly message: Position;
  readonly steer: boolean;
  /** Set if `message` is not a user's message but the result of a background call. */
  readonly isResult?: true;
  readonly caller?: SpanIds;
}

/**
 * What the rules need to know of a log, bounded in size. Only `apply` changes it. It is carried through rollovers, so it
 * is a stored shape: a new field must be optional.
 */
export interface SessionState {
  readonly origin: Origin;
  /** The time of the first entry, or of the fork. Absent if 0.1.0 rolled the session over. */
  startedAt?: number;
  /** The number of entries, and the digest and time of the last. */
  length: number;
  digest: string;
  time: number;
  pin?: Pin;
  /** Prefixes of the restore fingerprints that the session was pinned to before. */
  left: string[];
  /** `editsAt` is the offset of the entry that says which texts the drift changes, if it changes any. */
  blocked?: { readonly drift: Drift; readonly since: number; readonly editsAt?: number };
  /** A message has come for a blocked session. Its sender is not told of the drift until a probe confirms it. */
  recheckDrift?: true;
  /** Where the log has each policy text. The texts themselves are never carried. */
  textIndex?: TextIndex;
  mode: string | null;
  /** The worker's, as of the last restore. `restored` is false once they must be asked for again. */
  settings?: Settings;
  restored: boolean;
  queue: QueuedMessage[];
  /** The open calls: those in the background, and those of the current step in their order. */
  calls: Call[];
  receipts: Receipts;
  sealedReceipts?: SealedReceipts;
  /** The keys of the receipts of what held a text that was erased. */
  erasedIds?: readonly string[];
  recentReplies: { readonly offset: number; readonly bytes: number; readonly reply: Omit<Reply<Json>, 'id'> }[];
  replies: number;
  /** The events that no wait has taken yet, oldest first. */
  events?: KeptEvent[];
  /** The loop's own state, without its defaults, and the digest of the entry that last changed it. */
  values?: JsonObject;
  valuesAt?: string;
  workspace?: WorkspaceState;
  home?: Home;
  /** How many instances of its factories it has lost, and whether the model has yet to be told of the last. */
  replacements?: number;
  untoldReplacement?: true;
  /** What `onReply` and `onRequest` have not been told yet. */
  outbox?: Delivery[];
  /** How far a test has moved the session's clock. */
  clockAhead?: number;
  /** The late results that the model has not been told yet. */
  untold?: Position[];
  /** True once an entry has put its contents in segments. */
  hasSegments?: true;
  /** The id of the file store, once an entry has objects in one. */
  store?: string;
  /** True once an entry has had a body that may hold attachments. */
  hasParts?: true;
  /** When the session last looked for segments that were ended. */
  segmentsKeptAt?: number;
  /** The segments whose loss is on the record. */
  lostSegments?: string[];
  exchange?: Exchange;
  /** The last exchange, if it failed, for `resume`. */
  failed?: Exchange;
  usage: Usage;
  usageByModel?: readonly ModelUsage[];
  /** A digest of the latest briefing. */
  briefing?: string;
  /** The model sees the conversation from this offset. */
  contextFrom: number;
  /** The size of the context as the provider last reported it. */
  contextTokens: number;
  /** That size when a compaction last failed, unless one has succeeded since. */
  uncompactedTokens: number;
  compactionAsked?: true;
  closing?: { readonly error?: Ending['error'] };
}

export function initialState(origin: Origin): SessionState {
  return {
    origin,
    length: 0,
    digest: shortDigest(origin.nonce),
    time: 0,
    left: [],
    mode: origin.mode ?? null,
    restored: false,
    queue: [],
    calls: [],
    receipts: {},
    recentReplies: [],
    replies: 0,
    usage: NO_USAGE,
    contextFrom: 0,
    contextTokens: 0,
    uncompactedTokens: 0,
  };
}

export function exchangeOf(state: SessionState): Exchange {
  return present(state.exchange, 'exchange');
}

/** The queued messages that wait their turn. The one that opened the exchange is first in the queue until it is taken. */
export function waitingMessages({ queue, exchange }: SessionState): QueuedMessage[] {
  return exchange?.ids.length === 0 ? queue.slice(1) : queue;
}

export function receiptKeyOf({ id, isResult }: Pick<QueuedMessage, 'id' | 'isResult'>): string {
  return keyOf(isResult ? 'outcome' : 'message', id);
}

/** The keys of the receipts of what an exchange has taken. */
export function receiptKeysOf({ ids, isResult }: Exchange): string[] {
  return ids.map((id, index) => receiptKeyOf({ id, isResult: index === 0 ? isResult : undefined }));
}

/** The oldest receipts, if the state has too many. Those of messages whose reply may yet change stay. */
export function sealableReceipts({ receipts, queue, exchange, failed }: SessionState): Receipts | undefined {
  const all = Object.entries(receipts);
  if (all.length <= RECEIPTS.most) return undefined;
  const open = new Set([
    ...queue.map(receiptKeyOf),
    ...[exchange, failed].flatMap((one) => (one ? receiptKeysOf(one) : [])),
  ]);
  return Object.fromEntries(all.filter(([key]) => !open.has(key)).slice(0, all.length - RECEIPTS.kept));
}

/** Adds to a list that keeps only its latest items. */
export function remember<T>(list: T[], item: T, most: number): void {
  if (list.push(item) > most) list.shift();
}

export function spend(state: SessionState, usage: Usage | undefined, byModel?: readonly ModelUsage[]): void {
  if (byModel) state.usageByModel = addByModel(state.usageByModel, byModel);
  state.usage = addUsage(state.usage, usage);
  if (state.exchange) state.exchange.usage = addUsage(state.exchange.usage, usage);
}
