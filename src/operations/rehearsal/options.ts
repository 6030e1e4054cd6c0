import { z } from 'zod';
import type { BuildOptions } from '../../definition/loop/build.js';
import { callback } from '../../definition/fields.js';
import { parseInput } from '../../session/errors.js';
import type { Estimate } from './report.js';

export interface RehearseOptions extends BuildOptions {
  /** Only the sessions of this loop. */
  readonly loop?: string;
  /** Only the sessions that have all of these. */
  readonly labels?: readonly string[];
  /** The number of turns, up to 1,000. Default: 20. */
  readonly sample?: number;
  /** The same seed picks the same turns from the same sessions. Default: 1. */
  readonly seed?: number;
  /** In US dollars. No turn is started that is expected to pass it. Default: 1. */
  readonly maxCost?: number;
  /** A cap on tokens. Default: 500,000 if the price of a model is unknown, and otherwise none. */
  readonly maxTokens?: number;
  /** The old build, or `false` for no control run. Default: each session's pinned loop, from `retained` or its log. */
  readonly control?: BuildOptions | false;
  /** Stops the rehearsal, which then resolves with what it has. */
  readonly signal?: AbortSignal;
  /** Called, and awaited, before the first request. */
  readonly onEstimate?: (estimate: Estimate) => unknown;
  readonly onProgress?: (done: number, total: number) => void;
}

const MOST_TURNS = 1_000;

const settingsShape = z.strictObject({
  loop: z.string().optional(),
  labels: z.array(z.string().refine((label) => label.isWellFormed(), 'must hold no lone surrogate')).optional(),
  sample: z.int().min(1).max(MOST_TURNS).default(20),
  seed: z.int().default(1),
  maxCost: z.number().nonnegative().default(1),
  maxTokens: z.int().nonnegative().optional(),
  control: z
    .custom<BuildOptions | false>((value) => value === false || (typeof value === 'object' && value !== null), {
      error: 'expected false, or { loops }',
    })
    .optional(),
  signal: z
    .custom<AbortSignal>((value) => typeof value === 'object' && value !== null && 'aborted' in value)
    .optional(),
  onEstimate: callback<NonNullable<RehearseOptions['onEstimate']>>().optional(),
  onProgress: callback<NonNullable<RehearseOptions['onProgress']>>().optional(),
});

/** The options with their defaults, apart from the build. */
export type Settings = z.infer<typeof settingsShape>;

export function parseSettings({ loops, retained, runtimes, ...others }: RehearseOptions): Settings {
  return parseInput('rehearse options', settingsShape, others);
}
