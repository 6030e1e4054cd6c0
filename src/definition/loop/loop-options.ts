import type { z } from 'zod';
import type { Effort, Model } from '../../messages/inference.js';
import type { JsonForm } from '../../messages/to-json.js';
import type { Check } from '../policy/check.js';
import type { ClientSource } from './client-source.js';
import type { Briefing, OnReply, OnRequest } from './hooks.js';
import type { LimitOptions } from './limits.js';
import type { Compaction, Fallback, Loop } from './loop.js';
import type { MemoryOptions } from './memory.js';
import type { UntypedState } from './state.js';
import type { ToolEntry } from '../tools/tool-entry.js';
import type { OnUnknownOutcome } from '../tools/tool.js';
import type { WorkspaceOptions } from './workspace.js';

/** A variant of a loop that a session can switch to. It inherits from the loop whatever it does not set. */
export interface ModeOptions<Context = unknown, State = UntypedState> {
  readonly client?: ClientSource<Context>;
  /** Replaces the loop's model whole. */
  readonly model?: Model;
  /** Replaces the loop's list; `[]` means none. */
  readonly fallbacks?: readonly Fallback<Context>[];
  /** Default: that of the mode's model, else that of the loop's. */
  readonly effort?: Effort;
  /** Follows the loop's system text, after a blank line. */
  readonly instructions?: string;
  /** Replaces the loop's list; `[]` means none. Delegates are offered in every mode. */
  readonly tools?: readonly ToolEntry<Context, State>[];
  /** Overrides the loop's limits one by one. */
  readonly limits?: LimitOptions;
}

export interface LoopOptions<Context = unknown, ContextInput = Context, Output = unknown, State = UntypedState> {
  readonly name: string;
  /** What a parent's model is told about this loop. A delegate needs one. */
  readonly description?: string;
  /** Calls the provider. It owns the endpoint and the credentials. A function gives each session its own. */
  readonly client: ClientSource<NoInfer<Context>>;
  readonly model: Model;
  /** The models to turn to, in order, when the provider fails. The next exchange starts from `model` again. */
  readonly fallbacks?: readonly Fallback<NoInfer<Context>>[];
  /** The system text. It is fingerprinted, so an edit is drift. Facts that change belong in `briefing`. */
  readonly system?: string;
  /** Checks a session's context, and gives tools and the briefing its parsed value. It must be synchronous. */
  readonly context?: z.ZodType<Context, ContextInput>;
  /**
   * Describes what a session keeps between calls: a JSON object of at most 64 KB, which tools with `writesState` change.
   * It must be synchronous and accept `{}`, which a session starts with. It is not fingerprinted.
   */
  readonly state?: z.ZodType<State>;
  /** Runs at each exchange. Its text joins the conversation when it has changed. */
  readonly briefing?: Briefing<NoInfer<Context>, NoInfer<State>>;
  readonly tools?: readonly ToolEntry<NoInfer<Context>, NoInfer<State>>[];
  /** Gives each session a folder that is as durable as its log. A delegate with `'parent'` works on its parent's. */
  readonly workspace?: WorkspaceOptions<NoInfer<Context>> | 'parent';
  /** Gives tools `options.memory`, which outlives a session. It needs a file store. It is not fingerprinted. */
  readonly memory?: MemoryOptions<NoInfer<Context>>;
  /** Rules for messages, calls, results and answers. They run in this order, in every mode. */
  readonly checks?: readonly Check<NoInfer<Context>, NoInfer<State>>[];
  /** Accepts that the provider runs its hosted tools before a `call` or `result` check sees them. It is not fingerprinted. */
  readonly allowUncheckedHostedTools?: boolean;
  /** Accepts that a delegate's calls of this loop's `writesState` tools count in no cap here. It is not fingerprinted. */
  readonly allowSharedWriters?: boolean;
  readonly modes?: Readonly<Record<string, ModeOptions<NoInfer<Context>, NoInfer<State>>>>;
  /** The mode that a session starts in. Default: none, so the loop's own settings apply. */
  readonly initialMode?: string;
  readonly limits?: LimitOptions;
  /** A final answer must satisfy it, and becomes the reply's `output`, as JSON. */
  readonly output?: z.ZodType<Output>;
  /** Gets each reply at least once, in order, beside the loop. If it throws, it is tried again for a day. */
  readonly onReply?: OnReply<NoInfer<Context>, JsonForm<NoInfer<Output>>>;
  /** Gets each request for a person, as `onReply` gets replies. */
  readonly onRequest?: OnRequest<NoInfer<Context>>;
  /** `false` turns compaction off; `instructions` guide the summary. */
  readonly compaction?: Compaction;
  /** Loops that the model may hand a task to, each as a tool of its name. */
  readonly delegates?: readonly Loop[];
  /**
   * The fields that a live session adopts by itself. `*` is one segment, and a pattern covers the fields below it. A
   * change of `model`, `fallbacks`, `runtime`, `checks` or `workspace` needs a pattern that spells that word out.
   */
  readonly onDrift?: { readonly allow: readonly string[] };
  /** Applies to each tool that does not set its own. Default: `report`. */
  readonly onUnknownOutcome?: OnUnknownOutcome;
  /** A label that is fingerprinted. Code is not, so change this when live sessions must not take new code unseen. */
  readonly revision?: string;
  /** `false` keeps the system texts, descriptions and schemas out of the log, so drift shows only digests. Default: true. */
  readonly recordPolicy?: boolean;
}
