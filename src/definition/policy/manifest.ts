import { digestJson, digestText } from '../../messages/digest.js';
import type { Model } from '../../messages/inference.js';
import { jsonBytes } from '../../messages/text.js';
import type {
  CheckPolicy,
  FoundToolPolicy,
  Manifest,
  ModelPolicy,
  ModePolicy,
  Pin,
  ToolPolicy,
} from '../../session/state/pin.js';
import { textDigests, type Texts } from '../../session/log/policy-texts.js';
import { present } from '../../session/present.js';
import { sortedByName } from '../fields.js';
import { frozenJson } from '../frozen-json.js';
import type { Definition } from '../loop/loop.js';
import { effectiveMode } from '../loop/mode.js';
import { workspacePolicy } from '../loop/with-workspace.js';
import { runtimeIdentityDigest } from '../runtimes/runtime-identity.js';
import { identityOf, type Runtime } from '../runtimes/runtime-selection.js';
import { schemaDigest } from '../schema.js';
import { skillsOf } from '../tools/skill-set.js';
import { entriesOf, isToolSource, toolsOf, type Listings, type ToolEntry } from '../tools/tool-entry.js';
import { approvalClass, isDeferred, type DeclaredTool } from '../tools/tool.js';
import { groupedPolicies } from './deferred.js';

/** A pin is part of the workflow's state, which every rollover writes to history, so its size is limited. */
const MOST_PIN_BYTES = 100_000;
/** Besides that. It is enough for 2,000 tools with the longest names. */
const MOST_DEFERRED_BYTES = 240_000;

export function policyOf(tool: DeclaredTool): ToolPolicy {
  return {
    name: tool.name,
    description: digestText(tool.description),
    input: tool.inputDigest ?? schemaDigest(tool.inputSchema),
    approval: approvalClass(tool),
    retry: tool.handling.idempotent ? 'idempotent' : 'at_most_once',
    ...(tool.workspace && { workspace: tool.workspace }),
    ...(tool.contained && { contained: true }),
  };
}

function modelPolicy({ provider, name, effort, sampling = {}, options = {} }: Model): ModelPolicy {
  return {
    provider,
    name,
    effort: effort ?? null,
    sampling: { ...sampling, stop: sampling.stop?.length ? sampling.stop : undefined },
    options: Object.keys(options).length > 0 ? digestJson(options) : null,
  };
}

function checksOf({ checks = [] }: Definition): CheckPolicy[] {
  return checks.map(({ name, on }) => ({ name, on }));
}

/** A delegate is pinned only when it starts, so a check that it lost before then can be drift only in its parent. */
function delegateChecksOf({ delegates }: Definition): CheckPolicy[] {
  return sortedByName(delegates).flatMap(({ name: delegate, definition }) =>
    [...checksOf(definition), ...delegateChecksOf(definition)].map(({ name, on }) => ({
      name: `${delegate}/${name}`,
      on,
    })),
  );
}

function listedTools(entries: readonly ToolEntry[]): DeclaredTool[] {
  return toolsOf(entries).filter((tool) => !isDeferred(tool));
}

/** A mode's `system` digests only what it adds to the base's, so that drift can tell which of the two was edited. */
function manifestOf(definition: Definition, runtime: Runtime | null, deferred: readonly FoundToolPolicy[]): Manifest {
  const policy = (mode: string | null, ownText: string): ModePolicy => {
    const { model, fallbacks, entries } = effectiveMode(definition, mode, runtime);
    const tools = listedTools(entries).map(({ name }) => name);
    return {
      model: model ? modelPolicy(model) : null,
      system: digestText(ownText),
      tools: tools.sort(),
      ...(fallbacks.length > 0 && { fallbacks: fallbacks.map((fallback) => modelPolicy(fallback.model)) }),
    };
  };
  const modes = Array.from(definition.modes, ([name, { instructions = '' }]) => ({
    name,
    ...policy(name, instructions),
  }));
  const [checks, delegateChecks] = [checksOf(definition), delegateChecksOf(definition)];
  const skills = skillsOf(entriesOf(definition))?.map(({ name, pinned }) => ({ name, digest: digestText(pinned) }));
  return {
    version: 1,
    loop: definition.name,
    initialMode: definition.initialMode ?? null,
    base: policy(null, definition.system),
    modes: sortedByName(modes),
    tools: sortedByName(listedTools(entriesOf(definition)).map(policyOf)),
    output: definition.output ? definition.output.digest : null,
    delegates: definition.delegates.map(({ name }) => name).sort(),
    revision: definition.revision ?? null,
    ...(checks.length > 0 && { checks }),
    ...(delegateChecks.length > 0 && { delegateChecks }),
    ...(definition.workspace && { workspace: workspacePolicy(definition) }),
    ...(definition.driver && { agent: definition.driver.policy() }),
    ...(skills && { skills }),
    ...(deferred.length > 0 && { deferred: digestJson(deferred) }),
  };
}

/** The policies of the tools that `pick` takes from each of a loop's entries, with the modes that offer them. */
function withModes(definition: Definition, pick: (entry: ToolEntry) => readonly DeclaredTool[]): FoundToolPolicy[] {
  const lists = [null, ...[...definition.modes.keys()].sort()].map(
    (mode) => [mode, new Set(effectiveMode(definition, mode, null).entries)] as const,
  );
  const policies = entriesOf(definition).flatMap((entry) => {
    const modes = lists.filter(([, entries]) => entries.has(entry)).map(([mode]) => mode);
    return pick(entry).map((tool) => ({ ...policyOf(tool), modes }));
  });
  return sortedByName(policies);
}

export function pinOf(definition: Definition, selected: Runtime | null, listings: Listings): Pin {
  const foundIn = (entry: ToolEntry): DeclaredTool[] => (isToolSource(entry) ? toolsOf([entry], listings) : []);
  const foundTools = withModes(definition, (entry) => foundIn(entry).filter((tool) => !isDeferred(tool)));
  const foundDeferred = withModes(definition, (entry) => foundIn(entry).filter(isDeferred));
  const ownDeferred = withModes(definition, (entry) => toolsOf([entry]).filter(isDeferred));
  const deferred = groupedPolicies(sortedByName([...ownDeferred, ...foundDeferred]));
  const manifest = manifestOf(definition, selected, ownDeferred);
  const runtime = selected && identityOf(selected);
  const digests = { definition: digestJson(manifest), runtime: runtimeIdentityDigest(runtime ?? {}) };
  const restore = digestJson({ ...digests, foundTools, ...(foundDeferred.length > 0 && { foundDeferred }) });
  const fingerprints = { definition: digests.definition, restore };
  return frozenJson({ fingerprints, manifest, runtime, foundTools, ...(deferred.length > 0 && { deferred }) });
}

/** The texts behind the digests of a definition's pin, in the order of `textDigests`. Model options are not among them. */
export function textsBehind(pin: Pin, definition: Definition, listings: Listings): Texts {
  const byField = new Map([
    ['system', definition.system],
    ...Array.from(definition.modes, ([name, { instructions = '' }]) => [`modes.${name}.system`, instructions] as const),
    ...toolsOf(entriesOf(definition), listings).flatMap(({ name, description, inputSchema }) => [
      [`tools.${name}.description`, description] as const,
      [`tools.${name}.input`, JSON.stringify(inputSchema)] as const,
    ]),
    ...(skillsOf(entriesOf(definition)) ?? []).map(({ name, pinned }) => [`skills.${name}`, pinned] as const),
    ['output', JSON.stringify(definition.output?.jsonSchema ?? null)],
  ]);
  return Object.fromEntries(
    Array.from(textDigests(pin), ([field, digest]) => [digest, present(byField.get(field), field).toWellFormed()]),
  );
}

export function sizeProblems({ deferred = [], ...pin }: Pin): string[] {
  const over = (what: string, bytes: number, limit: number): string[] =>
    bytes > limit ? [`its ${what} takes ${bytes} bytes, over the limit of ${limit}: use fewer tools or modes`] : [];
  return [
    ...over('manifest', jsonBytes(pin), MOST_PIN_BYTES),
    ...over('list of deferred tools', jsonBytes(deferred), MOST_DEFERRED_BYTES),
  ];
}
