import type { Json, JsonObject } from '../../messages/values.js';
import type { LogRecord, Reply } from '../log/entries.js';
import type { Drift, Pin } from '../state/pin.js';
import type { TextIndex } from '../log/policy-texts.js';
import type { SegmentLink } from '../log/segment-links.js';
import type { Origin, SessionState } from '../state/state.js';

export interface Head {
  readonly origin: Origin;
  readonly taskQueue: string;
  readonly pin?: Pin;
  readonly left: readonly string[];
  readonly blockedSince?: number;
  /** See the state's `blocked.editsAt` and `textIndex`. */
  readonly editsAt?: number;
  readonly textIndex?: TextIndex;
  /** How many replies and requests the loop's hooks have yet to be told of. */
  readonly undelivered?: number;
  readonly length: number;
}

/** The unsealed records from some offset, and the way to the sealed ones. */
export interface TailPage {
  readonly nonce: string;
  readonly length: number;
  readonly sealed: readonly SegmentLink[];
  readonly records: readonly LogRecord[];
}

/** Where a message's reply is, or why there is none yet. */
export interface Located {
  readonly known: boolean;
  readonly reply?: Reply<Json>;
  /** The offset of a reply that is no longer among the recent ones. */
  readonly offset?: number;
  readonly drift?: Drift;
  /** See `replyDueAt`. */
  readonly dueAt: number;
  /** The answer holds for this run's history up to this event. */
  readonly asOf: { readonly runId: string; readonly event: number };
}

/** Marks an answer that rests on events up to this one, which may not have had their workflow task yet. */
export interface Tentative {
  readonly tentativeAt?: number;
}

/** The loop's own state as it is stored, and the digest of the entry that last changed it. */
export interface Values {
  readonly values?: JsonObject;
  readonly valuesAt?: string;
}

/** The whole state, from which an erasure makes its copy. */
export interface Snapshot {
  readonly state: SessionState;
  /** True while the session has a copy that it has neither switched to nor dropped. */
  readonly isSwitching: boolean;
}
