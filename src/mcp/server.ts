import { parseDefinition } from '../definition/fields.js';
import { KIND } from '../definition/mark.js';
import type { Lease, ToolSource } from '../definition/tool-entry.js';
import { serverTitle } from './failure.js';
import { Link } from './link.js';
import {
  parseEndpoint,
  selectionFields,
  type McpServerOptions,
  type McpToolsOptions,
  type Selection,
} from './options.js';
import { Source } from './source.js';

export interface McpServer {
  /** An entry for a loop's or a mode's `tools`. All those of one server share its connection. */
  tools<Context = unknown>(options?: McpToolsOptions<Context>): ToolSource<Context>;
}

/** Describes a server. Nothing is started or connected until a worker needs its tools. */
export function mcpServer(options: McpServerOptions): McpServer {
  const endpoint = parseEndpoint(options);
  let shared: { readonly link: Link; readonly leases: Set<Lease> } | undefined;

  function takeLease(selection: Selection): Lease {
    const { link, leases } = (shared ??= { link: new Link(endpoint), leases: new Set() });
    const source = new Source(endpoint, selection, link);
    const lease: Lease = {
      list: (absent) => source.list(absent),
      async release() {
        if (!leases.delete(lease) || leases.size > 0) return;
        shared = undefined;
        await link.close();
      },
    };
    leases.add(lease);
    return lease;
  }

  return Object.freeze<McpServer>({
    tools(toolsOptions = {}) {
      const selection = parseDefinition(`tools of the ${serverTitle(endpoint)}`, selectionFields, toolsOptions);
      return Object.freeze({ [KIND]: 'toolSource' as const, name: endpoint.name, lease: () => takeLease(selection) });
    },
  });
}
