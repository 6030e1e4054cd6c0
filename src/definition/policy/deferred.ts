import { digestJson } from '../../messages/digest.js';
import { textKey } from '../../session/log/policy-texts.js';
import type { DeferredTools, FoundToolPolicy } from '../../session/state/pin.js';
import { DEFAULT_TOOL_SETTINGS, type NamedToolSettings, type Settings } from '../../session/state/settings.js';

// A loop may defer thousands of tools, and most are handled alike. So a session holds what they share only once.

function grouped<Item, Shared, Own>(items: readonly Item[], split: (item: Item) => [Shared, Own]): [Shared, Own[]][] {
  const groups = new Map<string, [Shared, Own[]]>();
  for (const [shared, own] of items.map(split)) {
    const group = groups.get(JSON.stringify(shared)) ?? [shared, []];
    groups.set(JSON.stringify(shared), group);
    group[1].push(own);
  }
  return [...groups.values()];
}

export function groupedPolicies(policies: readonly FoundToolPolicy[]): DeferredTools[] {
  return grouped(policies, ({ name, description, input, ...shared }) => [
    shared,
    [name, textKey(description), textKey(input)] as const,
  ]).map(([shared, tools]) => ({ ...shared, tools }));
}

export interface WorkflowSettings extends Pick<Settings, 'tools' | 'deferred'> {
  /** Stands for `deferred`, which is too long to digest at each step. */
  readonly deferredDigest?: string;
}

/** Leaves out the tools that have the default settings, since settings are written to history. */
export function workflowSettings(
  all: readonly NamedToolSettings[],
  deferredNames: ReadonlySet<string>,
): WorkflowSettings {
  const defaults = JSON.stringify(DEFAULT_TOOL_SETTINGS);
  const own = all.filter((tool) => JSON.stringify({ ...tool, name: undefined }) !== defaults);
  const tools = own.filter(({ name }) => !deferredNames.has(name));
  const deferred = grouped(
    own.filter(({ name }) => deferredNames.has(name)),
    ({ name, ...shared }) => [shared, name],
  ).map(([shared, names]) => ({ ...shared, names }));
  return deferred.length > 0 ? { tools, deferred, deferredDigest: digestJson(deferred) } : { tools };
}
