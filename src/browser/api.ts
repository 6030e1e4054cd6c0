import { createParser } from 'eventsource-parser';
import type { ErrorBody } from '../http/errors.js';

export interface ConnectOptions {
  /** Where the handler is mounted, such as `/api`. */
  readonly api: string;
  /** The session's id. */
  readonly id: string;
  /** Makes each request, and so can add a header such as `Authorization`. Default: the browser's own. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

/** A refusal by the handler, or `offline` if it could not be reached. */
export class SessionError extends Error {
  override readonly name = 'SessionError';
  readonly code: string;
  /** True if the request got no answer, and may take effect all the same. */
  readonly mayApply: boolean;
  /** From `send`: sending again with this id never doubles the message. */
  readonly messageId?: string;

  constructor({ code, message, mayApply = false, messageId }: ErrorBody) {
    super(message);
    [this.code, this.mayApply, this.messageId] = [code, mayApply, messageId];
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is SessionError {
  return error instanceof SessionError && codes.includes(error.code);
}

/** The handler gives up on Temporal sooner than this, and writes to a quiet stream every 15 seconds. */
const SILENCE_MS = 40_000;

function offline(mayApply = false): SessionError {
  const doubt = mayApply ? ' The request may have arrived.' : '';
  return new SessionError({ code: 'offline', message: `The server cannot be reached.${doubt}`, mayApply });
}

/** The requests about one session. Each fails only with a `SessionError`. */
export class Api {
  readonly #options: ConnectOptions;

  constructor(options: ConnectOptions) {
    this.#options = options;
  }

  /** The path of one of the session's routes. */
  path(rest = ''): string {
    const { id } = this.#options;
    // A URL drops a segment that is only dots.
    if (typeof id === 'string' && !/^\.{0,2}$/.test(id)) return `/sessions/${encodeURIComponent(id)}${rest}`;
    throw new SessionError({ code: 'invalid_input', message: 'Invalid id: give the id of a session.' });
  }

  async get<T>(path: string, signal?: AbortSignal): Promise<T> {
    const limited = AbortSignal.any([AbortSignal.timeout(SILENCE_MS), ...(signal ? [signal] : [])]);
    return this.#json(path, { signal: limited });
  }

  post<T>(path: string, body: object, signal?: AbortSignal): Promise<T> {
    if (body instanceof FormData) return this.#json(path, { method: 'POST', body, signal });
    const headers = { 'content-type': 'application/json', accept: 'application/json' };
    return this.#json(path, { method: 'POST', headers, body: JSON.stringify(body), signal });
  }

  /** Gives a stream's events, in the batches in which they arrive. The first batch comes when it opens, and is empty. */
  async *events(path: string, signal: AbortSignal): AsyncGenerator<unknown[], void> {
    const stop = new AbortController();
    // Timers stand still while a machine sleeps, and its connections die unnoticed. The clock goes on.
    let heardAt = Date.now();
    const watchdog = setInterval(() => {
      if (Date.now() - heardAt > SILENCE_MS) stop.abort();
    }, 1_000);
    try {
      const { body } = await this.#request(path, { signal: AbortSignal.any([signal, stop.signal]) });
      if (!body) {
        yield [{ type: 'closed' }];
        return;
      }
      const batch: unknown[] = [];
      const parser = createParser({ onEvent: ({ data }) => batch.push(JSON.parse(data)) });
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      yield [];
      for (let next = await reader.read(); !next.done; next = await reader.read()) {
        heardAt = Date.now();
        parser.feed(next.value);
        if (batch.length > 0) yield batch.splice(0);
      }
    } catch (error) {
      throw error instanceof SessionError ? error : offline();
    } finally {
      clearInterval(watchdog);
      stop.abort();
    }
  }

  async #json<T>(path: string, init: RequestInit): Promise<T> {
    const response = await this.#request(path, init);
    return response.json().catch(() => {
      throw offline(init.method === 'POST');
    }) as Promise<T>;
  }

  async #request(path: string, init: RequestInit): Promise<Response> {
    const { api, fetch: send = fetch } = this.#options;
    const isCommand = init.method === 'POST';
    const response = await send(api.replace(/\/$/, '') + path, init).catch(() => {
      throw offline(isCommand);
    });
    const { ok, status, headers } = response;
    if (ok && !headers.get('content-type')?.startsWith('text/html')) return response;
    const body = (await response.json().catch(() => null)) as { error?: Partial<ErrorBody> } | null;
    if (body?.error?.code) throw new SessionError(body.error as ErrorBody);
    // Any other answer comes from something in front of the handler, such as a proxy or a sign-in.
    if (status >= 500) throw offline(isCommand);
    const message = `The server answered with ${status}, but not from longloop's handler. Sign in again, or check "api".`;
    throw new SessionError({ code: status === 404 ? 'no_route' : 'forbidden', message });
  }
}
