import { canonicalJson } from '../../messages/digest.js';
import type { Json } from '../../messages/values.js';
import { isSameDigest } from '../../session/log/policy-texts.js';
import {
  deferredTools,
  modePolicy,
  type Change,
  type CheckPolicy,
  type FoundToolPolicy,
  type ModelPolicy,
  type ModePolicy,
  type Pin,
} from '../../session/state/pin.js';

export const MODEL_FIELDS = ['provider', 'name', 'effort', 'options'] as const;
export const SAMPLING_FIELDS = ['temperature', 'topP', 'maxOutputTokens', 'stop'] as const;
export const TOOL_FIELDS = ['description', 'input', 'approval', 'retry', 'workspace'] as const;
export const WORKSPACE_FIELDS = ['sandbox', 'network', 'of'] as const;
export const AGENT_FIELDS = ['name', 'version', 'gateway'] as const;
export const LOOP_FIELDS = ['initialMode', 'output', 'revision'] as const;
export const RUNTIME_FIELDS = [
  'profile',
  'source',
  'selectionKind',
  'modelAlias',
  'targetProvider',
  'targetModel',
  'effort',
] as const;

/** Changes are logged, so past this many, those of deferred tools are only counted. */
const NAMED_DEFERRED_CHANGES = 256;

type Route = Pick<ModePolicy, 'model' | 'fallbacks'>;

function same(a: unknown, b: unknown): boolean {
  return canonicalJson(a) === canonicalJson(b);
}

function change(field: string, was: Json | undefined = null, now: Json | undefined = null): Change[] {
  return same(was, now) ? [] : [{ field, was, now }];
}

function fieldChanges<Key extends string>(
  prefix: string,
  keys: readonly Key[],
  was: Partial<Record<Key, Json>>,
  now: Partial<Record<Key, Json>>,
): Change[] {
  return keys.flatMap((key) => change(prefix + key, was[key], now[key]));
}

function union(was: readonly string[], now: readonly string[]): string[] {
  return [...new Set([...was, ...now])].sort();
}

function modelChanges(was: ModelPolicy | null, now: ModelPolicy | null): Change[] {
  if (!was || !now) return change('model', was && modelText(was), now && modelText(now));
  return [
    ...fieldChanges('model.', MODEL_FIELDS, was, now),
    ...fieldChanges('model.sampling.', SAMPLING_FIELDS, was.sampling, now.sampling),
  ];
}

function modelText({ provider, name }: ModelPolicy): string {
  return `${provider}/${name}`;
}

function fallbackChanges(was: readonly ModelPolicy[] = [], now: readonly ModelPolicy[] = []): Change[] {
  return Array.from({ length: Math.max(was.length, now.length) }, (_, index) =>
    below(`fallbacks.${index}`, modelChanges(was[index] ?? null, now[index] ?? null)),
  ).flat();
}

/** The changes to the model and the fallbacks of a mode, or of the base. */
function routeChanges(was: Route, now: Route): Change[] {
  return [...modelChanges(was.model, now.model), ...fallbackChanges(was.fallbacks, now.fallbacks)];
}

function below(prefix: string, changes: readonly Change[]): Change[] {
  return changes.map((one) => ({ ...one, field: `${prefix}.${one.field}` }));
}

function modeNames(pin: Pin): string[] {
  return pin.manifest.modes.map(({ name }) => name);
}

/** Gives a mode's models where they differ from the base's. Adding or removing such a mode is a change of model too. */
function ownRoute({ manifest: { base } }: Pin, mode: ModePolicy = base): Route {
  return {
    model: same(mode.model, base.model) ? null : mode.model,
    fallbacks: same(mode.fallbacks ?? [], base.fallbacks ?? []) ? [] : mode.fallbacks,
  };
}

function modeChanges(name: string, was: Pin, now: Pin, inherited: readonly Change[]): Change[] {
  const [before, after] = [modePolicy(was, name), modePolicy(now, name)];
  const own =
    before && after
      ? [
          ...routeChanges(before, after).filter((one) => !inherited.some((base) => same(base, one))),
          ...change('system', before.system, after.system),
        ]
      : routeChanges(ownRoute(was, before), ownRoute(now, after));
  return [...change(`modes.${name}`, before && 'declared', after && 'declared'), ...below(`modes.${name}`, own)];
}

type PinnedTool = FoundToolPolicy & { readonly origin: 'declared' | 'found' | 'deferred' };

function toolsIn(pin: Pin): Map<string, PinnedTool> {
  const modesOf = (name: string): (string | null)[] =>
    [null, ...modeNames(pin)].filter((mode) => modePolicy(pin, mode)?.tools.includes(name));
  const tools = [
    ...pin.manifest.tools.map((tool): PinnedTool => ({ ...tool, modes: modesOf(tool.name), origin: 'declared' })),
    ...pin.foundTools.map((tool): PinnedTool => ({ ...tool, origin: 'found' })),
    ...deferredTools(pin).map((tool): PinnedTool => ({ ...tool, origin: 'deferred' })),
  ];
  return new Map(tools.map((tool) => [tool.name, tool]));
}

function toolChanges(
  name: string,
  before: PinnedTool | undefined,
  after: PinnedTool | undefined,
  commonModes: readonly (string | null)[],
): Change[] {
  const presence = change(`tools.${name}`, before?.origin, after?.origin);
  if (!before || !after) return presence;
  const offeredIn = ({ modes }: PinnedTool): Json => commonModes.filter((mode) => modes.includes(mode));
  const differing = TOOL_FIELDS.filter((key) => !isSameDigest(before[key], after[key]));
  return [
    ...presence,
    ...fieldChanges(`tools.${name}.`, differing, before, after),
    ...change(`tools.${name}.modes`, offeredIn(before), offeredIn(after)),
  ];
}

/** A count has `*` for the name, so only a pattern that covers that field of every tool allows it. */
function allToolChanges(was: Pin, now: Pin, commonModes: readonly (string | null)[]): Change[] {
  const [before, after] = [toolsIn(was), toolsIn(now)];
  const counts = new Map<string, number>();
  let room = NAMED_DEFERRED_CHANGES;
  const named = union([...before.keys()], [...after.keys()]).flatMap((name) => {
    const changes = toolChanges(name, before.get(name), after.get(name), commonModes);
    const isDeferred = [before, after].every((tools) => (tools.get(name)?.origin ?? 'deferred') === 'deferred');
    if (!isDeferred || (room -= changes.length) >= 0) return changes;
    for (const field of changes.map((one) => one.field.replace(`tools.${name}`, 'tools.*')))
      counts.set(field, (counts.get(field) ?? 0) + 1);
    return [];
  });
  return [...named, ...Array.from(counts, ([field, count]) => ({ field, was: null, now: `${count} more changed` }))];
}

function skillChanges({ manifest: { skills: was = [] } }: Pin, { manifest: { skills: now = [] } }: Pin): Change[] {
  const names = [...was, ...now].map(({ name }) => name);
  const digestIn = (skills: typeof was, name: string): Json | undefined =>
    skills.find((one) => one.name === name)?.digest;
  return union(names, []).flatMap((name) => change(`skills.${name}`, digestIn(was, name), digestIn(now, name)));
}

function delegateChanges(was: readonly string[], now: readonly string[]): Change[] {
  const presence = (names: readonly string[], name: string): Json => (names.includes(name) ? 'declared' : null);
  return union(was, now).flatMap((name) => change(`delegates.${name}`, presence(was, name), presence(now, name)));
}

/** A check changes when it comes or goes, changes its kind, or changes its place among the checks that stay. */
function checkChanges(was: readonly CheckPolicy[] = [], now: readonly CheckPolicy[] = []): Change[] {
  const namesIn = (checks: readonly CheckPolicy[]): string[] => checks.map(({ name }) => name);
  const place = (name: string, own: readonly CheckPolicy[], other: readonly CheckPolicy[]): number =>
    namesIn(own)
      .filter((kept) => namesIn(other).includes(kept))
      .indexOf(name);
  return union(namesIn(was), namesIn(now)).flatMap((name) => {
    const [before, after] = [was, now].map((checks) => checks.find((check) => check.name === name)?.on);
    const [from, to] = [place(name, was, now), place(name, now, was)];
    return before && after && from !== to
      ? change(`checks.${name}`, `${before}, in place ${from + 1}`, `${after}, in place ${to + 1}`)
      : change(`checks.${name}`, before, after);
  });
}

function workspaceChanges({ manifest: { workspace: was } }: Pin, { manifest: { workspace: now } }: Pin): Change[] {
  if (!was || !now) return change('workspace', was?.sandbox, now?.sandbox);
  const [before = [], after = []] = [was.delegates, now.delegates];
  const names = [before, after].flat().map(({ name }) => name);
  const access = (list: typeof before, name: string): Json | undefined => list.find((one) => one.name === name)?.access;
  return [
    ...fieldChanges('workspace.', WORKSPACE_FIELDS, was, now),
    ...union(names, []).flatMap((name) =>
      change(`workspace.delegates.${name}`, access(before, name), access(after, name)),
    ),
  ];
}

function agentChanges({ manifest: { agent: was } }: Pin, { manifest: { agent: now } }: Pin): Change[] {
  return was && now ? fieldChanges('agent.', AGENT_FIELDS, was, now) : change('agent', was?.name, now?.name);
}

/** The catalog digest is left out: it covers nothing that the other fields do not. */
function runtimeChanges({ runtime: was }: Pin, { runtime: now }: Pin): Change[] {
  if (!was || !now) return change('runtime', was?.profile, now?.profile);
  return fieldChanges('runtime.', RUNTIME_FIELDS, was, now);
}

/**
 * The fields that differ. A change that modes inherit is given once, for the base. If the restore fingerprints differ
 * for a reason that this release cannot name, the one change is `fingerprint`.
 */
export function changesBetween(was: Pin, now: Pin): Change[] {
  const ofModel = routeChanges(was.manifest.base, now.manifest.base);
  const commonModes = [null, ...modeNames(was).filter((name) => modePolicy(now, name))];
  const changes = [
    ...ofModel,
    ...change('system', was.manifest.base.system, now.manifest.base.system),
    ...allToolChanges(was, now, commonModes),
    ...skillChanges(was, now),
    ...union(modeNames(was), modeNames(now)).flatMap((name) => modeChanges(name, was, now, ofModel)),
    ...fieldChanges('', LOOP_FIELDS, was.manifest, now.manifest),
    ...delegateChanges(was.manifest.delegates, now.manifest.delegates),
    ...checkChanges(was.manifest.checks, now.manifest.checks),
    ...checkChanges(was.manifest.delegateChecks, now.manifest.delegateChecks),
    ...runtimeChanges(was, now),
    ...workspaceChanges(was, now),
    ...agentChanges(was, now),
  ];
  return changes.length > 0 ? changes : change('fingerprint', was.fingerprints.restore, now.fingerprints.restore);
}
