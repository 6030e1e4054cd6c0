import { z } from 'zod';
import type { LogRecord } from '../log/entries.js';
import { LongloopError, upgradeNeeded } from '../errors.js';
import { follows, LATEST_RULES, type Versioned } from '../frozen/versions.js';
import type { SegmentLink } from '../log/segment-links.js';
import { initialState, type SessionState } from './state.js';

/** What one run hands to the next, and what a fork or an import starts from. */
export interface Carried {
  readonly v: 1;
  readonly state: SessionState;
  readonly sealed: readonly SegmentLink[];
  readonly tail: readonly LogRecord[];
}

const list = z.array(z.unknown());
const carriedShape = z.object({
  v: z.literal(1),
  state: z.object({
    origin: z.object({ nonce: z.string(), loop: z.string() }),
    length: z.int(),
    digest: z.string(),
    usage: z.object({}),
    left: list,
    queue: list,
    receipts: list,
    recentReplies: list,
    verdicts: list,
  }),
  sealed: z.array(z.object({})),
  tail: z.array(z.object({})),
});

/**
 * A worker of 0.1.0 would run any start input under its own rules, or end the session if it could not parse it. This
 * state parses, and then makes that worker's task fail, so that the server offers the task to another worker.
 */
const DECOY = {
  v: 1,
  state: { ...initialState({ nonce: '', loop: 'upgrade longloop' }), exchange: { step: {} } },
  sealed: [],
  tail: [],
};

/** The arguments with which a session starts a delegate or a run. Under later rules than version 1, a decoy comes first. */
export function fencedArguments(input: { readonly loop: string }, session: Versioned): unknown[] {
  return follows(session, 'fencedStarts') ? [{ loop: input.loop, carried: DECOY }, input] : [input];
}

/** The arguments of a `loopSession` that goes on from `carried`. */
export function startArguments(loop: string, carried: Carried): unknown[] {
  const input = { loop, carried };
  return fencedArguments(input, carried.state);
}

export function carriedIn(input: unknown): unknown {
  return (input as { carried?: unknown } | null | undefined)?.carried;
}

/** Undoes `fencedArguments`. */
export function unfencedInput([first, second]: readonly unknown[]): unknown {
  return carriedIn(first) === undefined ? first : (second ?? first);
}

/** Throws `upgrade_needed` for what a later release carried, and `invalid_input` for what no release did. */
export function readCarried(value: unknown): Carried {
  const versions = z.object({ v: z.number(), state: z.object({ rules: z.number().default(1) }).optional() });
  const { v = 1, state } = versions.safeParse(value).data ?? {};
  if (v > 1) throw upgradeNeeded("The session's carried state", v);
  if (state && state.rules > LATEST_RULES) throw upgradeNeeded("The session's set of rules", state.rules);
  if (carriedShape.safeParse(value).success) return value as Carried;
  throw new LongloopError('invalid_input', 'Invalid session input: carried: is not a state that this release can read');
}
