import type { ToolDescription } from '../../messages/inference.js';
import { noMemory, type Memory } from '../../messages/memory.js';
import { tagOf } from '../../messages/to-json.js';
import type { JsonObject } from '../../messages/values.js';
import type { ToolPolicy } from '../../session/state/pin.js';
import { draftState, type StateAccess, type StateDraft, type StateSchema, type UntypedState } from '../loop/state.js';
import type { Workspace } from '../loop/workspace.js';
import { isToolFactory, isToolSet, isToolSource, type Listings, type ToolEntry } from './tool-entry.js';
import { produce } from './tool-factory.js';
import {
  approvalClass,
  type AttachmentAccess,
  type Binding,
  type ModeFacts,
  type RunnableTool,
  type ToolAttempt,
  type RunOptions,
} from './tool.js';
import type { Wake } from './wait.js';

/** A tool that is ready to run for one session. */
export interface BoundTool extends ToolDescription {
  readonly approval: ToolPolicy['approval'];
  readonly idempotent: boolean;
  /** Gives the input of `needsApproval` and `run`, or rejects with an error that names each bad field. */
  parse(json: unknown): Promise<unknown>;
  /** Says whether a person must approve this input. It rejects if the tool's predicate throws. */
  needsApproval(input: unknown, state?: UntypedState): Promise<boolean>;
  /** Runs the tool. It does not check approval. */
  run(input: unknown, options: BoundRunOptions): Promise<unknown>;
  /** Runs the tool's `onWake`, if it has one. */
  readonly onWake?: (input: unknown, wake: Wake, options: BoundRunOptions) => Promise<unknown>;
  /** Gives one attempt its `state` and `setState`. Throws `invalid_input` if the stored state is not valid. @internal */
  draftState(stored?: JsonObject): StateDraft;
}

/** Without `state` and `setState`, a tool sees a new session's state, and its changes are checked and then dropped. */
interface BoundRunOptions extends ToolAttempt, Partial<StateAccess>, Partial<AttachmentAccess> {
  readonly workspace?: Workspace;
  readonly memory?: Memory;
  /** That of the call's turn. Default: the loop's initial mode. @internal */
  readonly mode?: string | null;
}

/** What a bound tool needs of its loop. @internal */
export interface ToolHost {
  readonly binding: Binding;
  readonly stateSchema: StateSchema | undefined;
  readonly factsOf: (mode?: string | null) => ModeFacts;
}

const NO_MEMORY = noMemory('The tool has no memory. Give the loop `memory: { scope }`, and run the tool in a session.');

export type Disposer = () => unknown;

/** A tool that has no workspace is told why, if it asks for one. */
function withFiles(options: Omit<RunOptions, 'workspace'>, workspace: Workspace | undefined): RunOptions {
  if (workspace) return { ...options, workspace };
  const get = (): never => {
    throw new Error(
      "The tool has no workspace. Declare it with workspace: 'read' or 'write', and run it in a session.",
    );
  };
  return Object.defineProperty(options, 'workspace', { get }) as RunOptions;
}

function notProduced(): never {
  throw new Error("The tool's factory has not been run.");
}

/** @internal */
export function bindTool(tool: RunnableTool, { binding, stateSchema, factsOf }: ToolHost): BoundTool {
  const { name, description, inputSchema, parse, run, onWake, writesState = false } = tool;
  const { approval = false, idempotent = false } = tool.handling;
  const draft = (stored: JsonObject = {}): StateDraft => draftState(stateSchema, stored, writesState);
  const runOptions = ({
    idempotencyKey,
    signal,
    state = draft().state,
    setState = draft().setState,
    attachments = () => Promise.resolve([]),
    workspace,
    memory = NO_MEMORY,
    mode,
  }: BoundRunOptions): RunOptions =>
    Object.defineProperties(
      withFiles({ ...binding, idempotencyKey, signal, state, setState, attachments, memory }, workspace),
      { memory: { enumerable: memory !== NO_MEMORY }, modeFacts: { value: () => factsOf(mode) } },
    );
  return Object.freeze<BoundTool>({
    name,
    description,
    inputSchema,
    approval: approvalClass(tool),
    idempotent,
    parse,
    async needsApproval(input, state = draft().state) {
      const verdict: unknown = typeof approval === 'function' ? await approval(input, { ...binding, state }) : approval;
      return verdict !== false;
    },
    run: async (input, options) => refuseGenerator(await run(input, runOptions(options))),
    onWake: onWake && (async (input, wake, options) => refuseGenerator(await onWake(input, wake, runOptions(options)))),
    draftState: draft,
  });
}

/** Calling a generator function runs none of its body, so the model must not be told that the tool ran. */
function refuseGenerator(value: unknown): unknown {
  if (!tagOf(value).endsWith('Generator')) return value;
  throw new Error('The tool returned a generator, whose body has not been run. A tool must return its result.');
}

/** Calls the disposers, last first, and empties the list. Returns what they threw. */
export async function disposeAll(disposers: Disposer[]): Promise<unknown[]> {
  const errors: unknown[] = [];
  for (const dispose of disposers.splice(0).reverse()) {
    try {
      await dispose();
    } catch (error) {
      errors.push(error);
    }
  }
  return errors;
}

/** Runs the factories and adds their disposers to `disposers`. If one fails, the whole list is disposed of. */
export async function runnablesOf(
  entries: readonly ToolEntry[],
  listings: Listings,
  binding: Binding,
  disposers: Disposer[],
  runsFactories: boolean,
): Promise<Map<string, RunnableTool>> {
  const tools = [...listings.values()].flat();
  try {
    for (const entry of entries) {
      if (isToolSet(entry)) tools.push(...entry.runnables);
      else if (isToolFactory(entry) && !runsFactories)
        tools.push(...entry.declared.map((tool) => ({ ...tool, run: notProduced })));
      else if (isToolFactory(entry))
        tools.push(...(await produce(entry, binding, (dispose) => disposers.push(dispose))));
      else if (!isToolSource(entry)) tools.push(entry.runnable);
    }
  } catch (error) {
    await disposeAll(disposers);
    throw error;
  }
  return new Map(tools.map((tool) => [tool.name, tool]));
}
