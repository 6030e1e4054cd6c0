import type { Loadable } from '../../context/loaded.js';
import type { Model, ToolDescription } from '../../messages/inference.js';
import { errorText } from '../../messages/text.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { hasChecks, type Change, type Pin } from '../../session/state/pin.js';
import type { Texts } from '../../session/log/policy-texts.js';
import type { NamedToolSettings } from '../../session/state/settings.js';
import { parseOutput, type OutputCheck } from './answer.js';
import { bindTool, disposeAll, runnablesOf, type BoundTool, type Disposer } from '../tools/bound-tool.js';
import type { Check } from '../policy/check.js';
import { lazyClient } from './client-source.js';
import { parseContext } from './context.js';
import { delegateInput, delegateTool } from '../tools/delegate.js';
import { workflowSettings, type WorkflowSettings } from '../policy/deferred.js';
import { covers } from '../policy/drift-pattern.js';
import { quoted, sortedByName } from '../fields.js';
import type { Driver } from './harness.js';
import type { Briefing, OnReply, OnRequest } from './hooks.js';
import { usesMemory, type BoundLoop, type BoundMode, type Compaction, type Definition, type Loop } from './loop.js';
import type { MemoryOptions } from './memory.js';
import { pinOf, sizeProblems, textsBehind } from '../policy/manifest.js';
import { KIND } from '../mark.js';
import { effectiveMode, ownModel, unknownMode, type EffectiveMode } from './mode.js';
import { modelDescriptor } from './model.js';
import { conflictsIn } from './parse-loop.js';
import type { Runtime } from '../runtimes/runtime-selection.js';
import type { DescribedSchema } from '../schema.js';
import { parseState, type UntypedState } from './state.js';
import { isToolFactory, entriesOf, toolsOf, type Listings } from '../tools/tool-entry.js';
import { skillsByName, skillsOf, withCatalog } from '../tools/skill-set.js';
import type { Skill } from '../tools/tool-set.js';
import { isDeferred, settingsForWorkflow, type Binding, type DeclaredTool, type ModeFacts } from '../tools/tool.js';
import { withHarness } from './with-harness.js';
import type { WorkspaceDefinition } from './workspace.js';

export interface ResolvedMode extends Omit<EffectiveMode, 'entries'> {
  /** What each request offers, sorted by name: declared tools, MCP tools and delegates, unless they are deferred. */
  readonly tools: readonly ToolDescription[];
  readonly loadable: Loadable;
}

/** A loop as a worker would run it now: on one runtime, with the tools that its MCP servers list. */
export class Offer {
  readonly pin: Pin;
  /** The settings of the tools of every mode. Delegates have none. */
  readonly toolSettings: readonly NamedToolSettings[];
  /** The same, in the form that a session holds. */
  readonly workflowSettings: WorkflowSettings;
  readonly skills?: readonly Skill[];
  readonly memory?: MemoryOptions;
  /** True if the loop has a `state` schema. */
  readonly hasState: boolean;
  readonly briefing?: Briefing;
  readonly onReply?: OnReply;
  readonly onRequest?: OnRequest;
  readonly checks: readonly Check[];
  readonly compaction: Compaction;
  readonly output?: DescribedSchema;
  readonly delegates: readonly Loop[];
  readonly #definition: Definition;
  readonly #runtime: Runtime | null;
  readonly #listings: Listings;
  readonly #modes: ReadonlyMap<string | null, ResolvedMode>;
  #texts?: Texts;

  /** Throws `tools_unavailable` if the listed tools do not fit in the loop. */
  constructor(given: Definition, runtime: Runtime | null, listings: Listings) {
    const definition = withHarness(given, runtime);
    this.#definition = definition;
    this.#runtime = runtime;
    this.#listings = listings;
    this.pin = pinOf(definition, runtime, listings);
    if (listings.size > 0) this.#requireListedToolsFit();
    this.skills = skillsOf(entriesOf(definition));
    this.memory = definition.memory;
    this.#modes = new Map([null, ...definition.modes.keys()].map((name) => [name, this.#resolveMode(name)]));
    const tools = sortedByName(toolsOf(entriesOf(definition), listings));
    const produced = new Set(toolsOf(entriesOf(definition).filter(isToolFactory)));
    this.toolSettings = Object.freeze(
      tools.map((tool) => settingsForWorkflow(tool, definition.onUnknownOutcome, produced.has(tool))),
    );
    this.workflowSettings = workflowSettings(
      this.toolSettings,
      new Set(tools.filter(isDeferred).map(({ name }) => name)),
    );
    this.hasState = definition.state !== undefined;
    this.briefing = definition.briefing;
    this.onReply = definition.onReply;
    this.onRequest = definition.onRequest;
    this.checks = definition.checks ?? [];
    this.compaction = definition.compaction;
    this.output = definition.output;
    this.delegates = definition.delegates;
  }

  /** The texts whose digests the pin has. */
  get texts(): Texts {
    return (this.#texts ??= textsBehind(this.pin, this.#definition, this.#listings));
  }

  get recordsPolicy(): boolean {
    return this.#definition.recordPolicy !== false;
  }

  get usesMemory(): boolean {
    return usesMemory(this.#definition);
  }

  get hasContext(): boolean {
    return this.#definition.context !== undefined;
  }

  get workspace(): WorkspaceDefinition | undefined {
    return this.#definition.workspace;
  }

  get driver(): Driver | undefined {
    return this.#definition.driver;
  }

  /** True for one of `workspaceTools()`. Only those say whether they are contained. */
  isWorkspaceTool(tool: string): boolean {
    return toolsOf(entriesOf(this.#definition)).some(({ name, contained }) => name === tool && contained !== undefined);
  }

  isFromFactory(tool: string): boolean {
    return this.toolSettings.some(({ name, fromFactory }) => fromFactory && name === tool);
  }

  /** Undefined for a tool of a factory, whose product may have the hook. */
  hasOnWake(tool: string): boolean | undefined {
    const entries = entriesOf(this.#definition);
    const isNamed = ({ name }: { readonly name: string }): boolean => name === tool;
    if (toolsOf(entries, this.#listings).find(isNamed)?.onWake) return true;
    return toolsOf(entries.filter(isToolFactory)).some(isNamed) ? undefined : false;
  }

  get hasOnDrift(): boolean {
    return this.#definition.onDrift.allow.length > 0;
  }

  /** True if the loop's `onDrift` allows every one of these changes. */
  adopts(changes: readonly Change[]): boolean {
    const { allow } = this.#definition.onDrift;
    return changes.every(({ field }) => allow.some((pattern) => covers(pattern, field)));
  }

  /** Gives the context that `briefing` and `bind` take, or throws `invalid_input`. */
  parseContext(json: unknown): unknown {
    return parseContext(this.#definition, json);
  }

  /** Gives the state that `briefing` takes, from the stored JSON if there is any, or throws `invalid_input`. */
  parseState(json: unknown): UntypedState {
    return parseState(this.#definition.state, json);
  }

  /** The schemas of the context and the state are not fingerprinted, so a build may refuse what a session already has. */
  misfit(context: unknown, state: unknown): Change | undefined {
    let field = 'context';
    try {
      this.parseContext(context);
      field = 'state';
      this.parseState(state);
      return undefined;
    } catch (error) {
      return { field, was: 'valid', now: errorText(error) };
    }
  }

  /** Parses the arguments of a tool or a delegate, and runs no factory. It rejects with an error that names each bad field. */
  async parseArguments(name: string, json: unknown): Promise<unknown> {
    const tool = toolsOf(entriesOf(this.#definition), this.#listings).find((one) => one.name === name);
    return tool ? tool.parse(json) : parseInput('input', delegateInput, json);
  }

  /** Checks a final answer against the `output` schema. A loop that has none gives undefined. */
  async parseOutput(text: string): Promise<OutputCheck | undefined> {
    return this.output && parseOutput(this.output, text);
  }

  /** Gives a mode, or the base for null, and runs no factory. Throws `invalid_input` if the loop lacks the mode. */
  resolve(name: string | null): ResolvedMode {
    const mode = this.#modes.get(name);
    if (!mode) throw unknownMode(this.#definition, String(name));
    return mode;
  }

  /** Runs the factories of every mode for one session, unless told not to. `release` is called after the factories' own disposers. */
  async bind({ sessionId, loopId, context }: Binding, release?: Disposer, runsFactories = true): Promise<BoundLoop> {
    const definition = this.#definition;
    const disposers = release ? [release] : [];
    const binding = Object.freeze({ sessionId, loopId, context });
    const runnables = await runnablesOf(entriesOf(definition), this.#listings, binding, disposers, runsFactories);
    const factsOf = (mode: string | null = definition.initialMode ?? null): ModeFacts => {
      const { loadable, limits } = this.resolve(mode);
      return { deferred: loadable.deferred, resultBytes: limits.resultBytes };
    };
    // A session calls few of a thousand deferred tools, so each is bound when it is first asked for.
    const bound = new Map<string, BoundTool>();
    const tool = (name: string): BoundTool | undefined => {
      const runnable = runnables.get(name);
      if (runnable && !bound.has(name))
        bound.set(name, bindTool(runnable, { binding, stateSchema: definition.state, factsOf }));
      return bound.get(name);
    };

    const bindMode = (mode: string | null): BoundMode => {
      const { client, model, system, limits, tools: offered } = this.resolve(mode);
      const tools = Object.freeze(offered.flatMap(({ name }) => tool(name) ?? []));
      return Object.freeze({
        client: lazyClient(client, binding),
        model,
        effort: model?.effort,
        system,
        limits,
        tools,
      });
    };
    const modes = Object.create(null) as Record<string, BoundMode>;
    for (const mode of definition.modes.keys()) modes[mode] = bindMode(mode);

    return Object.freeze<BoundLoop>({
      [KIND]: 'boundLoop',
      ...bindMode(definition.initialMode ?? null),
      name: definition.name,
      modes: Object.freeze(modes),
      compaction: this.compaction,
      output: this.output,
      delegates: this.delegates,
      runtimeIdentity: this.pin.runtime,
      tool,
      validateContextModel: (model) => {
        this.#requireDeclaredProvider(model);
      },
      async dispose() {
        const errors = await disposeAll(disposers);
        if (errors.length > 0) throw errors[0];
      },
    });
  }

  #resolveMode(name: string | null): ResolvedMode {
    const { entries, ...mode } = effectiveMode(this.#definition, name, this.#runtime);
    const all = toolsOf(entries, this.#listings);
    const described = ({ name, description, inputSchema }: DeclaredTool): ToolDescription =>
      withCatalog(Object.freeze({ name, description, inputSchema }), this.skills);
    const own = all.filter((tool) => !isDeferred(tool)).map(described);
    const tools = Object.freeze(sortedByName([...own, ...this.#definition.delegates.map(delegateTool)]));
    const loadable = {
      deferred: new Map(sortedByName(all.filter(isDeferred)).map((tool) => [tool.name, described(tool)])),
      skills: skillsByName(this.skills),
      checksResults: hasChecks(this.pin, 'result'),
    };
    return Object.freeze({ ...mode, tools, loadable });
  }

  #requireListedToolsFit(): void {
    const problems = [...conflictsIn(this.#definition, this.#listings), ...sizeProblems(this.pin)];
    if (problems.length === 0) return;
    const sources = quoted(Array.from(this.#listings.keys(), ({ name }) => name));
    throw new LongloopError(
      'tools_unavailable',
      `The loop ${quoted([this.#definition.name])} cannot take the tools of ${sources} (${problems.join('; ')}). ` +
        'Give the source a prefix or an allow-list.',
    );
  }

  #requireDeclaredProvider(candidate: Model): void {
    const { provider } = parseInput('model', modelDescriptor, candidate);
    const models = [...this.#modes.keys()].map((mode) => ownModel(this.#definition, mode));
    const fallbacks = [...this.#modes.values()].flatMap((mode) => mode.fallbacks.map(({ model }) => model));
    const providers = new Set(
      [...models, ...fallbacks, this.#runtime?.model].flatMap((model) => model?.provider ?? []),
    );
    if (providers.has(provider)) return;
    throw new LongloopError(
      'invalid_input',
      `Invalid model: the loop declares no provider ${quoted([provider])}, only ${quoted(providers)}`,
    );
  }
}
