import type { Model } from '../../messages/inference.js';
import { quoted } from '../fields.js';
import type { RuntimeEntry } from '../runtimes/runtime-catalog.js';
import type { Runtime } from '../runtimes/runtime-selection.js';
import { driverOf, type Driver } from './harness.js';
import type { Definition } from './loop.js';

const OWN_LIMITS = ['parallel', 'resultBytes'] as const;
const BUDGETS = ['tokens', 'sessionTokens', 'cost', 'sessionCost'] as const;

export function driverFor(definition: Definition, runtime: Runtime | null): Driver | undefined {
  return driverOf(runtime?.client ?? definition.client);
}

/** Gives a loop that a harness runs the tools that stand for the agent's requests. The agent compacts its own context. */
export function withHarness(definition: Definition, runtime: Runtime | null): Definition {
  const driver = driverFor(definition, runtime);
  if (!driver || !definition.workspace) return definition;
  return { ...definition, driver, tools: [driver.tools.inSandbox(definition.workspace.sandbox)], compaction: false };
}

function modelProblems(field: string, model: Model | undefined): string[] {
  return (['sampling', 'options', 'capacity'] as const)
    .filter((key) => Object.keys(model?.[key] ?? {}).length > 0)
    .map((key) => `${field}.${key}: an agent makes its own requests`);
}

/** Lists the options of a loop that this harness could not honour. */
function unhonoured(definition: Definition, { gateway }: Driver): string[] {
  const { workspace, sharesWorkspace, delegates, compaction, checks = [], allowUncheckedHostedTools } = definition;
  const parts = [
    ['', definition] as const,
    ...Array.from(definition.modes, ([name, mode]) => [`modes.${name}.`, mode] as const),
  ];
  const named = (on: string): string[] => checks.filter((check) => check.on === on).map(({ name }) => name);
  const isHosting = (gateway?.hostedTools.length ?? 0) > 0 && !allowUncheckedHostedTools;
  return [
    !workspace && !sharesWorkspace && 'workspace: an agent needs one, with bubblewrap() as its sandbox',
    workspace &&
      (!workspace.sandbox.confined || workspace.sandbox.kind === 'virtualShell') &&
      `workspace.sandbox: an agent cannot run in ${workspace.sandbox.kind}. Use bubblewrap()`,
    definition.memory && 'memory: only tools use it, and an agent has only its own',
    delegates.length > 0 && 'delegates: an agent cannot call them. Make it the delegate of an ordinary loop',
    (!compaction || compaction.instructions !== undefined) && 'compaction: an agent compacts its own context',
    named('result').length > 0 && `checks: an agent reads its results before ${quoted(named('result'))} could`,
    isHosting &&
      named('call').length > 0 &&
      `checks: the provider runs hostedTools before ${quoted(named('call'))} can see a call. Accept this with allowUncheckedHostedTools: true`,
    ...parts.flatMap(([at, { tools, fallbacks, limits = {} }]) => [
      tools && (at !== '' || tools.length > 0) && `${at}tools: an agent has only its own`,
      fallbacks && fallbacks.length > 0 && `${at}fallbacks: an agent stays on its model`,
      ...OWN_LIMITS.map((key) => key in limits && `${at}limits.${key}: an agent runs its own calls`),
      ...BUDGETS.map(
        (key) => !gateway && key in limits && `${at}limits.${key}: only a gateway measures an agent's usage`,
      ),
    ]),
  ].filter((problem) => typeof problem === 'string');
}

/** Lists what a loop asks of its own harness in vain, and the places where it names one that only `client` may. */
export function harnessProblems(definition: Definition): string[] {
  const driver = driverOf(definition.client);
  const modes = [...definition.modes];
  const hasAgentFallback = [definition, ...definition.modes.values()].some(({ fallbacks = [] }) =>
    fallbacks.some(({ client }) => driverOf(client)),
  );
  return [
    ...(driver ? [...unhonoured(definition, driver), ...modelProblems('model', definition.model)] : []),
    ...modes.flatMap(([name, { client, model }]) => [
      ...(client && (driver ?? driverOf(client))
        ? [`modes.${name}.client: a mode cannot switch to or from an agent`]
        : []),
      ...(driver ? modelProblems(`modes.${name}.model`, model) : []),
    ]),
    ...(hasAgentFallback ? ['fallbacks: an agent cannot be one'] : []),
    // A delegate that shares the workspace has only now been given its sandbox.
    ...definition.delegates.flatMap(({ name, definition: delegate }) =>
      delegate.sharesWorkspace
        ? harnessProblems(delegate).map((problem) => `delegate ${quoted([name])}: ${problem}`)
        : [],
    ),
  ];
}

/** Lists what keeps a loop from running on a runtime entry whose client is a harness. */
export function entryProblems(definition: Definition, entry: RuntimeEntry): string[] {
  const driver = driverOf(entry.client);
  if (!driver || entry.loops?.includes(definition.name) === false) return [];
  const aliases = entry.selectionKind === 'explicit' ? [...entry.aliases] : [];
  const problems = [
    ...unhonoured(definition, driver),
    ...aliases.flatMap(([alias, { target }]) => modelProblems(`aliases.${alias}.target`, target)),
    ...(entry.selectionKind === 'harness-managed' && entry.capacity
      ? ['capacity: an agent compacts its own context']
      : []),
    // The parent's pin says whether the delegate writes, and knows nothing of runtimes.
    ...(definition.sharesWorkspace && !driverOf(definition.client)
      ? ["workspace: 'parent' needs an agent as the loop's own client"]
      : []),
  ];
  if (problems.length === 0) return [];
  const subject = `runtimes: ${quoted([entry.profile])} cannot run the loop ${quoted([definition.name])}`;
  return [`${subject} (${problems.join('; ')}). Change the loop, or leave it out of the entry's loops`];
}
