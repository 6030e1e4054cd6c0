import type { z } from 'zod';
import type { Effort, InferenceClient, Model } from '../messages/inference.js';
import type { Limits } from './limits.js';
import type { Loop } from './loop.js';
import type { ToolEntry } from './tool-entry.js';
import type { OnUnknownOutcome } from './tool.js';

export type Briefing<Context = unknown> = (facts: {
  readonly context: Context;
  readonly now: Date;
}) => string | Promise<string>;

export type Compaction = false | { readonly instructions?: string };

/** What is absent is inherited from the loop. */
export interface ModeOptions<Context = unknown> {
  readonly client?: InferenceClient;
  /** Replaces the loop's model whole. */
  readonly model?: Model;
  /** Default: that of the mode's model, else that of the loop's. */
  readonly effort?: Effort;
  /** Follows the loop's system text, after a blank line. */
  readonly instructions?: string;
  /** Replaces the loop's list; `[]` means none. Delegates are offered in every mode. */
  readonly tools?: readonly ToolEntry<Context>[];
  /** Overrides the loop's limits one by one. */
  readonly limits?: Partial<Limits>;
}

export interface LoopOptions<Context = unknown, ContextInput = Context, Output = unknown> {
  readonly name: string;
  /** What a parent's model is told about this loop. A delegate needs one. */
  readonly description?: string;
  /** Owns the endpoint and the credentials. */
  readonly client: InferenceClient;
  readonly model: Model;
  /** Policy, so it is fingerprinted. Facts that change belong in `briefing`. */
  readonly system?: string;
  /** Checks a session's context, and gives tools and the briefing its parsed value. It must be synchronous. */
  readonly context?: z.ZodType<Context, ContextInput>;
  /** Runs at each exchange. Its text joins the conversation when it has changed. */
  readonly briefing?: Briefing<NoInfer<Context>>;
  readonly tools?: readonly ToolEntry<NoInfer<Context>>[];
  readonly modes?: Readonly<Record<string, ModeOptions<NoInfer<Context>>>>;
  /** Default: no mode, so the loop as it stands. */
  readonly initialMode?: string;
  readonly limits?: Partial<Limits>;
  /** A final answer must satisfy it, and becomes the reply's `output`. */
  readonly output?: z.ZodType<Output>;
  /** `false` turns compaction off; `instructions` guide the summary. */
  readonly compaction?: Compaction;
  /** Loops that the model may hand a task to, each as a tool of its name. */
  readonly delegates?: readonly Loop[];
  /**
   * The fields that a live session adopts by itself. `*` is one segment, and a pattern covers the fields below it. A
   * change of model or runtime needs a pattern that spells out `model` or `runtime`.
   */
  readonly onDrift?: { readonly allow: readonly string[] };
  /** For tools that do not say. Default: `report`. */
  readonly onUnknownOutcome?: OnUnknownOutcome;
  /** A fingerprinted label, to change along with code that cannot be hashed. */
  readonly revision?: string;
}
