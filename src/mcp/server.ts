import { parseDefinition } from '../definition/fields.js';
import { KIND } from '../definition/mark.js';
import type { UntypedState } from '../definition/loop/state.js';
import type { Lease, ToolSource } from '../definition/tools/tool-entry.js';
import { serverTitle } from './failure.js';
import { Links } from './links.js';
import {
  parseEndpoint,
  selectionFields,
  type McpServerOptions,
  type McpToolsOptions,
  type Selection,
} from './options.js';
import { Source } from './source.js';

export interface McpServer<Needed = unknown> {
  /** Gives an entry for a loop's or a mode's `tools`. All the entries of one server share its connections. */
  tools<Context = unknown, State = UntypedState>(
    options?: McpToolsOptions<Context, State>,
  ): ToolSource<Context & Needed, State>;
}

/** Describes a server. Nothing is started or connected until a worker needs its tools. */
export function mcpServer<Context = unknown>(options: McpServerOptions<Context>): McpServer<Context> {
  const endpoint = parseEndpoint(options);
  const needsContext = 'url' in endpoint && typeof endpoint.headers === 'function';
  let shared: { readonly links: Links; readonly leases: Set<Lease> } | undefined;

  function takeLease(selection: Selection): Lease {
    const { links, leases } = (shared ??= { links: new Links(endpoint), leases: new Set() });
    const source = new Source(endpoint, selection, links);
    const lease: Lease = {
      list: (absent, context) => source.list(absent, context),
      async release() {
        if (!leases.delete(lease) || leases.size > 0) return;
        shared = undefined;
        await links.close();
      },
    };
    leases.add(lease);
    return lease;
  }

  return Object.freeze<McpServer<Context>>({
    tools(toolsOptions = {}) {
      const selection = parseDefinition(`tools of the ${serverTitle(endpoint)}`, selectionFields, toolsOptions);
      return Object.freeze({
        [KIND]: 'toolSource' as const,
        name: endpoint.name,
        needsContext,
        defers: [selection.defaults, ...selection.overrides.values()].some((handling) => handling?.deferred),
        lease: () => takeLease(selection),
      });
    },
  });
}
