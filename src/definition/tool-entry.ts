import { z } from 'zod';
import { hasKind, KIND, type Marked } from './mark.js';
import type { ToolFactory } from './tool-factory.js';
import type { DeclaredTool, NeedsContext, RunnableTool, Tool } from './tool.js';

/** A tool that the options name and the source lacks stops a new session. To a pinned one it is only drift. */
export type AbsentTools = 'refuse' | 'skip';

/** One user's hold on a source. The source lets go of its connection with the last lease. */
export interface Lease {
  /** Gives the same array for as long as the tools are the same. Rejects with `tools_unavailable`. */
  list(absent: AbsentTools): Promise<readonly RunnableTool[]>;
  release(): Promise<void>;
}

/** Tools that are found at run time, such as an MCP server's. */
export interface ToolSource<Context = unknown> extends Marked<'toolSource'>, NeedsContext<Context> {
  readonly name: string;
  /** @internal */
  readonly lease: () => Lease;
}

/** What a loop's `tools` lists. */
export type ToolEntry<Context = never> = Tool<Context> | ToolFactory<Context> | ToolSource<Context>;

/** What each source of a loop lists. */
export type Listings = ReadonlyMap<ToolSource<never>, readonly RunnableTool[]>;

export const toolEntry = z.custom<ToolEntry>(
  (value) => ['tool', 'toolFactory', 'toolSource'].some((kind) => hasKind(value, kind)),
  "expected the result of defineTool, defineToolFactory or an MCP server's tools()",
);

export function isToolSource(entry: ToolEntry): entry is ToolSource<never> {
  return entry[KIND] === 'toolSource';
}

export function isToolFactory(entry: ToolEntry): entry is ToolFactory<never> {
  return entry[KIND] === 'toolFactory';
}

/** Without `listings`, only the tools that the definition itself declares. */
export function toolsOf(entries: readonly ToolEntry[], listings?: Listings): DeclaredTool[] {
  return entries.flatMap((entry): readonly DeclaredTool[] => {
    if (isToolSource(entry)) return listings?.get(entry) ?? [];
    return isToolFactory(entry) ? entry.declared : [entry.runnable];
  });
}

/** The leases of one user, each taken at its first use. */
export class Leases {
  readonly #leases = new Map<ToolSource<never>, Lease>();

  async list(entries: readonly ToolEntry[], absent: AbsentTools): Promise<Listings> {
    const listed = entries.filter(isToolSource).map(async (source) => {
      const lease = this.#leases.get(source) ?? source.lease();
      this.#leases.set(source, lease);
      return [source, await lease.list(absent)] as const;
    });
    return new Map(await Promise.all(listed));
  }

  async release(): Promise<void> {
    const leases = [...this.#leases.values()];
    this.#leases.clear();
    await Promise.all(leases.map((lease) => lease.release()));
  }
}
