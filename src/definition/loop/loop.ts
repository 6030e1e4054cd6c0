/**
 * A loop goes through three stages:
 *
 * 1. `defineLoop` checks the user's options and returns a `Loop`, which keeps them as its `Definition`.
 * 2. A worker adds a runtime and the tools that MCP servers list. That is an `Offer`, in `offer.ts`.
 * 3. An offer runs its tool factories for one session. That is a `BoundLoop`.
 *
 * The types below share a file because each refers to `Loop`, through its delegates.
 */
import type { z } from 'zod';
import type { Effort, InferenceClient, Model } from '../../messages/inference.js';
import type { RuntimeIdentity } from '../../session/state/pin.js';
import type { BoundTool } from '../tools/bound-tool.js';
import type { Check } from '../policy/check.js';
import type { ClientSource } from './client-source.js';
import type { Driver } from './harness.js';
import type { Briefing, OnReply, OnRequest } from './hooks.js';
import type { Limits } from './limits.js';
import { hasKind, type Marked } from '../mark.js';
import type { MemoryOptions } from './memory.js';
import type { DescribedSchema } from '../schema.js';
import type { StateSchema } from './state.js';
import type { ToolEntry } from '../tools/tool-entry.js';
import type { Binding, OnUnknownOutcome } from '../tools/tool.js';
import type { WorkspaceDefinition } from './workspace.js';

/**
 * An immutable definition of an agent. `Context` is what its context schema accepts. `Output` is what a reply holds,
 * which is JSON: a Date that the output schema makes arrives as a string.
 */
export interface Loop<Context = unknown, Output = unknown, State = unknown> extends Marked<'loop'> {
  readonly name: string;
  readonly description?: string;
  /** Gives the model, system text and tool names that a new session starts with. It runs no factory. */
  fingerprintInitial(): InitialFingerprint;
  /** Checks the context, lists the MCP tools and runs the factories. Dispose of the result when done with it. */
  bind(binding: Omit<Binding, 'context'> & { readonly context?: Context }): Promise<BoundLoop>;
  /** This field never has a value. It lets the compiler infer a session's types from its loop. */
  readonly '~types'?: { readonly context: Context; readonly output: Output; readonly state: State };
  /** @internal */
  readonly definition: Definition;
}

export type ContextOf<L extends Loop> = NonNullable<L['~types']>['context'];
export type OutputOf<L extends Loop> = NonNullable<L['~types']>['output'];
export type StateOf<L extends Loop> = NonNullable<L['~types']>['state'];

export function isLoop(value: unknown): value is Loop {
  return hasKind(value, 'loop');
}

/** True if the loop or a delegate of it, at any depth, has `memory`. @internal */
export function usesMemory({ memory, delegates }: Definition): boolean {
  return memory !== undefined || delegates.some(({ definition }) => usesMemory(definition));
}

export interface InitialFingerprint {
  /** The model, with the effort that the mode sets or inherits. */
  readonly model: Model;
  readonly system: string;
  /** The sorted names of the declared tools. Delegates and tools that are found at run time are not among them. */
  readonly tools: readonly string[];
}

export type Compaction = false | { readonly instructions?: string };

/** A model to turn to when the one before it fails. */
export interface Fallback<Context = unknown> {
  /** It is used as it is given, and inherits no effort. */
  readonly model: Model;
  /** Default: the client of the mode, or else of the loop. */
  readonly client?: ClientSource<Context>;
}

/** A loop's options once they are checked, copied and frozen. `LoopOptions` says what each one means. */
export interface Definition {
  readonly name: string;
  readonly description?: string;
  readonly client: ClientSource;
  readonly model: Model;
  readonly fallbacks?: readonly Fallback[];
  readonly checks?: readonly Check[];
  readonly allowUncheckedHostedTools?: boolean;
  readonly allowSharedWriters?: boolean;
  readonly system: string;
  readonly context?: z.ZodType;
  readonly state?: StateSchema;
  readonly briefing?: Briefing;
  readonly onReply?: OnReply;
  readonly onRequest?: OnRequest;
  readonly tools: readonly ToolEntry[];
  readonly modes: ReadonlyMap<string, ModeDefinition>;
  readonly initialMode?: string;
  readonly limits?: Partial<Limits>;
  readonly output?: DescribedSchema;
  readonly compaction: Compaction;
  readonly delegates: readonly Loop[];
  readonly onDrift: { readonly allow: readonly string[] };
  readonly onUnknownOutcome: OnUnknownOutcome;
  readonly revision?: string;
  readonly recordPolicy?: boolean;
  readonly memory?: MemoryOptions;
  readonly workspace?: WorkspaceDefinition;
  /** Only in an offer's copy: the harness that runs the loop on the offer's runtime. */
  readonly driver?: Driver;
  /** It works on its parent's files, so only the copy that a parent makes of it has a `workspace`. */
  readonly sharesWorkspace?: true;
  /** Of such a copy: the name of the loop whose workspace it is, and the loop that was copied. */
  readonly sharedBy?: string;
  readonly original?: Loop;
}

interface ModeDefinition extends Partial<Pick<Definition, 'client' | 'model' | 'fallbacks' | 'tools' | 'limits'>> {
  readonly effort?: Effort;
  readonly instructions?: string;
}

export interface BoundMode {
  readonly client: InferenceClient;
  /** The model, with the effort that the mode sets or inherits. A harness-managed runtime has none. */
  readonly model: Model | undefined;
  readonly effort: Effort | undefined;
  readonly system: string;
  /** The mode's tools, sorted by name, without the deferred ones. */
  readonly tools: readonly BoundTool[];
  readonly limits: Limits;
}

/** A read-only view of a loop for one session. The fields that it shares with a mode are those of the initial mode. */
export interface BoundLoop extends BoundMode, Marked<'boundLoop'> {
  readonly name: string;
  readonly modes: Readonly<Record<string, BoundMode>>;
  readonly compaction: Compaction;
  readonly output: DescribedSchema | undefined;
  readonly delegates: readonly Loop[];
  readonly runtimeIdentity: RuntimeIdentity | null;
  /** Finds a tool in any mode. */
  tool(name: string): BoundTool | undefined;
  /** Throws `invalid_input` unless the model is well formed and its provider is one that the loop declares. */
  validateContextModel(model: Model): void;
  /** Disposes of what the factories opened, last first, and only once. One that throws does not stop the others. */
  dispose(): Promise<void>;
}
