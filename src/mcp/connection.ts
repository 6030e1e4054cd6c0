import { setTimeout as sleep } from 'node:timers/promises';
import type { CallToolResult, Client, StreamableHTTPClientTransport, Tool } from '@modelcontextprotocol/client';
import type { JsonObject } from '../messages/values.js';
import { failureOf } from './failure.js';
import type { Endpoint } from './options.js';
import { loadSdk } from './sdk.js';
import { transportTo } from './transport.js';

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const GOODBYE_MS = 1_000;
/** An HTTP server that keeps no sessions can neither announce a change nor be seen to restart. */
const SESSIONLESS_LISTING_MS = 60_000;

export interface ToolRequest {
  /** The server's own name for the tool. */
  readonly name: string;
  readonly input: JsonObject;
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

/** One MCP session with a server. It is never reopened. */
export class Connection {
  readonly #endpoint: Endpoint;
  readonly #client: Client;
  readonly #calls = new Set<Promise<unknown>>();
  #listingExpiresAt = 0;

  /** `onChange` is called when the connection closes or the server announces other tools. */
  static async open(endpoint: Endpoint, signal: AbortSignal, onChange: () => void): Promise<Connection> {
    const [{ Client }, transport] = await Promise.all([loadSdk(), transportTo(endpoint)]);
    signal.throwIfAborted();
    const client = new Client({ name: 'longloop', version: '1' });
    const connection = new Connection(endpoint, client, onChange);
    const timeout = connection.#timeout;
    // The handshake ends with a notification, which neither a signal nor a timeout of the client's covers.
    const abandon = (): void => void client.close();
    const backstop = setTimeout(abandon, Math.min(timeout * 2, LONGEST_TIMER_MS));
    signal.addEventListener('abort', abandon);
    try {
      await client.connect(transport, { signal, timeout });
      return connection;
    } finally {
      clearTimeout(backstop);
      signal.removeEventListener('abort', abandon);
    }
  }

  private constructor(endpoint: Endpoint, client: Client, onChange: () => void) {
    this.#endpoint = endpoint;
    this.#client = client;
    client.onclose = onChange;
    client.setNotificationHandler('notifications/tools/list_changed', () => {
      this.#listingExpiresAt = 0;
      onChange();
    });
  }

  get #timeout(): number {
    return Math.min(this.#endpoint.connectTimeout, LONGEST_TIMER_MS);
  }

  get needsListing(): boolean {
    return Date.now() >= this.#listingExpiresAt;
  }

  /** An error is an answer too, and a server that is working on a call may be too busy to give one. */
  async isAlive(): Promise<boolean> {
    try {
      await this.#client.ping({ timeout: this.#timeout });
      return true;
    } catch (error) {
      const { kind } = failureOf(error);
      return kind === 'answered' || (kind === 'silent' && this.#calls.size > 0);
    }
  }

  async list(): Promise<Tool[]> {
    const isSessionless = 'url' in this.#endpoint && this.#client.transport?.sessionId === undefined;
    // Set before the request, so that a change announced meanwhile is not forgotten.
    this.#listingExpiresAt = isSessionless ? Date.now() + SESSIONLESS_LISTING_MS : Infinity;
    try {
      return (await this.#client.listTools(undefined, { timeout: this.#timeout, cacheMode: 'bypass' })).tools;
    } catch (error) {
      this.#listingExpiresAt = 0;
      throw error;
    }
  }

  /** A plain request, since the client's `callTool` fails a call that has run if its result misses the output schema. */
  async call({ name, input, timeoutMs, signal }: ToolRequest): Promise<CallToolResult> {
    const call = this.#client.request(
      { method: 'tools/call', params: { name, arguments: input } },
      { signal, timeout: Math.min(timeoutMs, LONGEST_TIMER_MS) },
    );
    this.#calls.add(call);
    try {
      return await call;
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Resolves when the calls that are now in flight have ended. */
  async drained(): Promise<void> {
    await Promise.allSettled(this.#calls);
  }

  /** Ends an HTTP session, or a stdio server's process. */
  async close(): Promise<void> {
    const transport = this.#client.transport as Partial<StreamableHTTPClientTransport> | undefined;
    const goodbye = transport?.terminateSession?.().catch(() => undefined);
    if (goodbye) await Promise.race([goodbye, sleep(GOODBYE_MS, undefined, { ref: false })]);
    await this.#client.close();
  }
}
