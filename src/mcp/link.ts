import { setTimeout as sleep } from 'node:timers/promises';
import type { CallToolResult, Tool } from '@modelcontextprotocol/client';
import { sortedByName } from '../definition/fields.js';
import { frozenJson } from '../definition/frozen-json.js';
import { digestJson } from '../messages/digest.js';
import { Connection, type ToolRequest } from './connection.js';
import { callError, failureOf, unavailable } from './failure.js';
import type { Endpoint } from './options.js';

/** How long a check of the server holds, for those who only want its listing. */
const CHECK_HOLDS_MS = 1_000;
/** How long they wait for a check before they make do with the last listing. */
const PATIENCE_MS = 2_000;

export type Listing = readonly Tool[];

interface Ready {
  readonly connection: Connection;
  readonly listing: Listing;
}

interface Check {
  readonly ready: Promise<Ready>;
  /** Never rejects. */
  readonly settledOrSlow: Promise<unknown>;
}

/** A worker's link to one server: a connection that is replaced when it is lost, and the last listing. */
export class Link {
  readonly #endpoint: Endpoint;
  readonly #closing = new AbortController();
  /** The current connection, and replaced ones whose calls have not yet ended. */
  readonly #open = new Set<Connection>();
  #connection?: Connection;
  #listing?: Listing;
  #check?: Check;
  #checkedAt = 0;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  /** The same array until the tools change. Once there has been a listing, an outage does not make this fail. */
  async listing(): Promise<Listing> {
    if (!this.#listing) return (await this.#checking().ready).listing;
    if (Date.now() - this.#checkedAt > CHECK_HOLDS_MS) await this.#checking().settledOrSlow;
    return this.#listing;
  }

  /**
   * Checks the connection first, because a request that is lost on a dead one has an unknown outcome. `verify` gets
   * the listing of the very connection that the request would go out on, and throws to keep it from being sent.
   */
  async call(request: ToolRequest, verify: (listing: Listing) => void): Promise<CallToolResult> {
    const { connection, listing } = await this.#checking().ready;
    verify(listing);
    request.signal.throwIfAborted();
    try {
      return await connection.call(request);
    } catch (error) {
      this.#checkedAt = 0;
      throw callError(error, this.#endpoint, request.signal);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const closeAll = (): Promise<unknown> => Promise.all(Array.from(this.#open, (open) => this.#drop(open)));
    await Promise.allSettled([closeAll(), this.#check?.ready]);
    await closeAll();
  }

  /** Callers at the same time share one check. */
  #checking(): Check {
    if (this.#check) return this.#check;
    const ready = this.#makeReady().finally(() => {
      this.#check = undefined;
      this.#checkedAt = Date.now();
    });
    const settledOrSlow = Promise.race([Promise.allSettled([ready]), sleep(PATIENCE_MS, undefined, { ref: false })]);
    return (this.#check = { ready, settledOrSlow });
  }

  async #makeReady(): Promise<Ready> {
    try {
      const connection = await this.#liveConnection();
      if (!this.#listing || connection.needsListing) {
        const listed = frozenJson(sortedByName(await connection.list()));
        if (!this.#listing || digestJson(listed) !== digestJson(this.#listing)) this.#listing = listed;
      }
      return { connection, listing: this.#listing };
    } catch (error) {
      const reason = this.#closing.signal.aborted ? 'the worker has shut down' : failureOf(error).reason;
      throw unavailable(this.#endpoint, reason);
    }
  }

  async #liveConnection(): Promise<Connection> {
    const last = this.#connection;
    if (last && (await last.isAlive())) return last;
    this.#connection = undefined;
    void last?.drained().then(() => this.#drop(last));

    this.#connection = await Connection.open(this.#endpoint, this.#closing.signal, () => (this.#checkedAt = 0));
    this.#open.add(this.#connection);
    return this.#connection;
  }

  async #drop(connection: Connection): Promise<void> {
    await connection.close();
    this.#open.delete(connection);
  }
}
