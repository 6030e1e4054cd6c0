import { addUsage, NO_USAGE, type Json, type JsonObject, type Usage } from '../../../src/messages/values.js';
import type {
  Ending,
  Failure,
  Pending,
  Position,
  Refusal,
  Reply,
  ResultStatus,
  SpanIds,
} from '../../../src/session/log/entries.js';
import { shortDigest } from '../../../src/session/frozen/ids.js';
import type { Drift, Pin, RuntimeChoice } from '../../../src/session/state/pin.js';
import type { TextIndex } from '../../../src/session/log/policy-texts.js';
import { present } from '../../../src/session/present.js';
import type { Settings } from '../../../src/session/state/settings.js';
import { addByModel, type ModelUsage } from '../../../src/session/state/spending.js';
import type { Opening, TraceRef } from '../../../src/session/views/trace.js';
import type { WaitRequest } from '../../../src/session/log/wait-entries.js';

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

export interface Delegation {
  readonly session: string;
  readonly since: number;
  pending: readonly Pending[];
  drift?: Drift;
  usage: Usage;
  byModel?: readonly ModelUsage[];
  dismissed?: true;
}

export interface OpenWait extends Pick<WaitRequest, 'kind' | 'event' | 'at'> {
  readonly id: string;
  readonly since: number;
  /** The entry that has the rest of it. */
  readonly entry: Position;
  /** The name of the workflow or the activity. */
  readonly type?: string;
  /** When it ends by itself, and whether that is its time or its timeout. */
  readonly end?: { readonly at: number; readonly cause: 'time' | 'timeout' };
  readonly wakes?: true;
}

/** The wait that ended last, which the call's next attempt hands to `onWake`. */
export interface PastWait {
  /** How many of the call's waits have ended. */
  readonly count: number;
  readonly began: Position;
  readonly ended: Position;
}

/** Where a call was made: its turn, that turn's key and mode, and its index there. */
export interface Place extends Pick<Step, 'turn' | 'key' | 'mode' | 'truncated'> {
  readonly call: number;
  readonly trace?: TraceRef;
}

/** A call that has given the model a result, and still waits or wakes. `ref` stands for it in entries. */
export interface BackgroundCall extends Call {
  readonly ref: number;
  readonly place: Place;
}

export interface KeptEvent {
  readonly event: string;
  readonly payload?: Json;
  readonly time: number;
}

export interface Call {
  readonly id: string;
  readonly tool: string;
  arguments: string;
  /** The decision that replaced the model's arguments. */
  edit?: Position;
  wait?: OpenWait;
  wake?: PastWait;
  /** The id of the wait that ended last. */
  lastWait?: string;
  readonly signature: string;
  /** How many times a person has been asked about it. */
  requests: number;
  request?: Omit<Pending, 'tool' | 'arguments' | 'turn' | 'call'>;
  /** The id of its request that an adoption made void. */
  withdrawn?: string;
  /** Set while an attempt from an earlier run may still be running: the time at which it is given up. */
  detachedUntil?: number;
  /** The `approvalBasis` under which approval was last requested. */
  basis?: string;
  /** The request that showed the approver its parsed input. */
  shown?: Position;
  /** The restore fingerprint under which it was found to need no approval. */
  waivedUnder?: string;
  /** An earlier attempt may have had its effect. `rerun` means that an operator wants another all the same. */
  doubt?: 'lost' | 'rerun';
  /** The doubt is about the activity that it waited for. Its own attempt has been heard, so no late one counts. */
  workInDoubt?: true;
  delegation?: Delegation;
  /** The call has ended, and its result waits for the result checks. */
  unchecked?: { readonly entry: Position; readonly status: ResultStatus };
  done?: true;
}

/** A reply or a request that the application has yet to be told of. */
export interface Delivery {
  /** The entry that has the reply or made the request. */
  readonly entry: Position;
  /** The id of the message that the reply answers, or of the request. */
  readonly id: string;
  /** The request, without the arguments and the input, which the worker reads from the log. */
  readonly request?: Pending;
  /** The offset of the decision that replaced the arguments of the request's call. */
  readonly editAt?: number;
  /** Its idempotency key, if an erasure has changed what that is made from. */
  readonly key?: string;
  /** The attempts that have failed, and when the last one did. */
  failures?: number;
  failedAt?: number;
}

export interface Step {
  readonly turn: Position;
  readonly key: string;
  readonly mode: string | null;
  /** The turn is held in segments, and the calls' arguments here are previews. */
  readonly truncated?: true;
  /** The exchange's calls before this step. */
  readonly callsBefore: number;
  readonly calls: Call[];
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

/** A remembered message: a digest of its id, its signature, and the offset of its reply once it has one. */
export type Receipt = [key: string, signature: string, reply?: number];

export type Verdict = 'approved' | 'denied' | 'settled' | 'rerun' | 'answered' | 'cancelled';

/**
 * What the rules need to know of a log, bounded in size. It is carried through rollovers, so it is a stored shape: a new
 * field must be optional. Every field is a fold of the entries, except `origin`, `rules`, `settings`, `restored`,
 * `segmentsKeptAt`, `outbox` and `clockAhead`.
 */
export interface SessionState {
  readonly origin: Origin;
  /** The version of the rules that the session runs under. Absent for version 1. */
  rules?: number;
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
  /** Where the log has each policy text. The texts themselves are never carried. */
  textIndex?: TextIndex;
  mode: string | null;
  /** The worker's, as of the last restore. `restored` is false once they must be asked for again. */
  settings?: Settings;
  restored: boolean;
  queue: QueuedMessage[];
  receipts: Receipt[];
  recentReplies: { readonly offset: number; readonly bytes: number; readonly reply: Omit<Reply<Json>, 'id'> }[];
  replies: number;
  /** The signature tells a repeat of a verdict from one with other contents. */
  verdicts: [id: string, verdict: Verdict, signature?: string][];
  /** The calls whose outcome is unknown, so that a result that still comes is accepted, once. */
  givenUp?: [key: string, tool: string, callId: string][];
  background?: BackgroundCall[];
  /** The events that no wait has taken yet, oldest first, and digests of the ids of the latest events. */
  events?: KeptEvent[];
  eventIds?: string[];
  /** The loop's own state, without its defaults, and the digest of the entry that last changed it. */
  values?: JsonObject;
  valuesAt?: string;
  /** What `onReply` and `onRequest` have not been told yet. */
  outbox?: Delivery[];
  /** How far a test has moved the session's clock. */
  clockAhead?: number;
  /** The late results that the model has not been told yet. */
  untold?: Position[];
  /** True once an entry has put its contents in segments. */
  hasSegments?: true;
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
    receipts: [],
    recentReplies: [],
    replies: 0,
    verdicts: [],
    usage: NO_USAGE,
    contextFrom: 0,
    contextTokens: 0,
    uncompactedTokens: 0,
  };
}

export function exchangeOf(state: SessionState): Exchange {
  return present(state.exchange, 'exchange');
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
