import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import type { ToolDescription } from '../../messages/inference.js';
import type { Memory } from '../../messages/memory.js';
import { issuesText } from '../../messages/text.js';
import type { ToolPolicy } from '../../session/state/pin.js';
import { DEFAULT_TOOL_SETTINGS, type NamedToolSettings } from '../../session/state/settings.js';
import { withoutAbsentNulls } from './absent-nulls.js';
import { attemptCount, callback, durationMs, parseDefinition, prose, titled, toolName } from '../fields.js';
import { hasKind, KIND, type Marked } from '../mark.js';
import { objectSchema } from '../schema.js';
import type { StateAccess, UntypedState } from '../loop/state.js';
import type { Workspace, WorkspaceAccess } from '../loop/workspace.js';
import type { Wake } from './wait.js';
import type { Attachment } from '../../messages/values.js';

/** The session that a tool or a factory is working for. */
export interface Binding<Context = unknown> {
  /** The id of the session that the application started. A delegate has the same one. */
  readonly sessionId: string;
  /** The workflow that runs this loop, which differs from `sessionId` in a delegate. */
  readonly loopId: string;
  readonly context: Context;
}

/** What a tool is told about one attempt at a call. */
export interface ToolAttempt {
  /** This key is the same on every attempt at one call, and different for every other call. */
  readonly idempotencyKey: string;
  /** Aborts on an interrupt or a timeout. */
  readonly signal: AbortSignal;
}

export interface AttachmentAccess {
  /** Lists the session's images and files that the model may see, oldest first. */
  readonly attachments: () => Promise<Attachment[]>;
}

export interface RunOptions<Context = unknown, State = UntypedState>
  extends Binding<Context>, ToolAttempt, AttachmentAccess, StateAccess<State> {
  /** The session's files. Only a tool that declares `workspace` has them. */
  readonly workspace: Workspace;
  /** What outlives the session. Only a loop that has `memory` has any. */
  readonly memory: Memory;
  /** @internal */
  readonly modeFacts?: () => ModeFacts;
}

/** What longloop's own tools are told of the mode in which they were called. @internal */
export interface ModeFacts {
  readonly deferred: ReadonlyMap<string, ToolDescription>;
  readonly resultBytes: number;
}

/**
 * For annotating a tool's options, so that the compiler checks the tool against its loop. Without a `State`, it leaves
 * `state` and `setState` optional, so that a test can call a tool that has no use for them with options of its own.
 */
export type ToolRunOptions<Context = unknown, State = never> = Binding<Context> &
  ToolAttempt &
  Partial<AttachmentAccess> &
  ([State] extends [never] ? Partial<StateAccess> : StateAccess<State>);

/** Returns a string, data, `toolContent(parts)` or `waitFor(options)`. What it throws is a result for the model. */
export type ToolRun<Input = unknown, Context = unknown, State = UntypedState> = (
  input: Input,
  options: RunOptions<Context, State>,
) => unknown;

/** Runs when the call's wait has ended. It returns what `run` may return, another wait included. */
export type OnWake<Input = unknown, Context = unknown, State = UntypedState> = (
  input: Input,
  wake: Wake,
  options: RunOptions<Context, State>,
) => unknown;

export type ApprovalRule<Input = unknown, Context = unknown, State = UntypedState> =
  boolean | ((input: Input, facts: Binding<Context> & { readonly state: State }) => boolean | Promise<boolean>);

export type OnUnknownOutcome = 'report' | 'hold';

/** How a tool is offered, approved, retried and timed. */
export interface ToolHandling<Input = unknown, Context = unknown, State = UntypedState> {
  /** Keeps the tool out of requests until the model finds it with `find_tools`. */
  readonly deferred?: boolean;
  /** The tool may be run again with the same key. Without it, a call runs at most once. */
  readonly idempotent?: boolean;
  /**
   * How many times an idempotent tool may be tried. It is tried again after a lost worker, a timeout, or an error with
   * `retryable: true`. Default: 5.
   */
  readonly attempts?: number;
  /** Whether a call waits for a person. With a predicate, it does unless that returns `false`, and also if it throws. */
  readonly approval?: ApprovalRule<Input, Context, State>;
  /** How long a call waits for approval before it is denied. Default: no limit. */
  readonly approvalTimeout?: Duration;
  /** How long one attempt may take. Default: 10 min. */
  readonly timeout?: Duration;
  /** A tool that blocks the event loop for longer is taken for lost. Default: 30 s, or 5 s if it is idempotent. */
  readonly heartbeatTimeout?: Duration;
  /**
   * What happens when a call may or may not have had its effect: `report` tells the model, and `hold` waits for an
   * operator to settle the call. Default: the loop's.
   */
  readonly onUnknownOutcome?: OnUnknownOutcome;
}

export interface ToolDeclaration<Schema, Context = unknown, State = UntypedState> extends ToolHandling<
  z.output<Schema>,
  Context,
  State
> {
  readonly description: string;
  /** An object schema that has a JSON Schema form. */
  readonly input: Schema;
  /** Lets the tool call `setState`. Calls of such tools run one at a time, in the order that the model made them. */
  readonly writesState?: boolean;
  /** Gives the tool the session's files. A writer's changes are kept with its result, and no other call uses them meanwhile. */
  readonly workspace?: WorkspaceAccess;
  /** Turns the end of a wait into the call's result. It is retried as `run` is. Default: the model reads what came. */
  readonly onWake?: OnWake<z.output<Schema>, Context, State>;
}

export interface ToolOptions<Schema extends z.ZodType, Context = unknown, State = UntypedState> extends ToolDeclaration<
  Schema,
  Context,
  State
> {
  readonly name: string;
  readonly run: ToolRun<z.output<Schema>, Context, State>;
}

/** All that is known of a tool before its factory has run: everything except `run`. */
export interface DeclaredTool extends ToolDescription {
  /** Stands for the input schema in a manifest. A tool that is found at run time has none. */
  readonly inputDigest?: string;
  readonly handling: Handling;
  readonly writesState?: boolean;
  readonly workspace?: WorkspaceAccess;
  /** It has no effect outside the workspace, so a call that is cut off has no unknown outcome. */
  readonly contained?: boolean;
  readonly onWake?: OnWake;
  /** Rejects with an error that names each bad field. */
  readonly parse: (json: unknown) => Promise<unknown>;
}

export interface RunnableTool extends DeclaredTool {
  readonly run: ToolRun;
}

/** This field never has a value. It lets the compiler check a tool against its loop's context and state. */
export interface Needs<Context, State> {
  readonly '~needs'?: (context: Context, state: State) => void;
}

export interface Tool<Context = unknown, State = UntypedState> extends Marked<'tool'>, Needs<Context, State> {
  readonly name: string;
  /** @internal */
  readonly runnable: RunnableTool;
}

const IDEMPOTENT_ATTEMPTS = 5;
/** Running an idempotent tool again does no harm, so a silent worker is given up soon. */
const IDEMPOTENT_HEARTBEAT_TIMEOUT_MS = 5_000;

/** Thrown by a tool that cannot tell whether its effect happened. */
export class UnknownOutcomeError extends Error {
  override readonly name = 'UnknownOutcomeError';
  /** An idempotent tool may be run again. */
  readonly retryable = true;

  constructor(message: string) {
    super(message);
    Object.defineProperty(this, KIND, { value: 'unknownOutcome' });
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return hasKind(value, 'unknownOutcome');
  }
}

export const onUnknownOutcome = z.enum(['report', 'hold']);

export const handlingFields = z
  .strictObject({
    deferred: z.boolean().optional(),
    idempotent: z.boolean().optional(),
    attempts: attemptCount.optional(),
    approval: z
      .custom<ApprovalRule>((rule) => ['boolean', 'function'].includes(typeof rule), 'expected a boolean or a function')
      .optional(),
    approvalTimeout: durationMs.optional(),
    timeout: durationMs.optional(),
    heartbeatTimeout: durationMs.optional(),
    onUnknownOutcome: onUnknownOutcome.optional(),
  })
  .refine((tool) => tool.attempts === undefined || tool.idempotent, {
    path: ['attempts'],
    error: 'needs idempotent: true, since any other tool runs at most once',
  })
  .refine((tool) => tool.approvalTimeout === undefined || tool.approval !== undefined, {
    path: ['approvalTimeout'],
    error: 'needs approval',
  });

/** `ToolHandling`, checked, with its durations in milliseconds. */
export type Handling = Readonly<z.output<typeof handlingFields>>;

export const declarationFields = handlingFields.safeExtend({
  description: prose,
  input: objectSchema,
  writesState: z.boolean().optional(),
  workspace: z.enum(['read', 'write']).optional(),
  onWake: callback<OnWake>().optional(),
});

const toolFields = declarationFields.safeExtend({ name: toolName, run: callback<ToolRun>() });

export function declareTool(
  name: string,
  { description, input, writesState, workspace, onWake, ...handling }: z.output<typeof declarationFields>,
): DeclaredTool {
  const parse = async (json: unknown): Promise<unknown> => {
    const parsed = await input.schema.safeParseAsync(withoutAbsentNulls(json, input.jsonSchema));
    if (!parsed.success) throw new Error(issuesText(parsed.error));
    return parsed.data;
  };
  return Object.freeze({
    name,
    description,
    inputSchema: input.jsonSchema,
    inputDigest: input.digest,
    handling: Object.freeze(handling),
    writesState,
    workspace,
    onWake,
    parse,
  });
}

export function isDeferred({ handling }: DeclaredTool): boolean {
  return handling.deferred === true;
}

export function approvalClass({ handling: { approval } }: DeclaredTool): ToolPolicy['approval'] {
  if (typeof approval === 'function') return 'conditional';
  return approval ? 'always' : 'never';
}

/** Gives what the workflow needs to schedule a tool, with the defaults filled in. */
export function settingsForWorkflow(
  { name, handling, writesState }: DeclaredTool,
  fallback: OnUnknownOutcome,
  fromFactory: boolean,
): NamedToolSettings {
  return Object.freeze({
    name,
    attempts: handling.idempotent ? (handling.attempts ?? IDEMPOTENT_ATTEMPTS) : 1,
    timeoutMs: handling.timeout ?? DEFAULT_TOOL_SETTINGS.timeoutMs,
    heartbeatTimeoutMs:
      handling.heartbeatTimeout ??
      (handling.idempotent ? IDEMPOTENT_HEARTBEAT_TIMEOUT_MS : DEFAULT_TOOL_SETTINGS.heartbeatTimeoutMs),
    ...(handling.approvalTimeout !== undefined && { approvalTimeoutMs: handling.approvalTimeout }),
    hold: (handling.onUnknownOutcome ?? fallback) === 'hold',
    ...(writesState && { writesState }),
    ...(fromFactory && { fromFactory }),
  });
}

/** Defines a tool. Throws one `invalid_definition` that names each bad field. */
export function defineTool<Schema extends z.ZodType, Context = unknown, State = UntypedState>(
  options: ToolOptions<Schema, Context, State>,
): Tool<Context, State> {
  const { name, run, ...declaration } = parseDefinition(titled('tool', options), toolFields, options);
  const runnable = Object.freeze({ ...declareTool(name, declaration), run });
  return Object.freeze({ [KIND]: 'tool' as const, name, runnable });
}
