import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import type { Handler } from './handler.js';

/** Adapts a handler for `http.createServer`, or for Express's `app.use`. */
export function toNodeListener(handler: Handler): (request: IncomingMessage, response: ServerResponse) => void {
  const prefixes = new WeakMap<object, string>();
  const listener = getRequestListener(
    (request, { incoming }) => {
      const prefix = prefixes.get(incoming);
      if (prefix !== undefined) request.headers.set('x-forwarded-prefix', prefix);
      return handler(request);
    },
    { overrideGlobalObjects: false },
  );
  return (request: IncomingMessage & { body?: unknown; rawBody?: unknown; baseUrl?: string }, response) => {
    // Express takes the mount's path off the request, and the links to attachments need it.
    if (request.baseUrl) {
      const outer = request.headers['x-forwarded-prefix'];
      const prefix = (typeof outer === 'string' ? outer.replace(/\/$/, '') : '') + request.baseUrl;
      prefixes.set(request, prefix);
    }
    // A body parser such as `express.json()` may have used up the stream. The adapter then reads `rawBody`.
    if (request.readableEnded && request.body !== undefined) {
      request.rawBody ??= Buffer.isBuffer(request.body) ? request.body : Buffer.from(JSON.stringify(request.body));
    }
    void listener(request, response);
  };
}
