import type { JsonObject } from '../../messages/values.js';
import { DEFAULT_HOUSEKEEPING } from '../frozen/thresholds.js';

interface ToolSettings {
  readonly attempts: number;
  readonly timeoutMs: number;
  readonly heartbeatTimeoutMs: number;
  readonly approvalTimeoutMs?: number;
  readonly hold: boolean;
  readonly writesState?: true;
  /** A factory makes it, so its calls go to the worker that has the session's instance. */
  readonly fromFactory?: true;
}

export type NamedToolSettings = ToolSettings & { readonly name: string };

/** What some deferred tools share. */
type DeferredSettings = ToolSettings & { readonly names: readonly string[] };

/** Those of a tool that runs at most once and sets no option. Its heartbeat timeout outlasts a server stall of 20 s. */
export const DEFAULT_TOOL_SETTINGS: ToolSettings = {
  attempts: 1,
  timeoutMs: 600_000,
  heartbeatTimeoutMs: 30_000,
  hold: false,
};

/** When a session does its housekeeping. */
export interface Housekeeping {
  /** A run rolls over at about this many history events, or sooner if the server suggests it. Default: 1,250. */
  readonly rolloverEvents: number;
  /** How long a session with a large unsealed tail stays idle before it rolls over. Default: 30 s. */
  readonly idleRolloverMs: number;
  /** The longest pause between a blocked session's probes, or a parent's checks on its delegates. Default: 5 min. */
  readonly maxProbeMs: number;
  /** How long a `once` session may be blocked before it fails. Default: 1 h. */
  readonly onceBlockedMs: number;
  /** How often a segment checks that its session is still open. Default: 7 days. */
  readonly segmentCheckMs: number;
  /** How long a failing `onReply` or `onRequest` is tried again. Default: 1 day. */
  readonly deliveryMs: number;
}

/** What is not fingerprinted: a session takes it from the worker at each exchange, mode change and adoption. */
export interface Settings {
  readonly limits: {
    readonly steps: number;
    readonly calls: number;
    readonly parallel: number;
    readonly attempts: number;
    readonly delegates: number;
    readonly depth: number;
    readonly tokens?: number;
    readonly sessionTokens?: number;
    readonly cost?: number;
    readonly sessionCost?: number;
    readonly idleMs?: number;
    readonly patienceMs?: number;
  };
  /** Reported tokens at which to compact. Absent when compaction is off. */
  readonly compactAt?: number;
  /** Only the tools that differ from the defaults, since settings are written to history. */
  readonly tools: readonly NamedToolSettings[];
  readonly deferred?: readonly DeferredSettings[];
  /** The loop or one of its delegates has `memory`. */
  readonly usesMemory?: true;
  readonly housekeeping?: Partial<Housekeeping>;
  /** The loop has a briefing, which must be fetched before each exchange. */
  readonly briefs?: true;
  readonly searchAttributes?: true;
  /** How long the workspace's `setup` may take. */
  readonly setupMs?: number;
  /** The hooks that the loop has. */
  readonly onReply?: true;
  readonly onRequest?: true;
  /** What the loop's state schema makes of an empty state. */
  readonly stateDefaults?: JsonObject;
  /** The worker is a test's, so the session's clock may be moved. */
  readonly testClock?: true;
  /** Covers the other fields, so that a model call can check that they are still the worker's. */
  readonly digest?: string;
}

export function settingsOfTool(settings: Settings | undefined, tool: string): ToolSettings {
  return (
    settings?.tools.find(({ name }) => name === tool) ??
    settings?.deferred?.find(({ names }) => names.includes(tool)) ??
    DEFAULT_TOOL_SETTINGS
  );
}

/** The names of the tools that a factory makes. The deferred ones come last. */
export function factoryTools(settings: Settings | undefined): string[] {
  const listed = settings?.tools.flatMap(({ name, fromFactory }) => (fromFactory ? name : [])) ?? [];
  const deferred = settings?.deferred?.flatMap(({ names, fromFactory }) => (fromFactory ? names : [])) ?? [];
  return [...new Set([...listed, ...deferred])];
}

export function hasFactoryTools(settings: Settings | undefined): boolean {
  return factoryTools(settings).length > 0;
}

/** Replaces the settings of some tools. The result has no digest, since it may mix the settings of two workers. */
export function withToolSettings(settings: Settings, newer: readonly NamedToolSettings[]): Settings {
  const others = settings.tools.filter((tool) => !newer.some(({ name }) => name === tool.name));
  return { ...settings, tools: [...others, ...newer], digest: undefined };
}

export function housekeeping(settings: Settings | undefined): Housekeeping {
  return { ...DEFAULT_HOUSEKEEPING, ...settings?.housekeeping };
}
