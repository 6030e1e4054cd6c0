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
import { entriesOf, toolsOf, type Listings } from '../tools/tool-entry.js';
import { approvalClass, type DeclaredTool } from '../tools/tool.js';

/** A pin is part of the workflow's state, which every rollover writes to history, so its size is limited. */
const MOST_PIN_BYTES = 100_000;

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

/** A mode's `system` digests only what it adds to the base's, so that drift can tell which of the two was edited. */
function manifestOf(definition: Definition, runtime: Runtime | null): Manifest {
  const policy = (mode: string | null, ownText: string): ModePolicy => {
    const { model, fallbacks, entries } = effectiveMode(definition, mode, runtime);
    const tools = toolsOf(entries).map(({ name }) => name);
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
  return {
    version: 1,
    loop: definition.name,
    initialMode: definition.initialMode ?? null,
    base: policy(null, definition.system),
    modes: sortedByName(modes),
    tools: sortedByName(toolsOf(entriesOf(definition)).map(policyOf)),
    output: definition.output ? definition.output.digest : null,
    delegates: definition.delegates.map(({ name }) => name).sort(),
    revision: definition.revision ?? null,
    ...(checks.length > 0 && { checks }),
    ...(delegateChecks.length > 0 && { delegateChecks }),
    ...(definition.workspace && { workspace: workspacePolicy(definition) }),
    ...(definition.driver && { agent: definition.driver.policy() }),
  };
}

function foundToolsOf(definition: Definition, listings: Listings): FoundToolPolicy[] {
  const allModes = [null, ...[...definition.modes.keys()].sort()];
  const found = [...listings].flatMap(([source, tools]) => {
    const modes = allModes.filter((mode) => effectiveMode(definition, mode, null).entries.includes(source));
    return tools.map((tool) => ({ ...policyOf(tool), modes }));
  });
  return sortedByName(found);
}

export function pinOf(definition: Definition, selected: Runtime | null, listings: Listings): Pin {
  const manifest = manifestOf(definition, selected);
  const runtime = selected && identityOf(selected);
  const foundTools = foundToolsOf(definition, listings);
  const digests = { definition: digestJson(manifest), runtime: runtimeIdentityDigest(runtime ?? {}) };
  const fingerprints = { definition: digests.definition, restore: digestJson({ ...digests, foundTools }) };
  return frozenJson({ fingerprints, manifest, runtime, foundTools });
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
    ['output', JSON.stringify(definition.output?.jsonSchema ?? null)],
  ]);
  return Object.fromEntries(
    Array.from(textDigests(pin), ([field, digest]) => [digest, present(byField.get(field), field).toWellFormed()]),
  );
}

export function sizeProblems(pin: Pin): string[] {
  const bytes = jsonBytes(pin);
  if (bytes <= MOST_PIN_BYTES) return [];
  return [`its manifest takes ${bytes} bytes, over the limit of ${MOST_PIN_BYTES}: use fewer tools or modes`];
}
