import type { Tool } from '@modelcontextprotocol/client';
import { quoted } from '../definition/fields.js';
import { policyOf } from '../definition/manifest.js';
import type { AbsentTools } from '../definition/tool-entry.js';
import type { RunnableTool } from '../definition/tool.js';
import { DEFAULT_TOOL_SETTINGS } from '../session/settings.js';
import { digestJson } from '../messages/digest.js';
import type { JsonObject } from '../messages/values.js';
import { LongloopError } from '../session/errors.js';
import { serverTitle } from './failure.js';
import { declareFound } from './found-tool.js';
import type { Link, Listing } from './link.js';
import type { Endpoint, Selection } from './options.js';
import { outputOf } from './result.js';

/** The tools that one selection takes from a server. */
export class Source {
  readonly #endpoint: Endpoint;
  readonly #selection: Selection;
  readonly #link: Link;
  #latest?: { readonly listing: Listing; readonly tools: RunnableTool[]; readonly lacking: readonly string[] };

  constructor(endpoint: Endpoint, selection: Selection, link: Link) {
    this.#endpoint = endpoint;
    this.#selection = selection;
    this.#link = link;
  }

  async list(absent: AbsentTools): Promise<readonly RunnableTool[]> {
    const listing = await this.#link.listing();
    if (this.#latest?.listing !== listing) {
      const { allow, overrides } = this.#selection;
      const allowed = listing.filter(({ name }) => allow?.includes(name) ?? true);
      const lacking = (allow ?? [...overrides.keys()]).filter((name) => !listing.some((tool) => tool.name === name));
      this.#latest = { listing, tools: allowed.map((tool) => this.#runnable(tool)), lacking };
    }
    if (absent === 'refuse' && this.#latest.lacking.length > 0) {
      throw new LongloopError(
        'tools_unavailable',
        `The ${serverTitle(this.#endpoint)} has no tool ${quoted(this.#latest.lacking)}, which the loop names. ` +
          `It has: ${quoted(listing.map(({ name }) => name))}.`,
      );
    }
    return this.#latest.tools;
  }

  #runnable(pinned: Tool): RunnableTool {
    const declared = declareFound(pinned, this.#selection);
    const timeoutMs = declared.handling.timeout ?? DEFAULT_TOOL_SETTINGS.timeoutMs;
    return {
      ...declared,
      run: async (input, { signal }) => {
        const request = { name: pinned.name, input: input as JsonObject, timeoutMs, signal };
        const result = await this.#link.call(request, (listing) => {
          this.#requireUnchanged(pinned, listing);
        });
        return outputOf(result, this.#endpoint);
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
