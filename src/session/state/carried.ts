import { z } from 'zod';
import { LongloopError, upgradeNeeded } from '../errors.js';
import type { LogRecord } from '../log/entries.js';
import type { SegmentLink } from '../log/segment-links.js';
import { migrate, type FirstState } from './migration.js';
import type { SessionState } from './state.js';

/** What one run hands to the next, and what a fork or an import starts from. */
export interface Carried {
  readonly v: 2;
  readonly state: SessionState;
  readonly sealed: readonly SegmentLink[];
  readonly tail: readonly LogRecord[];
}

const list = z.array(z.unknown());
const carriedShape = z.object({
  v: z.literal([1, 2]),
  state: z.object({
    origin: z.object({ nonce: z.string(), loop: z.string() }),
    length: z.int(),
    digest: z.string(),
    usage: z.object({}),
    left: list,
    queue: list,
    receipts: z.union([list, z.object({})]),
    recentReplies: list,
  }),
  sealed: z.array(z.object({})),
  tail: z.array(z.object({})),
});

export function carriedIn(input: unknown): unknown {
  return (input as { carried?: unknown } | null | undefined)?.carried;
}

/** Gives the input of a `loopSession`. Where 0.2.0 started a run or a delegate, a decoy comes before it. */
export function sessionInput([first, second]: readonly unknown[]): unknown {
  return carriedIn(first) === undefined ? first : (second ?? first);
}

/** Throws `upgrade_needed` for what a later release carried, and `invalid_input` for what no release did. */
export function readCarried(value: unknown): Carried {
  const { v = 1 } = z.object({ v: z.number() }).safeParse(value).data ?? {};
  if (v > 2) throw upgradeNeeded("The session's carried state", v);
  if (!carriedShape.safeParse(value).success)
    throw new LongloopError(
      'invalid_input',
      'Invalid session input: carried: is not a state that this release can read',
    );
  const carried = value as Carried;
  return v === 2 ? carried : { ...carried, v: 2, state: migrate(carried.state as unknown as FirstState) };
}
