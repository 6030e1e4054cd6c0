import { z } from 'zod';
import type { LogRecord } from '../../../src/session/log/entries.js';
import { LongloopError, upgradeNeeded } from '../../../src/session/errors.js';
import { LATEST_RULES } from './versions.js';
import type { SegmentLink } from '../../../src/session/log/segment-links.js';
import type { SessionState } from './state.js';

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

/** Throws `upgrade_needed` for what a later release carried, and `invalid_input` for what no release did. */
export function readCarried(value: unknown): Carried {
  const versions = z.object({ v: z.number(), state: z.object({ rules: z.number().default(1) }).optional() });
  const { v = 1, state } = versions.safeParse(value).data ?? {};
  if (v > 1) throw upgradeNeeded("The session's carried state", v);
  if (state && state.rules > LATEST_RULES) throw upgradeNeeded("The session's set of rules", state.rules);
  if (carriedShape.safeParse(value).success) return value as Carried;
  throw new LongloopError('invalid_input', 'Invalid session input: carried: is not a state that this release can read');
}
