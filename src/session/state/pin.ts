import type { Effort, ModelKey, Sampling } from '../../messages/inference.js';
import type { Json } from '../../messages/values.js';

export interface ModelPolicy extends ModelKey {
  readonly effort: Effort | null;
  readonly sampling: Sampling;
  /** A digest, or null for none. */
  readonly options: string | null;
}

/** The base of a loop, or one of its modes. */
export interface ModePolicy {
  /** Null under a harness-managed runtime. */
  readonly model: ModelPolicy | null;
  /** A digest of the base's system text, or of a mode's own instructions, so that one edit is one change. */
  readonly system: string;
  /** Sorted names. */
  readonly tools: readonly string[];
  /** In the order in which they are tried. Absent if there are none. */
  readonly fallbacks?: readonly ModelPolicy[];
}

export const CHECK_KINDS = ['message', 'call', 'result', 'answer'] as const;
export type CheckKind = (typeof CHECK_KINDS)[number];
export type CheckVerdict = 'refuse' | 'replace' | 'ask' | 'retry';

export interface CheckPolicy {
  readonly name: string;
  readonly on: CheckKind;
}

/** A check's verdict, if it is not a pass. Each has a reason, except `replace`. */
export interface Finding {
  readonly check: string;
  readonly on: CheckKind;
  readonly verdict: CheckVerdict;
  readonly reason?: string;
  /** Set if the verdict is on a text that came beside the main one, such as `attachment`. */
  readonly source?: string;
}

export interface ToolPolicy {
  readonly name: string;
  /** A digest. */
  readonly description: string;
  /** A digest. */
  readonly input: string;
  readonly approval: 'never' | 'always' | 'conditional';
  readonly retry: 'at_most_once' | 'idempotent';
  readonly workspace?: 'read' | 'write';
  /** It has no effect outside the workspace. */
  readonly contained?: true;
}

export interface WorkspacePolicy {
  /** The sandbox's kind. */
  readonly sandbox: string;
  readonly network: boolean;
  /** For a delegate that works on another loop's files: that loop's name. */
  readonly of?: string;
  /** The delegates that work on these files. Absent if there are none. */
  readonly delegates?: readonly { readonly name: string; readonly access: 'read' | 'write' }[];
}

/** The foreign agent that runs a loop, and what its gateway lets through besides the loop's model. */
export interface AgentPolicy {
  readonly name: string;
  readonly version: string;
  readonly gateway?: {
    readonly provider: string;
    readonly helperModels: readonly string[];
    readonly hostedTools: readonly string[];
    readonly remoteUrls: boolean;
  };
}

/** A loop's policy as secret-free data. Its lists are sorted by name. */
export interface Manifest {
  readonly version: 1;
  readonly loop: string;
  readonly initialMode: string | null;
  readonly base: ModePolicy;
  readonly modes: readonly (ModePolicy & { readonly name: string })[];
  readonly tools: readonly ToolPolicy[];
  /** A digest of the output schema, or null for none. */
  readonly output: string | null;
  readonly delegates: readonly string[];
  readonly revision: string | null;
  /** In the order in which they run, and not by name. Absent if there are none. */
  readonly checks?: readonly CheckPolicy[];
  /** The checks of its delegates and of theirs, each named by its path, as in `helper/no_cards`. Absent if there are none. */
  readonly delegateChecks?: readonly CheckPolicy[];
  readonly workspace?: WorkspacePolicy;
  readonly agent?: AgentPolicy;
  /** Each with a digest of its description, instructions and files. Absent if there are none. */
  readonly skills?: readonly { readonly name: string; readonly digest: string }[];
  /** One digest of the deferred tools that the loop declares. `tools` and the modes leave those out, and the pin lists them. */
  readonly deferred?: string;
}

/** What a session asks of the worker's runtime catalog. */
export interface RuntimeChoice {
  readonly profile?: string;
  readonly alias?: string;
  readonly effort?: Effort;
}

/** Names the runtime that a session runs on, without secrets. A field that does not apply is empty. */
export interface RuntimeIdentity {
  readonly profile: string;
  readonly catalogDigest: string;
  readonly source: string;
  readonly selectionKind: string;
  readonly modelAlias: string;
  readonly targetProvider: string;
  readonly targetModel: string;
  readonly effort: string;
}

/** A tool that is found at run time. */
export interface FoundToolPolicy extends ToolPolicy {
  /** Where it is offered, sorted; null is the base. */
  readonly modes: readonly (string | null)[];
}

/** Deferred tools that are handled alike. Their digests are cut to a `textKey`, though the fingerprint covers them whole. */
export interface DeferredTools extends Omit<FoundToolPolicy, 'name' | 'description' | 'input'> {
  readonly tools: readonly (readonly [name: string, description: string, input: string])[];
}

export interface Fingerprints {
  /** Covers the manifest. */
  readonly definition: string;
  /** Covers the manifest, the runtime identity, and the found and deferred tools. A session is pinned to it. */
  readonly restore: string;
}

/** Everything that a session is pinned to. */
export interface Pin {
  readonly fingerprints: Fingerprints;
  readonly manifest: Manifest;
  readonly runtime: RuntimeIdentity | null;
  readonly foundTools: readonly FoundToolPolicy[];
  /** Both declared and found ones. Absent if there are none. */
  readonly deferred?: readonly DeferredTools[];
  /** When the worker that gave the session this pin was started. No fingerprint covers it. */
  readonly workerSince?: number;
}

/** One field of drift. Null stands for absent. */
export interface Change {
  readonly field: string;
  readonly was: Json;
  readonly now: Json;
}

export interface Drift {
  /** The restore fingerprint that the worker offers, which `adopt` takes. Empty if the worker lacks the loop or refuses the context. */
  readonly fingerprint: string;
  readonly changes: readonly Change[];
  /** Set when the drift is a delegate's: that delegate's session id. */
  readonly delegate?: string;
}

export function deferredTools({ deferred = [] }: Pin): FoundToolPolicy[] {
  return deferred.flatMap(({ tools, ...shared }) =>
    tools.map(([name, description, input]) => ({ name, description, input, ...shared })),
  );
}

/** The policy of a tool that the manifest does not list. */
function unlistedTool({ foundTools, deferred = [] }: Pin, name: string): FoundToolPolicy | undefined {
  for (const { tools, ...shared } of deferred) {
    const tool = tools.find((one) => one[0] === name);
    if (tool) return { name, description: tool[1], input: tool[2], ...shared };
  }
  return foundTools.find((tool) => tool.name === name);
}

export function toolPolicy(pin: Pin, name: string): ToolPolicy | undefined {
  return pin.manifest.tools.find((tool) => tool.name === name) ?? unlistedTool(pin, name);
}

/** True if a model in this mode may call the tool. It need not have found a deferred one. */
export function offersTool(pin: Pin, mode: string | null, name: string): boolean {
  return modePolicy(pin, mode)?.tools.includes(name) === true || unlistedTool(pin, name)?.modes.includes(mode) === true;
}

export function hasChecks(pin: Pin | undefined, ...kinds: CheckKind[]): boolean {
  return pin?.manifest.checks?.some(({ on }) => kinds.includes(on)) ?? false;
}

/** Null names the base. */
export function modePolicy(pin: Pin, mode: string | null): ModePolicy | undefined {
  return mode === null ? pin.manifest.base : pin.manifest.modes.find(({ name }) => name === mode);
}

/** What an approval is bound to besides its arguments: it is asked again if this changes before the call runs. */
export function approvalBasis(pin: Pin, name: string): string {
  const tool = toolPolicy(pin, name);
  // An approval answers each check that asks, so it must not cover a check that came later.
  const checks = pin.manifest.checks?.flatMap((check) => (check.on === 'call' ? [check.name] : [])) ?? [];
  return JSON.stringify([
    tool?.description,
    tool?.input,
    tool?.retry,
    pin.manifest.revision,
    ...checks,
    ...(tool?.workspace ? [tool.workspace, pin.manifest.workspace?.network] : []),
  ]);
}

/** The choice that selects the same runtime again. */
export function choiceOf(runtime: RuntimeIdentity | null): RuntimeChoice | null {
  if (!runtime) return null;
  const effort = ['', 'none'].includes(runtime.effort) ? undefined : (runtime.effort as Effort);
  return { profile: runtime.profile, alias: runtime.modelAlias || undefined, effort };
}
