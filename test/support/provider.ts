/**
 * A model provider on loopback that speaks all four protocols over HTTP and SSE, from one script.
 *
 *   const provider = await startProvider((request) =>
 *     request.messages.at(-1)?.role === 'tool' ? { text: 'Done.' } : { calls: [{ name: 'add', arguments: { a: 1 } }] },
 *   );
 *   const client = provider.client('anthropic'); // in another process: anthropic({ baseURL: url, apiKey: API_KEY })
 *
 * The protocol is told from the path, so `url` is the base URL of every adapter. `Reply` lists what a script can do, and
 * `SeenRequest` what it is shown. Like a real provider, this one answers 400, without asking the script, to:
 * - a tool call with no result straight after it, or a result with no call;
 * - a lone surrogate anywhere in the body;
 * - a signature that is not this model's, or on Anthropic one made after another prefix;
 * - a call of a `signed` reply that comes back without its signature (unless the script chose the call's id);
 * - what its protocol forbids besides: empty messages, repeated call ids and so on.
 * Signatures and ids carry all that the check needs, so it holds across restarts, forks and provider instances.
 */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { InferenceClient } from '../../src/messages/inference.js';
import { anthropic, google, openai, openaiCompatible, type TimeLimits } from '../../src/providers/index.js';
import { anthropicDialect } from './provider/anthropic.js';
import { chatDialect } from './provider/chat.js';
import { googleDialect } from './provider/google.js';
import { openaiDialect } from './provider/openai.js';
import { findFault, planTurn } from './provider/rules.js';
import type { Dialect, Protocol, Reply, SeenRequest } from './provider/types.js';

export type { Protocol, Reply, SeenMessage, SeenRequest } from './provider/types.js';

export const PROTOCOLS = ['openai', 'anthropic', 'google', 'openaiCompatible'] as const;
export const API_KEY = 'loopback-secret-4f9a1c';

const CLIENTS = { openai, anthropic, google, openaiCompatible };
const DIALECTS: Record<Protocol, Dialect> = {
  openai: openaiDialect,
  anthropic: anthropicDialect,
  google: googleDialect,
  openaiCompatible: chatDialect,
};

export interface LoopbackProvider {
  readonly url: string;
  /** In order of arrival, those answered with 400 included. */
  readonly requests: SeenRequest[];
  client(protocol: Protocol, options?: { timeLimits?: TimeLimits }): InferenceClient;
  /** Also drops open connections. */
  close(): Promise<void>;
}

export async function startProvider(
  script: (request: SeenRequest) => Reply | Promise<Reply>,
): Promise<LoopbackProvider> {
  const requests: SeenRequest[] = [];

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = incoming.url ?? '';
    const protocol = PROTOCOLS.find((name) => DIALECTS[name].path.test(path));
    if (!protocol) return void response.writeHead(404).end();
    const dialect = DIALECTS[protocol];
    const body = await json(incoming);
    const gone = once(response, 'close');
    const request: SeenRequest = {
      ...dialect.read(body, path),
      protocol,
      path,
      headers: incoming.headers,
      body,
      index: requests.length,
      time: Date.now(),
      aborted: false,
      closed: gone.then(() => undefined),
    };
    let cutHere = false;
    response.on('close', () => (request.aborted = !response.writableEnded && !cutHere));
    request.rejected = findFault(request, dialect);
    requests.push(request);

    const reply: Reply = request.rejected ? { status: 400, message: request.rejected } : await script(request);
    if (reply.status !== undefined) {
      const retry = reply.retryAfter === undefined ? {} : { 'retry-after': String(reply.retryAfter) };
      response.writeHead(reply.status, { 'content-type': 'application/json', ...retry, ...reply.headers });
      const error = reply.body ?? dialect.error(reply.status, reply.message ?? `Scripted ${reply.status}`);
      return void response.end(typeof error === 'string' ? error : JSON.stringify(error));
    }

    response.writeHead(200, { 'content-type': 'text/event-stream', ...reply.headers }).flushHeaders();
    const write = (data: string | Uint8Array) => new Promise((resolve) => response.write(data, resolve));
    const frames = reply.raw
      ? { start: [], text: reply.raw, end: [] }
      : dialect.write(planTurn(reply, request, dialect), request.model);
    for (const frame of frames.start) await write(frame);
    for (const frame of frames.text) {
      if (reply.delay !== undefined) await sleep(reply.delay);
      if (response.destroyed) return;
      await write(frame);
    }
    await reply.pause;
    if (reply.end === 'hang') return;
    if (reply.end === 'cut') {
      cutHere = true;
      return void response.socket?.end();
    }
    if (reply.end === 'error') await write(dialect.streamError(reply.message ?? 'Scripted failure in the stream'));
    response.end(reply.end === undefined ? frames.end.join('') : '');
  }

  const server = createServer((incoming, response) => {
    serve(incoming, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(418).end(`The loopback provider or its script threw: ${String(error)}`);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return {
    url,
    requests,
    client: (protocol, options) => CLIENTS[protocol]({ baseURL: url, apiKey: API_KEY, ...options }),
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
