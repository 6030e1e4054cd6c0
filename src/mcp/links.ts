import { LRUCache } from 'lru-cache';
import type { SessionContext } from '../definition/tools/tool-entry.js';
import { unavailable } from './failure.js';
import { Link } from './link.js';
import type { Endpoint } from './options.js';

const MOST_LINKS = 256;

/**
 * A worker's links to one server. There is one, unless the headers depend on a session's context. Then each context has
 * its own, because a server may tie an MCP session, and the tools that it lists, to the credentials that opened it.
 */
export class Links {
  readonly #endpoint: Endpoint;
  /** Links that were pushed out of the cache and have not closed yet. */
  readonly #retiring = new Set<Link>();
  readonly #links = new LRUCache<string, Link>({
    max: MOST_LINKS,
    dispose: (link) => {
      this.#retiring.add(link);
      void link.closeWhenIdle().then(() => this.#retiring.delete(link));
    },
  });
  #closed = false;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  /** Use the link at once and do not keep it: one that is idle may be closed. */
  for(context: SessionContext | undefined): Link {
    if (this.#closed) throw unavailable(this.#endpoint, { reason: 'the worker has shut down' });
    const key = context?.key ?? '';
    const link = this.#links.get(key) ?? new Link(this.#endpoint, context?.value);
    this.#links.set(key, link);
    return link;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#links.values(), ...this.#retiring].map((link) => link.close()));
  }
}
