import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createParser } from 'eventsource-parser';
import { createHandler, toNodeListener, type HandlerOptions } from '../../src/http/index.js';
import type { World } from '../support/world.js';

export async function listen(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => void server.close().closeAllConnections();
  return { server, close, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

export function postOf(body: unknown = {}, headers: Record<string, string> = {}): RequestInit {
  return { method: 'POST', body: JSON.stringify(body), headers: { 'content-type': 'application/json', ...headers } };
}

/** Serves a world's sessions on a real socket. By default everyone may do everything, as `ann`, on the loop `agent`. */
export async function serve(world: World, options: Partial<HandlerOptions> = {}) {
  const authorize = () => ({ actor: 'ann', loop: 'agent' });
  const { url, close, server } = await listen(
    toNodeListener(createHandler({ sessions: world.sessions, authorize, ...options })),
  );
  world.defer(close);

  async function call(path: string, init?: RequestInit) {
    const response = await fetch(url + path, init);
    return { status: response.status, body: (response.status === 204 ? undefined : await response.json()) as any };
  }
  return {
    url,
    /** Breaks every open connection. */
    cut: () => server.closeAllConnections(),
    get: (path: string, headers?: Record<string, string>) => call(path, { headers }),
    post: (path: string, body?: unknown, headers?: Record<string, string>) => call(path, postOf(body, headers)),
    /** Opens an event stream, whose events gather in a list, each with the `eventId` that it came with. */
    async events(path: string, headers?: Record<string, string>) {
      const stop = new AbortController();
      const response = await fetch(url + path, { headers, signal: stop.signal });
      const events: any[] = [];
      const parser = createParser({ onEvent: ({ id, data }) => events.push({ ...JSON.parse(data), eventId: id }) });
      const read = async () => {
        for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) parser.feed(text);
      };
      return { status: response.status, events, ended: read().catch(() => undefined), close: () => stop.abort() };
    },
  };
}

/** The state of an AI SDK chat, in a plain object where React would keep it. */
export function chatState(messages: any[] = []) {
  const state: any = {
    status: 'ready',
    messages,
    pushMessage: (message: any) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index: number, message: any) =>
      (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: (value: any) => structuredClone(value),
  };
  return state;
}

/** A model whose attempts are played by these functions, in order. `say` streams text. */
export function streaming(...attempts: ((say: (text: string, type?: string) => void) => unknown)[]) {
  return {
    async infer(_request: any, { onProgress }: any) {
      let text = '';
      await attempts.shift()!((delta, type = 'text') => {
        if (type === 'text') text += delta;
        onProgress({ type, blockId: type, text: delta });
      });
      return { turn: { text, calls: [] }, stop: 'answer' };
    },
  };
}

/** The texts of messages in the AI SDK's form, one for each message. */
export function textsOf(messages: readonly any[]): string[] {
  return messages.map(({ parts }) => parts.map((part: any) => (part.type === 'text' ? part.text : '')).join(''));
}
