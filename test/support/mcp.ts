import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import {
  CallToolRequestSchema,
  ListToolsRequestSchema,
  type CallToolResult,
  type Tool,
} from '@modelcontextprotocol/sdk/types.js';

/** Options for `mcpServer` that run the real filesystem server over `folder`. */
export function filesystemServer(folder: string) {
  const script = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-filesystem/dist/index.js');
  return { name: 'files', command: process.execPath, args: [script, folder], stderr: 'ignore' as const };
}

export interface ServedTool extends Partial<Tool> {
  name: string;
  /** A string is sent as one text block. Default: the arguments, as JSON. */
  run?: (input: any) => string | CallToolResult | Promise<string | CallToolResult>;
}

export interface HttpMcpOptions {
  /** Keep no sessions, as many hosted servers do. */
  stateless?: boolean;
  /** Answer 401, quoting the request, to any other `authorization` header. */
  authorization?: string;
}

/** A Streamable HTTP server on loopback, built on the official server SDK. Its counts last across restarts. */
export class HttpMcpServer {
  connections = 0;
  listings = 0;
  readonly calls: { name: string; input: unknown }[] = [];
  #tools: ServedTool[];
  #port = 0;
  readonly #options: HttpMcpOptions;
  readonly #sessions = new Map<string, { server: Server; transport: StreamableHTTPServerTransport }>();
  readonly #http = createServer((request, response) => void this.#handle(request, response));

  static async start(tools: ServedTool[], options: HttpMcpOptions = {}): Promise<HttpMcpServer> {
    const server = new HttpMcpServer(tools, options);
    await server.listen();
    return server;
  }

  private constructor(tools: ServedTool[], options: HttpMcpOptions) {
    this.#tools = tools;
    this.#options = options;
  }

  get url(): string {
    return `http://127.0.0.1:${this.#port}/mcp`;
  }

  get openSessions(): number {
    return this.#sessions.size;
  }

  /** After `stop`, listens on the same port again. */
  async listen(tools = this.#tools): Promise<void> {
    this.#tools = tools;
    await once(this.#http.listen(this.#port, '127.0.0.1'), 'listening');
    this.#port = (this.#http.address() as AddressInfo).port;
  }

  /** As a crash would: cuts every connection and forgets every session. */
  async stop(): Promise<void> {
    const closed = new Promise((resolve) => this.#http.close(resolve));
    this.#http.closeAllConnections();
    await closed;
    await Promise.all([...this.#sessions.values()].map(({ server }) => server.close()));
    this.#sessions.clear();
  }

  async restart(tools = this.#tools): Promise<void> {
    await this.stop();
    await this.listen(tools);
  }

  /** Changes the tools while running, and tells the clients whose notification stream is open. */
  async announce(tools: ServedTool[]): Promise<void> {
    this.#tools = tools;
    await Promise.all([...this.#sessions.values()].map(({ server }) => server.sendToolListChanged()));
  }

  async #handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { authorization, stateless } = this.#options;
    if (authorization && request.headers.authorization !== authorization) {
      return void response.writeHead(401).end(`Refused ${request.url} with ${request.headers.authorization}`);
    }
    if (stateless && request.method !== 'POST') return void response.writeHead(405).end();
    const id = request.headers['mcp-session-id'] as string | undefined;
    const transport = id ? this.#sessions.get(id)?.transport : await this.#openSession();
    if (!transport) return void response.writeHead(404).end();
    await transport.handleRequest(request, response);
  }

  async #openSession(): Promise<StreamableHTTPServerTransport> {
    const server = new Server({ name: 'test', version: '1' }, { capabilities: { tools: { listChanged: true } } });
    server.oninitialized = () => this.connections++;
    server.setRequestHandler(ListToolsRequestSchema, () => {
      this.listings++;
      return { tools: this.#tools.map(({ run, ...tool }) => ({ inputSchema: { type: 'object' as const }, ...tool })) };
    });
    server.setRequestHandler(CallToolRequestSchema, async ({ params: { name, arguments: input } }) => {
      this.calls.push({ name, input });
      const result = await (this.#tools.find((tool) => tool.name === name)?.run ?? JSON.stringify)(input);
      return typeof result === 'string' ? { content: [{ type: 'text', text: result }] } : result;
    });
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: this.#options.stateless ? undefined : randomUUID,
      onsessioninitialized: (id) => void this.#sessions.set(id, { server, transport }),
      onsessionclosed: (id) => void this.#sessions.delete(id),
    });
    await server.connect(transport);
    return transport;
  }
}
