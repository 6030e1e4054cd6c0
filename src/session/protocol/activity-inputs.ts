import type { LogRecord, Position } from '../log/entries.js';
import { RULES } from '../frozen/rules.js';
import type { RuntimeChoice } from '../state/pin.js';
import type { Values } from '../state/values.js';
import type { Origin } from '../state/state.js';

/** What every activity of a pinned session carries, in place of the conversation. */
export interface Guard {
  /** The version of the session's rules. Absent for version 1. */
  readonly rules?: number;
  readonly nonce: string;
  /** The pinned restore fingerprint. */
  readonly fingerprint: string;
  readonly runtime?: RuntimeChoice;
  /** Names the loop's own state as it is now. Absent while no tool has changed it. */
  readonly valuesAt?: string;
  /** The id of the session's file store, once it uses one. */
  readonly store?: string;
  /** Set once the session may have attachments, so that other sessions' calls need not look for any. */
  readonly hasParts?: true;
}

/** The part of the log that the model sees: from `from` through `last`. */
export interface ContextRange {
  readonly from: number;
  readonly last: Position;
}

/** How a session tells the log cache of its worker what it has written. */
export type LogSink = Readonly<{
  origin: (origin: Origin) => void;
  /** `previous` is the digest of the record before. */
  record: (nonce: string, record: LogRecord, previous: string | undefined, bytes: number) => void;
}>;

/** How a session tells its worker the loop's own state, so that an activity need not ask for it. */
export type ValuesSink = Readonly<{ values: (nonce: string, values: Values) => void }>;

/** How a session reaches those of its activities that run on its own worker, sooner than their next heartbeat would. */
export type NudgeSink = Readonly<{
  /** The session has cancelled its activities, or someone is watching its model call. */
  nudge: (nonce: string, why: 'stopped' | 'watched') => void;
}>;

/**
 * An activity's input as history holds it. The fingerprint travels as `pinned`, so a worker whose release does not know
 * these rules finds no match, starts nothing, and leaves the work to another.
 */
export function fenced({ fingerprint, ...input }: Guard): object {
  return { ...input, pinned: fingerprint };
}

/** Undoes `fenced`, unless the session's rules are newer than this worker. */
export function unfenced<Input extends Guard>(input: Input & { readonly pinned?: string }): Input {
  const { rules = 1, pinned = input.fingerprint } = input;
  return { ...input, fingerprint: rules > RULES ? 'of a later release' : pinned };
}
