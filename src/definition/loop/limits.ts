import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import { attemptCount, durationMs } from '../fields.js';
import { frozenJson } from '../frozen-json.js';

export interface Limits {
  /** Steps in one exchange. Default: 100. */
  readonly steps: number;
  /** Tool calls in one exchange. Default: 400. */
  readonly calls: number;
  /** Tool calls that run at once. Default: 8. */
  readonly parallel: number;
  /** How much of one tool result the model sees. The log keeps all of it. Default: 65,536; at least 256. */
  readonly resultBytes: number;
  /** Attempts at one model call. Default: 8. */
  readonly attempts: number;
  /** Tokens in one exchange. Default: no limit. */
  readonly tokens?: number;
  /** Tokens in the whole session. Default: no limit. */
  readonly sessionTokens?: number;
  /** US dollars in one exchange. Each model that it covers needs a known price. Default: no limit. */
  readonly cost?: number;
  /** US dollars in the whole session. Default: no limit. */
  readonly sessionCost?: number;
  /** Delegates started in one exchange. Default: 16. */
  readonly delegates: number;
  /** Levels of delegation. Default: 3. */
  readonly depth: number;
  /** The `idle` option in milliseconds. */
  readonly idleMs?: number;
  /** The `patience` option in milliseconds. */
  readonly patienceMs?: number;
}

export interface LimitOptions extends Partial<Omit<Limits, 'idleMs' | 'patienceMs'>> {
  /** Closes a session that has had nothing to do or wait for during this long. Default: never. */
  readonly idle?: Duration;
  /** How long an exchange goes on trying after an outage has used up its `attempts`. Default: it fails at once. */
  readonly patience?: Duration;
}

export const DEFAULT_LIMITS: Limits = {
  steps: 100,
  calls: 400,
  parallel: 8,
  resultBytes: 65_536,
  attempts: 8,
  delegates: 16,
  depth: 3,
};

const count = z.int().positive();

/** Drops a limit that is written as `undefined`, so that it does not hide an inherited one. */
export const limitOverrides = z
  .strictObject({
    steps: count,
    calls: count,
    parallel: count,
    resultBytes: z.int().min(256),
    attempts: attemptCount,
    tokens: count,
    sessionTokens: count,
    delegates: z.int().nonnegative(),
    depth: z.int().nonnegative(),
    idle: durationMs,
    patience: durationMs,
    cost: z.number().positive(),
    sessionCost: z.number().positive(),
  })
  .partial()
  .transform(({ idle, patience, ...limits }): Partial<Limits> =>
    frozenJson({ ...limits, idleMs: idle, patienceMs: patience }),
  );
