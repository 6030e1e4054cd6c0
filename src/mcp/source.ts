import type { Tool } from '@modelcontextprotocol/client';
import { quoted } from '../definition/fields.js';
import { policyOf } from '../definition/policy/manifest.js';
import type { AbsentTools, SessionContext } from '../definition/tools/tool-entry.js';
import type { RunnableTool } from '../definition/tools/tool.js';
import { DEFAULT_TOOL_SETTINGS } from '../session/state/settings.js';
import { digestJson } from '../messages/digest.js';
import type { JsonObject } from '../messages/values.js';
import { LongloopError } from '../session/errors.js';
import { serverTitle } from './failure.js';
import { declareFound } from './found-tool.js';
import type { Listing } from './link.js';
import type { Links } from './links.js';
import type { Endpoint, Selection } from './options.js';

/** The tools that one selection takes from a server. */
export class Source {
  readonly #endpoint: Endpoint;
  readonly #selection: Selection;
  readonly #links: Links;
  /** A link gives the same listing until its tools change, and so this gives the same tools. */
  readonly #toolsOf = new WeakMap<Listing, readonly RunnableTool[]>();

  constructor(endpoint: Endpoint, selection: Selection, links: Links) {
    this.#endpoint = endpoint;
    this.#selection = selection;
    this.#links = links;
  }

  async list(absent: AbsentTools, context?: SessionContext): Promise<readonly RunnableTool[]> {
    const listing = await this.#links.for(context).listing();
    if (absent === 'refuse') this.#requireNamedTools(listing);
    const { allow } = this.#selection;
    const tools =
      this.#toolsOf.get(listing) ??
      listing.filter(({ name }) => allow?.includes(name) ?? true).map((tool) => this.#runnable(tool, context));
    this.#toolsOf.set(listing, tools);
    return tools;
  }

  #requireNamedTools(listing: Listing): void {
    const { allow, overrides } = this.#selection;
    const lacking = (allow ?? [...overrides.keys()]).filter((name) => !listing.some((tool) => tool.name === name));
    if (lacking.length === 0) return;
    throw new LongloopError(
      'tools_unavailable',
      `The ${serverTitle(this.#endpoint)} has no tool ${quoted(lacking)}, which the loop names. ` +
        `It has: ${quoted(listing.map(({ name }) => name))}.`,
    );
  }

  #runnable(pinned: Tool, context: SessionContext | undefined): RunnableTool {
    const declared = declareFound(pinned, this.#selection);
    const timeoutMs = declared.handling.timeout ?? DEFAULT_TOOL_SETTINGS.timeoutMs;
    return {
      ...declared,
      run: (input, { idempotencyKey, signal }) => {
        const request = { tool: pinned, input: input as JsonObject, idempotencyKey, timeoutMs, signal };
        return this.#links.for(context).call(request, (listing) => {
          this.#requireUnchanged(pinned, listing);
        });
      },
    };
  }

  #requireUnchanged(pinned: Tool, listing: Listing): void {
    const policy = (tool: Tool): string => digestJson(policyOf(declareFound(tool, this.#selection)));
    const listed = listing.find(({ name }) => name === pinned.name);
    if (listed === pinned || (listed && policy(listed) === policy(pinned))) return;
    const change = `${listed ? 'changed' : 'removed'} the tool ${quoted([pinned.name])}`;
    throw new Error(`The call was not sent: the ${serverTitle(this.#endpoint)} has ${change}.`);
  }
}
