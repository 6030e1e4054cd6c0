import { z } from 'zod';
import { hasKind, KIND, type Marked } from '../mark.js';
import type { ToolFactory } from './tool-factory.js';
import type { ToolSet } from './tool-set.js';
import type { DeclaredTool, Needs, RunnableTool, Tool } from './tool.js';

/**
 * What to do when the options name a tool that the source lacks. A new session refuses to start. A pinned session skips
 * the tool, and so sees its absence as drift.
 */
export type AbsentTools = 'refuse' | 'skip';

/** A session's context, for a source that needs it to connect. */
export interface SessionContext {
  /** Sessions of one loop have the same key if they were started with the same context. */
  readonly key: string;
  /** The parsed context. */
  readonly value: unknown;
}

/** The right of one worker or bound loop to use a source. The source disconnects when its last lease is released. */
export interface Lease {
  /** Gives the same array for as long as the tools are the same. Rejects with `tools_unavailable`. */
  list(absent: AbsentTools, context?: SessionContext): Promise<readonly RunnableTool[]>;
  release(): Promise<void>;
}

/** Tools that are found at run time, such as an MCP server's. */
export interface ToolSource<Context = unknown, State = unknown> extends Marked<'toolSource'>, Needs<Context, State> {
  readonly name: string;
  /** True if `list` must be given the session's context. @internal */
  readonly needsContext?: boolean;
  /** True if some of its tools may be deferred. @internal */
  readonly defers?: boolean;
  /** @internal */
  readonly lease: () => Lease;
}

/** What a loop's `tools` lists. */
export type ToolEntry<Context = never, State = never> =
  Tool<Context, State> | ToolFactory<Context, State> | ToolSource<Context, State> | ToolSet<Context, State>;

/** What each source of a loop lists. */
export type Listings = ReadonlyMap<ToolSource<never, never>, readonly RunnableTool[]>;

export const toolEntry = z.custom<ToolEntry>(
  (value) => ['tool', 'toolFactory', 'toolSource', 'toolSet'].some((kind) => hasKind(value, kind)),
  "expected the result of defineTool, defineToolFactory or an MCP server's tools()",
);

export function isToolSource(entry: ToolEntry): entry is ToolSource<never, never> {
  return entry[KIND] === 'toolSource';
}

export function isToolFactory(entry: ToolEntry): entry is ToolFactory<never, never> {
  return entry[KIND] === 'toolFactory';
}

export function isToolSet(entry: ToolEntry): entry is ToolSet<never, never> {
  return entry[KIND] === 'toolSet';
}

interface ToolLists {
  readonly tools: readonly ToolEntry[];
  readonly modes: ReadonlyMap<string, { readonly tools?: readonly ToolEntry[] }>;
}

/** Each activity asks for a loop's entries, of which there may be thousands. */
const knownEntries = new WeakMap<ToolLists, readonly ToolEntry[]>();

/** Gives each tool, factory and source that a loop or one of its modes lists, once. */
export function entriesOf(loop: ToolLists): readonly ToolEntry[] {
  const entries = knownEntries.get(loop) ?? [
    ...new Set([loop, ...loop.modes.values()].flatMap(({ tools = [] }) => tools)),
  ];
  knownEntries.set(loop, entries);
  return entries;
}

/** Gives the tools that the entries stand for. Without `listings`, a source stands for none. */
export function toolsOf(entries: readonly ToolEntry[], listings?: Listings): DeclaredTool[] {
  return entries.flatMap((entry): readonly DeclaredTool[] => {
    if (isToolSource(entry)) return listings?.get(entry) ?? [];
    if (isToolSet(entry)) return entry.runnables;
    return isToolFactory(entry) ? entry.declared : [entry.runnable];
  });
}

/** The leases of one worker or bound loop. Each is taken when its source is first listed. */
export class Leases {
  readonly #leases = new Map<ToolSource<never, never>, Lease>();

  async list(entries: readonly ToolEntry[], absent: AbsentTools, context?: SessionContext): Promise<Listings> {
    const listed = entries.filter(isToolSource).map(async (source) => {
      const lease = this.#leases.get(source) ?? source.lease();
      this.#leases.set(source, lease);
      return [source, await lease.list(absent, source.needsContext ? context : undefined)] as const;
    });
    return new Map(await Promise.all(listed));
  }

  async release(): Promise<void> {
    const leases = [...this.#leases.values()];
    this.#leases.clear();
    await Promise.all(leases.map((lease) => lease.release()));
  }
}
