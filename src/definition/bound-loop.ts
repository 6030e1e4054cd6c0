import type { Effort, InferenceClient, Model, ToolDescription } from '../messages/inference.js';
import { LongloopError, parseInput } from '../session/errors.js';
import type { RuntimeIdentity, ToolPolicy } from '../session/pin.js';
import { entriesOf, type Definition } from './definition.js';
import { quoted, sortedByName } from './fields.js';
import type { Limits } from './limits.js';
import type { Compaction } from './loop-options.js';
import type { Loop } from './loop.js';
import { approvalClass } from './manifest.js';
import { KIND, type Marked } from './mark.js';
import { effectiveMode, ownModel } from './mode.js';
import { modelDescriptor } from './model.js';
import { identityOf, type Runtime } from './runtime-selection.js';
import type { DescribedSchema } from './schema.js';
import { isToolFactory, isToolSource, toolsOf, type Listings } from './tool-entry.js';
import { produce } from './tool-factory.js';
import type { Binding, CallOptions, RunnableTool } from './tool.js';

export interface BoundTool extends ToolDescription {
  readonly approval: ToolPolicy['approval'];
  readonly idempotent: boolean;
  /** Gives the input of `needsApproval` and `run`, or rejects with an error that names each bad field. */
  parse(json: unknown): Promise<unknown>;
  /** Rejects if the tool's predicate throws. */
  needsApproval(input: unknown): Promise<boolean>;
  /** Does not check approval. */
  run(input: unknown, options: CallOptions): Promise<unknown>;
}

export interface BoundMode {
  readonly client: InferenceClient;
  /** With the effective effort. Absent under a harness-managed runtime. */
  readonly model: Model | undefined;
  readonly effort: Effort | undefined;
  readonly system: string;
  /** Sorted by name. */
  readonly tools: readonly BoundTool[];
  readonly limits: Limits;
}

/** A read-only view of a loop for one session. Its own mode fields are those of the initial mode. */
export interface BoundLoop extends BoundMode, Marked<'boundLoop'> {
  readonly name: string;
  readonly modes: Readonly<Record<string, BoundMode>>;
  readonly compaction: Compaction;
  readonly output: DescribedSchema | undefined;
  readonly delegates: readonly Loop[];
  readonly runtimeIdentity: RuntimeIdentity | null;
  /** Looks in every mode. */
  tool(name: string): BoundTool | undefined;
  /** Throws `invalid_input` unless the model is well formed and its provider is one that the loop declares. */
  validateContextModel(model: Model): void;
  /** Disposes of what the factories opened, last first, and only once. One that throws does not stop the others. */
  dispose(): Promise<void>;
}

/** A definition with all that is settled only on a worker. */
export interface Situated {
  readonly definition: Definition;
  readonly runtime: Runtime | null;
  readonly listings: Listings;
}

type Disposer = () => unknown;

function bindTool(tool: RunnableTool, binding: Binding): BoundTool {
  const { name, description, inputSchema, parse, run } = tool;
  const { approval = false, idempotent = false } = tool.handling;
  return Object.freeze<BoundTool>({
    name,
    description,
    inputSchema,
    approval: approvalClass(tool),
    idempotent,
    parse,
    async needsApproval(input) {
      const verdict: unknown = typeof approval === 'function' ? await approval(input, binding) : approval;
      return verdict !== false;
    },
    async run(input, { idempotencyKey, signal }) {
      return await run(input, { ...binding, idempotencyKey, signal });
    },
  });
}

/** Empties `disposers`, and gives what they threw. */
async function disposeAll(disposers: Disposer[]): Promise<unknown[]> {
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

async function openTools(
  { definition, listings }: Situated,
  binding: Binding,
  disposers: Disposer[],
): Promise<Map<string, BoundTool>> {
  const tools = [...listings.values()].flat();
  try {
    for (const entry of entriesOf(definition)) {
      if (isToolFactory(entry)) tools.push(...(await produce(entry, binding, (dispose) => disposers.push(dispose))));
      else if (!isToolSource(entry)) tools.push(entry.runnable);
    }
  } catch (error) {
    await disposeAll(disposers);
    throw error;
  }
  return new Map(tools.map((tool) => [tool.name, bindTool(tool, binding)]));
}

function validateModel({ definition, runtime }: Situated, candidate: Model): void {
  const { provider } = parseInput('model', modelDescriptor, candidate);
  const models = [null, ...definition.modes.keys()].map((mode) => ownModel(definition, mode));
  const providers = new Set([...models, runtime?.model].flatMap((model) => model?.provider ?? []));
  if (providers.has(provider)) return;
  throw new LongloopError(
    'invalid_input',
    `Invalid model: the loop declares no provider ${quoted([provider])}, only ${quoted(providers)}`,
  );
}

/** Runs the factories of every mode. If one fails, those before it are disposed of. `release` is disposed of last. */
export async function bindLoop(situated: Situated, binding: Binding, release?: Disposer): Promise<BoundLoop> {
  const { definition, runtime, listings } = situated;
  const { sessionId, loopId, context } = binding;
  const disposers = release ? [release] : [];
  const bound = await openTools(situated, Object.freeze({ sessionId, loopId, context }), disposers);

  const bindMode = (mode: string | null): BoundMode => {
    const { client, model, system, limits, entries } = effectiveMode(definition, mode, runtime);
    const tools = Object.freeze(sortedByName(toolsOf(entries, listings)).flatMap(({ name }) => bound.get(name) ?? []));
    return Object.freeze({ client, model, effort: model?.effort, system, limits, tools });
  };
  const modes = Object.create(null) as Record<string, BoundMode>;
  for (const mode of definition.modes.keys()) modes[mode] = bindMode(mode);

  return Object.freeze<BoundLoop>({
    [KIND]: 'boundLoop',
    ...bindMode(definition.initialMode ?? null),
    name: definition.name,
    modes: Object.freeze(modes),
    compaction: definition.compaction,
    output: definition.output,
    delegates: definition.delegates,
    runtimeIdentity: runtime && identityOf(runtime),
    tool: (name) => bound.get(name),
    validateContextModel(model) {
      validateModel(situated, model);
    },
    async dispose() {
      const errors = await disposeAll(disposers);
      if (errors.length > 0) throw errors[0];
    },
  });
}
