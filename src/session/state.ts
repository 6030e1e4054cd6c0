import { digestText } from '../messages/digest.js';
import { NO_USAGE, type Json, type Usage } from '../messages/values.js';
import type { Ending, Pending, Position, Reply } from './entries.js';
import type { Drift, Pin, RuntimeChoice } from './pin.js';
import type { Settings } from './settings.js';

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
  /** What was left of the parent's token budgets. */
  readonly tokens?: number;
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
  readonly parent?: Parent;
}

export interface Delegation {
  readonly session: string;
  readonly since: number;
  pending: readonly Pending[];
  drift?: Drift;
  usage: Usage;
  dismissed?: true;
}

export interface Call {
  readonly id: string;
  readonly tool: string;
  readonly arguments: string;
  readonly signature: string;
  /** How many times a person has been asked about it. */
  requests: number;
  request?: Pick<Pending, 'id' | 'kind' | 'expiresAt'>;
  /** The `approvalBasis` under which approval was last requested. */
  basis?: string;
  /** The restore fingerprint under which it was found to need no approval. */
  waivedUnder?: string;
  /** An earlier attempt may have had its effect. `rerun` means that an operator wants another all the same. */
  doubt?: 'lost' | 'rerun';
  delegation?: Delegation;
  done?: true;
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
  said: Pick<Reply<Json>, 'text' | 'output' | 'truncated'>;
  invalidOutput?: string;
  ending?: Ending;
  interrupted?: true;
}

export interface QueuedMessage {
  readonly id: string;
  readonly message: Position;
  readonly steer: boolean;
}

/** A remembered message: a digest of its id, its signature, and the offset of its reply once it has one. */
export type Receipt = [key: string, signature: string, reply?: number];

export type Verdict = 'approved' | 'denied' | 'settled' | 'rerun';

/**
 * What the rules need to know of a log, bounded in size. Every field but `origin` and `settings` is a fold of the
 * entries. It is carried through rollovers, so it is a stored shape.
 */
export interface SessionState {
  readonly origin: Origin;
  /** The number of entries, and the digest and time of the last. */
  length: number;
  digest: string;
  time: number;
  pin?: Pin;
  /** Prefixes of the restore fingerprints that the session has left. */
  left: string[];
  blocked?: { readonly drift: Drift; readonly since: number };
  mode: string | null;
  /** The worker's, as of the last restore. `restored` is false once they must be asked for again. */
  settings?: Settings;
  restored: boolean;
  queue: QueuedMessage[];
  receipts: Receipt[];
  recentReplies: { readonly offset: number; readonly bytes: number; readonly reply: Omit<Reply<Json>, 'id'> }[];
  replies: number;
  verdicts: [id: string, verdict: Verdict][];
  exchange?: Exchange;
  /** The last exchange, if it failed, for `resume`. */
  failed?: Exchange;
  usage: Usage;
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

/** 128 bits of SHA-256, in hex. */
export function shortDigest(text: string): string {
  return digestText(text).slice(0, 32);
}

export function receiptKey(id: string): string {
  return digestText(id).slice(0, 20);
}

export function receiptOf(state: SessionState, id: string): Receipt | undefined {
  const key = receiptKey(id);
  return state.receipts.findLast(([other]) => other === key);
}

export function fingerprintPrefix(fingerprint: string): string {
  return fingerprint.slice(0, 12);
}

/** The idempotency key of a call. It never depends on the provider's call id, which may repeat. */
export function callKey({ key }: Pick<Step, 'key'>, call: number): string {
  return shortDigest(`${key}/${call}`);
}

/** A nonce begins with a digest of the root session's id, so that a deletion finds what any of its delegates left. */
export function newNonce(root: string, random: string): string {
  return shortDigest(root).slice(0, 12) + shortDigest(random).slice(0, 20);
}

function familyIdPrefix(kind: 'segment' | 'delegate', nonce: string): string {
  return `longloop-${kind}-${shortDigest(nonce.slice(0, 12)).slice(0, 16)}-`;
}

/** The start of the workflow ids of one incarnation's segments or delegates. */
export function ownedIdPrefix(kind: 'segment' | 'delegate', nonce: string): string {
  return `${familyIdPrefix(kind, nonce)}${shortDigest(nonce).slice(0, 16)}-`;
}

/** The start of the ids of the segments of every incarnation of a root session, and of all delegates below them. */
export function familySegmentPrefix(root: string): string {
  return familyIdPrefix('segment', newNonce(root, ''));
}

/** The calls of the current step that have no result yet, each with its index. */
export function openCalls(state: SessionState): [number, Call][] {
  return [...(state.exchange?.step?.calls.entries() ?? [])].filter(([, call]) => !call.done);
}

export function delegations(state: SessionState): [number, Delegation][] {
  return openCalls(state).flatMap(([index, { delegation }]): [number, Delegation][] =>
    delegation ? [[index, delegation]] : [],
  );
}

/** For what the rules guarantee to be there. */
export function present<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`The session has no ${what}, which its rules should make impossible`);
  return value;
}

export function callAt(state: SessionState, index: number): Call {
  return present(state.exchange?.step?.calls[index], `call ${index}`);
}
