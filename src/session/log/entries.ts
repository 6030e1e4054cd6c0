import type { Citation, ModelKey, Stop } from '../../messages/inference.js';
import type { Json, JsonObject, Usage } from '../../messages/values.js';
import type { Change, Drift, Finding, Pin } from '../state/pin.js';
import type { RecordedTexts, Texts } from './policy-texts.js';
import type { ModelUsage } from '../state/spending.js';
import type { NotifiedEntry, WaitEndedEntry, WaitingEntry } from './wait-entries.js';
import type { Stored } from './stored.js';

/** Names one entry. The digest also fixes every entry before it. */
export interface Position {
  readonly offset: number;
  readonly digest: string;
}

export type { Stored };

/** Who did something, and why, in their own words. */
export interface Attribution {
  readonly actor?: string;
  readonly reason?: string;
}

export interface Timed {
  /** How long the attempt that made the entry took on its worker. It is absent if no worker measured that. */
  readonly ranMs?: number;
}

/** Names a span, in the terms of W3C Trace Context. */
export interface SpanIds {
  readonly traceId: string;
  readonly spanId: string;
  readonly sampled: boolean;
}

export interface Failure {
  readonly code: string;
  readonly message: string;
}

/** The check that refused something, and its reason. */
export interface Refusal {
  readonly check: string;
  readonly reason: string;
}

export interface Ending {
  readonly outcome: 'answered' | 'refused' | 'limit' | 'interrupted' | 'failed';
  readonly limit?: 'steps' | 'calls' | 'tokens' | 'cost' | 'output';
  readonly error?: Failure;
  /** Set if it was one of the loop's checks that refused, and not the model. */
  readonly refusal?: Refusal;
}

export interface Reply<Output = unknown> extends Ending {
  /** The id of the message that it answers. */
  readonly id: string;
  /** The text of the exchange's last turn. */
  readonly text: string;
  /** The validated answer of a loop with an `output` schema. */
  readonly output?: Output;
  /** Of the whole exchange, with its summaries, failed attempts and delegates. */
  readonly usage: Usage;
  /** Set when the turn is too large for a payload: its offset. `SessionClient` reads the whole text from there. */
  readonly truncated?: { readonly turn: number };
  /** Set when an interrupt stopped the model in the middle of `text`. */
  readonly cutOff?: true;
  /** The sources that the provider gave for `text`. */
  readonly citations?: readonly Citation[];
}

/** The snapshot of the workspace that an approval is for, and the one that its diff starts from. */
export interface ShownFiles {
  readonly snapshot: string;
  readonly since: string;
}

/** A call that waits for a person. */
export interface Pending {
  readonly id: string;
  readonly kind: 'approval' | 'unknown_outcome' | 'question';
  /** Of a question. An answer must be one of the choices, if it has any. */
  readonly question?: string;
  readonly choices?: readonly string[];
  readonly tool: string;
  /** The argument text, exactly as the model produced it or an approver replaced it. */
  readonly arguments: string;
  /** For an approval: what the tool will get, which is the arguments after its schema's defaults and transforms. */
  readonly input?: Json;
  /** The offset of the entry that holds `input`, from which `SessionClient` reads one that is too large to show. */
  readonly inputAt?: number;
  /** The offset of the decision that replaced the model's arguments, from which `SessionClient` reads them if they are cut. */
  readonly editAt?: number;
  /**
   * Why approval is asked for, if that is not the tool's own rule: a check wants it, or the call repeats an unknown one.
   * Of an unknown outcome: why it is unknown.
   */
  readonly reason?: string;
  /** Set if the tool uses the workspace. `session.workspace({ request })` gives those files and their diff. */
  readonly workspace?: ShownFiles;
  /** When it was asked, and when it counts as denied, in milliseconds since the epoch. */
  readonly since?: number;
  readonly expiresAt?: number;
  /** The id of the request that it replaces, if the call, its tool or what that works on changed before the call could run. */
  readonly replaces?: string;
  /** Set if the call is in the background, so that no exchange waits for it. */
  readonly background?: true;
  /** The session id of the delegate that made the call, if one did. */
  readonly delegate?: string;
  /** The offset of the call's turn in that session's log, and the call's index in the turn. */
  readonly turn: number;
  readonly call: number;
  /** Set when the arguments are too large for a payload and are cut. `SessionClient` reads them whole. */
  readonly truncated?: true;
}

/** A turn's text and calls, and beside them its `turnReplayToJson` value. */
export interface TurnBody {
  readonly text: string;
  readonly calls: readonly (JsonObject & { readonly id: string; readonly name: string; readonly arguments: string })[];
  readonly replay: JsonObject;
  /** For each call whose arguments an answer check did not pass: what a reader is shown in their place. */
  readonly shownArguments?: readonly (string | null)[];
  readonly output?: Json;
  readonly citations?: readonly Citation[];
}

export interface TurnEntry extends TurnBody, Timed {
  readonly type: 'turn';
  readonly mode: string | null;
  readonly model?: ModelKey;
  readonly prefix?: string;
  /** `interrupted` marks the part of an answer that the model had given when it was stopped. */
  readonly stop: Stop | 'interrupted';
  readonly usage?: Usage;
  /** The size of the context, if it is not what `usage` adds up to. */
  readonly contextTokens?: number;
  /** For each call, a digest of its tool and arguments that ignores spacing and key order. */
  readonly signatures: readonly string[];
  /** Of a turn with calls: a digest of the log before it and of those calls. Their keys and ids come from it. */
  readonly key?: string;
  /** Why an answer does not satisfy the loop's output schema. */
  readonly invalidOutput?: string;
  /** A check withheld the answer, and wants the model to give another. */
  readonly objection?: Refusal;
  /** Set if a fallback served the turn: its number, counted from 1. The exchange stays on it. */
  readonly fallback?: number;
  /** Set when the body is too large to log: the segments that hold it. The inline body is then a preview. */
  readonly segments?: readonly string[];
  /** Of a harness's turn: the workspace and the agent's home as the step left them. */
  readonly snapshot?: string;
}

/** `unknown` means that the tool may or may not have had its effect. */
export type ResultStatus = 'ok' | 'failed' | 'unknown' | 'denied' | 'not_run';

export interface ResultBody {
  readonly message: JsonObject;
  readonly attachments?: readonly JsonObject[];
}

/** In every entry, `call` is an index into the calls of the latest turn, or if negative, names a call in the background. */
export interface ResultEntry extends Timed {
  readonly type: 'result';
  readonly call: number;
  readonly tool: string;
  readonly status: ResultStatus;
  readonly body: Stored<ResultBody>;
  /** Set when it arrived after the attempt that made it was given up. */
  readonly late?: true;
  /** The keys of the session's state that the call changed. */
  readonly state?: JsonObject;
  /** The workspace as the call left it, if it changed any file. */
  readonly snapshot?: string;
}

/** The true result of a call that already has another: `unknown`, an operator's word, or the text of a background wait. */
export interface LateResultEntry {
  readonly type: 'late_result';
  /** The call's idempotency key. */
  readonly key: string;
  readonly tool: string;
  readonly status: ResultStatus;
  readonly body: Stored<ResultBody>;
  /** Of a call in the background, which this entry ends. */
  readonly call?: number;
  /** The id of its last wait, if the result starts an exchange. It is also that exchange's id. */
  readonly wait?: string;
  readonly state?: JsonObject;
  readonly snapshot?: string;
  /** The call changed files, and came too late for that to count. */
  readonly filesRolledBack?: true;
}

export interface DecisionEntry extends Attribution {
  readonly type: 'decision';
  readonly id: string;
  readonly approved: boolean;
  /** The argument text that the approver gave in place of the model's, which stays in its turn. */
  readonly arguments?: string;
  /** Beside `arguments`: the call, unless it is a delegate's. */
  readonly edited?: number;
  /** Beside `edited`: what the tool's schema made of the arguments, which is what runs. */
  readonly input?: Stored<Json>;
  /** What the model and a reader are told in place of `arguments`, if the schema or a check has changed them. */
  readonly told?: string;
}

export interface ApprovalRequestEntry {
  readonly type: 'approval_requested';
  readonly call: number;
  readonly id: string;
  readonly tool: string;
  readonly timeoutMs?: number;
  /** The parsed input. A request that 0.1.0 made has none. */
  readonly input?: Stored<Json>;
  readonly reason?: string;
  readonly workspace?: ShownFiles;
}

/** A check's verdict. An answer's comes just before its turn. */
export interface CheckedEntry extends Finding {
  readonly type: 'checked';
  /** Of a call or its result. `call` is absent if the result came after the call was given up. */
  readonly tool?: string;
  readonly call?: number;
  /** Of a message: the offset at which it joined the conversation, and the text that the model reads in its place. */
  readonly of?: number;
  readonly replacement?: Stored<string | { readonly text: string; readonly files: readonly FileChange[] }>;
}

/** What checks have replaced in one attachment. `index` counts the attachments of its message or result. */
export interface FileChange {
  readonly index: number;
  readonly fileName?: string;
  readonly text?: string;
}

/** A result from an operator, a delegate or a wait. It becomes the call's result once the result checks have seen it. */
export interface UncheckedResultEntry extends Pick<ResultEntry, 'call' | 'tool' | 'status' | 'body' | 'snapshot'> {
  readonly type: 'unchecked_result';
  /** The id of a wait that was cut short, if this is the late result of its work. `call` is then a new background call. */
  readonly lateWork?: string;
}

interface MessageEntry {
  readonly type: 'message';
  readonly id: string;
  /** Tells a repeat of this message from another message with its id. */
  readonly signature: string;
  readonly steer?: true;
  readonly actor?: string;
  /** The span that was active where it was sent. */
  readonly caller?: SpanIds;
  readonly body: Stored<JsonObject>;
}

interface ImportedEntry {
  readonly type: 'imported';
  readonly body: Stored<JsonObject>;
}

export interface Hiding {
  /** Of the `taken`, `imported` and `result` entries to hide. */
  readonly offsets: readonly number[];
  readonly what: 'attachments' | 'all';
}

/** What the model had loaded in the messages that a summary stands for. */
export interface Loaded {
  /** The deferred tools that it had found. */
  readonly tools?: readonly string[];
  /** A skill for which there was no room has no text. */
  readonly skills?: readonly { readonly name: string; readonly text?: string }[];
}

export interface CompactionEntry extends Timed {
  readonly type: 'compaction';
  /** From now on the model sees the summary, the briefing, and the conversation from this offset. */
  readonly keepFrom: number;
  readonly summary: string;
  readonly briefing?: string;
  readonly loaded?: Loaded;
}

/** A segment that is gone, by its workflow id, or an object, by its key in the file store. It held the entries from `from` up to `to`, or their contents. */
export interface Loss {
  readonly from: number;
  readonly to: number;
  readonly segment: string;
}

/** The session's first snapshot: what `setup` made, or for a delegate, its parent's files. */
export interface WorkspaceEntry {
  readonly type: 'workspace';
  readonly snapshot: string;
  /** The id of the file store. */
  readonly store: string;
  /** What `setup` left that no snapshot can hold. */
  readonly unkept?: readonly string[];
  /** For a delegate: the first snapshot of the session whose files they are, and that session. */
  readonly first?: string;
  readonly owner?: { readonly session: string; readonly nonce: string };
}

/** Entries that hold no message. */
export type EventEntry =
  | { readonly type: 'pinned'; readonly pin: Pin; readonly mode: string | null; readonly texts?: Texts }
  | ({ readonly type: 'adopted'; readonly pin: Pin; readonly changes: readonly Change[] } & Attribution & RecordedTexts)
  | ({ readonly type: 'blocked'; readonly drift: Drift } & RecordedTexts)
  | { readonly type: 'unblocked' }
  | ({ readonly type: 'mode'; readonly mode: string | null } & Attribution)
  | { readonly type: 'signal_refused'; readonly id?: string; readonly error: Failure }
  | { readonly type: 'exchange'; readonly id: string }
  /** A queued message joins the conversation. */
  | { readonly type: 'taken'; readonly id: string; readonly message: Position }
  /** Text that the loop itself adds to the conversation. */
  | { readonly type: 'note'; readonly kind: 'briefing' | 'repair' | 'instance_lost'; readonly text: string }
  /** Tokens that no turn accounts for: summaries and failed attempts. */
  | { readonly type: 'spent'; readonly usage: Usage; readonly byModel?: readonly ModelUsage[] }
  /** An outage has used up a model call's attempts. The exchange tries again after the delay, until its patience ends. */
  | { readonly type: 'paused'; readonly error: Failure; readonly delayMs: number; readonly patienceMs: number }
  | { readonly type: 'approval_waived'; readonly call: number }
  /** An adoption changed the tool, so the request is void and is made again. */
  | { readonly type: 'approval_withdrawn'; readonly call: number; readonly id: string }
  /** The session had to roll over while the call ran. It waits this long for the worker to bring the result. */
  | { readonly type: 'detached'; readonly call: number; readonly timeoutMs: number }
  /** A late result joins the conversation. */
  | { readonly type: 'told'; readonly result: Position; readonly id?: string }
  | ({ readonly type: 'log_lost' } & Loss)
  | {
      readonly type: 'answered';
      readonly id: string;
      readonly answer: string;
      readonly actor?: string;
      readonly signature: string;
    }
  | WorkspaceEntry
  /** What the loop's factories had made for the session is gone, and the next call of their tools makes it afresh. */
  | {
      readonly type: 'instance_lost';
      /** No call had had an answer from it, so there is nothing to tell the model. */
      readonly unseen?: true;
    }
  | (WaitingEntry & Timed)
  | WaitEndedEntry
  | NotifiedEntry
  /** `onReply` or `onRequest` kept failing for the entry at offset `of`, and was given up. */
  | { readonly type: 'delivery_failed'; readonly of: number; readonly error: Failure }
  /** An attempt at an idempotent call was lost, and the next one met drift. */
  | { readonly type: 'attempt_lost'; readonly call: number }
  | { readonly type: 'held'; readonly call: number; readonly id: string; readonly tool: string; readonly why: string }
  | ({
      readonly type: 'settled';
      readonly id: string;
      readonly rerun: boolean;
      readonly signature?: string;
    } & Attribution)
  | { readonly type: 'delegated'; readonly call: number; readonly session: string }
  | {
      readonly type: 'delegate_report';
      readonly call: number;
      readonly pending: readonly Pending[];
      readonly drift?: Drift;
      /** All that the delegate has used so far. */
      readonly usage: Usage;
      readonly byModel?: readonly ModelUsage[];
    }
  | { readonly type: 'delegate_dismissed'; readonly call: number }
  /** The exchange is to end as soon as each of its calls has a result. */
  | ({ readonly type: 'stopping' } & Ending & Attribution)
  | ({ readonly type: 'reply'; readonly ids: readonly string[] } & Omit<Reply<Json>, 'id'>)
  | ({ readonly type: 'resumed' } & Attribution)
  | ({ readonly type: 'hidden'; readonly reason: string } & Hiding)
  | { readonly type: 'compaction_requested'; readonly cause: 'asked' | 'overflow'; readonly fallback?: number }
  | CompactionEntry
  | { readonly type: 'compaction_failed'; readonly error: Failure }
  | { readonly type: 'forked'; readonly from: string; readonly nonce: string }
  /** A text was replaced in `count` places of the entries before this one. `snapshot` is the workspace without it. */
  | ({ readonly type: 'erased'; readonly count: number; readonly snapshot?: string } & Attribution)
  | ({ readonly type: 'closing'; readonly error?: Failure } & Attribution);

export type Entry =
  | EventEntry
  | MessageEntry
  | ImportedEntry
  | TurnEntry
  | ResultEntry
  | LateResultEntry
  | ApprovalRequestEntry
  | DecisionEntry
  | CheckedEntry
  | UncheckedResultEntry;

/** An entry as the log stores it. `time` is in milliseconds since the epoch. */
export type LogRecord = Entry & Position & { readonly v: 1; readonly time: number };

/** The content hashes of the segments that an entry refers to. */
export function segmentsOf(entry: Entry): readonly string[] {
  if (entry.type === 'turn') return entry.segments ?? [];
  if (entry.type === 'checked')
    return entry.replacement && 'segments' in entry.replacement ? entry.replacement.segments : [];
  const stored = 'body' in entry ? entry.body : 'input' in entry ? entry.input : undefined;
  return stored && 'segments' in stored ? stored.segments : [];
}

/** The id of the file store in which an entry has objects, if it has any. */
export function storeOf(entry: Entry): string | undefined {
  if (entry.type === 'workspace') return entry.store;
  return 'body' in entry ? entry.body?.store : undefined;
}
