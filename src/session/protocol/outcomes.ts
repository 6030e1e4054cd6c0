import type { Json, JsonObject, Usage } from '../../messages/values.js';
import type {
  CheckedEntry,
  CompactionEntry,
  Entry,
  Failure,
  Hiding,
  Loss,
  Refusal,
  ResultEntry,
  Stored,
  Timed,
  TurnEntry,
  WorkspaceEntry,
} from '../log/entries.js';
import type { Change, Finding, Pin } from '../state/pin.js';
import type { RecordedTexts, Texts } from '../log/policy-texts.js';
import type { NamedToolSettings, Settings } from '../state/settings.js';
import type { ModelUsage, Spending } from '../state/spending.js';
import type { WaitingEntry } from '../log/wait-entries.js';

// What activities answer. The answers are written to history, so these are stored shapes.

/** The worker's loop is not the pinned one, so this attempt started nothing. */
export interface Drifted extends Spending {
  readonly kind: 'drift';
  /** An earlier attempt, on another worker, may have started the work. */
  readonly retried?: true;
  /** The worker's loop has an `onDrift`, so a probe may find that the session can adopt it. */
  readonly mayAdopt?: true;
}

export interface Failed extends Spending {
  readonly kind: 'failed';
  readonly error: Failure;
  readonly hide?: Hiding;
  /** The delay that the provider asked for at the last attempt. */
  readonly retryAfterMs?: number;
}

export interface Aborted extends Spending {
  readonly kind: 'aborted';
  /** The text that the model had given so far. */
  readonly turn?: TurnEntry;
}

export type RestoreOutcome =
  | {
      readonly kind: 'restored';
      readonly settings: Settings;
      /** Only when it differs from the last. */
      readonly briefing?: string;
      /** Only for a session that is not pinned yet. */
      readonly pinned?: { readonly pin: Pin; readonly mode: string | null; readonly texts?: Texts };
    }
  /** The session cannot start as it was asked to. */
  | { readonly kind: 'refused'; readonly error: Failure }
  | Failed
  | Aborted;

/** What any activity that calls a model may add to its answer. */
export interface ModelCallFacts extends Spending {
  /** The verdicts on messages and on the answer, and the one that ends the exchange. */
  readonly checked?: readonly CheckedEntry[];
  readonly refusal?: Refusal;
  /** The parts of the context that could not be read. */
  readonly lost?: readonly Loss[];
}

/** The activity got no further than the checks of the messages, so it made no request. */
interface OnlyChecked {
  readonly kind: 'checked';
}

export type InferOutcome = ModelCallFacts &
  (
    | {
        readonly kind: 'turn';
        readonly turn: TurnEntry;
        /** Of a harness: the results of the calls that it has already run, and the turn that followed them. */
        readonly after?: readonly Entry[];
        readonly hide?: Hiding;
        /** The turn is kept, but the exchange fails. */
        readonly error?: Failure;
        readonly stamp?: string;
      }
    /** The session's settings are no longer the worker's, so no request was made. */
    | { readonly kind: 'stale' }
    | { readonly kind: 'overflow'; readonly fallback?: number }
    | OnlyChecked
    | Failed
    | Aborted
  );

export type CompactOutcome = ModelCallFacts &
  ({ readonly kind: 'compacted'; readonly entry: CompactionEntry } | OnlyChecked | Failed | Aborted);

/** What the checks found during one attempt at a call, and what a harness spent meanwhile. */
export interface CallFacts extends Spending, Timed {
  readonly checked?: readonly Finding[];
}

export type CallOutcome = CallFacts &
  (
    | {
        readonly kind: 'result';
        readonly status: ResultEntry['status'];
        readonly body: ResultEntry['body'];
        readonly state?: JsonObject;
        readonly snapshot?: string;
      }
    | { readonly kind: 'not_run' | 'unknown'; readonly why: string }
    | {
        readonly kind: 'screened';
        readonly needsApproval: boolean;
        readonly input?: Stored<Json>;
        /** Of an approver's edit: what the model is to be told, if that is not the edit itself. */
        readonly told?: string;
        /** Why the checks ask for approval. */
        readonly reason?: string;
        /** They asked at a later attempt, and an earlier one may have had its effect. */
        readonly retried?: true;
        readonly stamp?: string;
      }
  );

/** The tool returned a wait. */
export interface Waits extends CallFacts, Pick<WaitingEntry, 'wait' | 'wakes' | 'state' | 'snapshot'> {
  readonly kind: 'wait';
}

export type RunOutcome = CallOutcome | Waits;

/** A deploy has given the tool an `onWake` since its wait began, so that hook must make the result. */
export interface Wakes {
  readonly kind: 'wakes';
}

/** A deploy has given the tool `writesState` since the session took its settings, so this attempt started nothing. */
export interface OutOfTurn extends Pick<Drifted, 'retried'> {
  readonly kind: 'out_of_turn';
  /** The settings of all the worker's tools that write state. */
  readonly writers: readonly NamedToolSettings[];
}

/** The worker no longer has the instance that the session's factories made, so this attempt started nothing. */
export interface Moved {
  readonly kind: 'moved';
}

export type SetUpOutcome =
  /** `home` is the own task queue of the worker that has the folder. */
  | ({ readonly kind: 'set_up'; readonly home?: string } & Pick<WorkspaceEntry, 'snapshot' | 'store' | 'unkept'>)
  | Failed
  | Aborted;

/** The worker's loop is not the pinned one. */
export interface Offered extends RecordedTexts {
  readonly kind: 'offer';
  readonly fingerprint: string;
  readonly changes: readonly Change[];
  /** The worker's loop allows every change by its `onDrift`, and the session has never left it. */
  readonly allowed: boolean;
  /** Only when it may be adopted, since a blocked session probes again and again. */
  readonly pin?: Pin;
}

export type ProbeOutcome = { readonly kind: 'match' } | Offered | Failed;

export interface DelegateEnded {
  readonly kind: 'ended';
  readonly usage: Usage;
  readonly byModel?: readonly ModelUsage[];
  readonly result: CallOutcome & { readonly kind: 'result' };
}

/** The details of a failure that asks Temporal for another attempt. */
export interface AttemptFailure extends Spending {
  /** Of a tool: this attempt is known to have had no effect. */
  readonly noEffect?: true;
  readonly error: Failure;
  readonly retryAfterMs?: number;
}

export const NOTHING_TO_COMPACT = 'nothing_to_compact';
