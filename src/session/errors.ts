import type { z } from 'zod';
import { issuesText } from '../messages/text.js';
import { driftText } from './frozen/texts.js';
import { KB } from './frozen/thresholds.js';
import type { Change, Drift } from './state/pin.js';

/** Later releases may add codes. */
export type ErrorCode =
  | 'busy'
  | 'compaction_failed'
  | 'conflict'
  | 'drift'
  | 'expired'
  | 'invalid_definition'
  | 'invalid_input'
  | 'invalid_runtime'
  | 'log_lost'
  | 'no_server'
  | 'no_store'
  | 'no_worker'
  | 'not_found'
  | 'overloaded'
  | 'queue_full'
  | 'session_closed'
  | 'session_exists'
  | 'session_mismatch'
  | 'store_unavailable'
  | 'too_large'
  | 'tools_unavailable'
  | 'unknown_loop'
  | 'upgrade_needed';

const MARK = Symbol.for('longloop.error');

/** An error that a caller can act on. Its `code` is stable; its message is for people. */
export class LongloopError extends Error {
  override readonly name: string = 'LongloopError';
  readonly code: ErrorCode;
  /** From `send`, `ask` and `reply`: the message's id. Sending again with this id never doubles the message. */
  declare messageId?: string;
  /** Beside `messageId`: true if the session has stored the message, false if it is not known to have. */
  declare stored?: boolean;
  /** From an operator's command that got no answer: true if it may have been applied, or may yet be. */
  declare mayApply?: boolean;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    Object.defineProperty(this, MARK, { value: true });
  }

  /** Goes by a mark, so that it holds across realms and duplicate installs. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return typeof value === 'object' && value !== null && MARK in value;
  }
}

/** The worker's loop differs from the one that the session is pinned to. The session is blocked and has lost nothing. */
export class DriftError extends LongloopError {
  override readonly name = 'DriftError';
  /** The restore fingerprint to pass to `adopt`. Empty if the worker lacks the loop or refuses the context. */
  readonly fingerprint: string;
  readonly changes: readonly Change[];

  /** The session id of the delegate that is blocked, if the drift is a delegate's. */
  readonly delegate?: string;

  constructor({ fingerprint, changes, delegate }: Drift) {
    super('drift', driftText({ fingerprint, changes, delegate }));
    this.fingerprint = fingerprint;
    this.changes = changes;
    this.delegate = delegate;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof LongloopError && value.code === 'drift';
  }
}

/** Parses what a caller sent, or throws `invalid_input` with each bad field named. */
export function parseInput<T>(what: string, schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input);
  if (!parsed.success) throw new LongloopError('invalid_input', `Invalid ${what}: ${issuesText(parsed.error)}`);
  return parsed.data;
}

export function refuseOver(limit: number, bytes: number, what: string, wayOut: string): void {
  if (bytes <= limit) return;
  const size = limit >= KB * KB ? `${limit / KB / KB} MB` : `${limit / KB} KB`;
  throw new LongloopError('too_large', `${what} is ${bytes} bytes, and the limit is ${size}. ${wayOut}`);
}

/** For something that a later release stored in a form that this one cannot read. */
export function upgradeNeeded(what: string, version: unknown): LongloopError {
  const found = typeof version === 'number' ? `version ${version}` : 'an unknown version';
  return new LongloopError('upgrade_needed', `${what} has ${found}, which this release cannot read: upgrade longloop.`);
}
