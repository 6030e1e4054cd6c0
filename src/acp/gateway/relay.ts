import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Meter } from '../../definition/policy/meter.js';
import { InferenceError, type InferenceResult, type Model } from '../../messages/inference.js';
import { TurnDraft } from '../../providers/pipeline/draft.js';
import { toInferenceError } from '../../providers/pipeline/failure.js';
import { Fault } from '../../providers/pipeline/fault.js';
import { readEvents } from '../../providers/pipeline/sse.js';
import { CallClock } from '../../providers/pipeline/time-limits.js';
import type { Dialect, Route } from './protocols.js';

const PASSED_BACK = ['content-type', 'retry-after', 'retry-after-ms', 'x-should-retry', 'request-id'];
/** A response that is not streamed shows no sign of life until its end. */
const UNSTREAMED_MS = 600_000;

export interface Upstream {
  readonly dialect: Dialect;
  readonly baseURL: string;
  readonly key: string;
}

export interface Relayed {
  readonly route: Route;
  readonly model: Model;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
  readonly response: ServerResponse;
  readonly meter: Meter;
  readonly signal: AbortSignal;
  readonly onData: () => void;
}

/** An error in a shape that the SDKs of all three providers can read. */
export function refuse(response: ServerResponse, status: number, message: string): void {
  const error = { type: status < 500 ? 'invalid_request_error' : 'api_error', code: status, message };
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ type: 'error', error }));
}

function picked(names: readonly string[], get: (name: string) => unknown): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => (typeof get(name) === 'string' ? [[name, String(get(name))]] : [])),
  );
}

/**
 * Writes a body to the agent as `copy` is read, and `drain` writes what is left. The agent may be slow to read, and the end of
 * the stream says what it cost, so neither waits for the agent.
 */
function passOn(
  body: ReadableStream<Uint8Array>,
  response: ServerResponse,
): { copy: Response; drain: () => Promise<void> } {
  const reader = body.getReader();
  const next = async (): Promise<Uint8Array | undefined> => {
    const { value } = await reader.read();
    if (value) response.write(value);
    return value;
  };
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const chunk = await next();
    if (chunk) controller.enqueue(chunk);
    else controller.close();
  };
  const drain = async (): Promise<void> => {
    while (await next());
  };
  return { copy: new Response(new ReadableStream({ pull }, { highWaterMark: 0 })), drain };
}

async function* whole(response: Response, dialect: Dialect): AsyncGenerator {
  yield dialect.asEvent(await response.json());
}

/**
 * Sends a request on with the key, passes the answer back as it comes, and reads it with our own decoder. It gives
 * undefined for an answer that arrived whole and that the decoder could not finish, since the agent may well read it.
 */
export async function relay(
  { dialect, baseURL, key }: Upstream,
  relayed: Relayed,
): Promise<InferenceResult | undefined> {
  const { route, model, headers, body, response, meter, signal } = relayed;
  const clock = new CallClock(signal, route.isStream ? {} : { firstTokenMs: UNSTREAMED_MS });
  // The abort reaches this call through `fetch`.
  clock.expired.catch(() => undefined);
  const onData = (): void => {
    clock.onData();
    relayed.onData();
  };
  try {
    const answer = await fetch(baseURL.replace(/\/+$/, '') + route.path, {
      method: 'POST',
      headers: {
        ...picked(['user-agent', ...dialect.headers], (name) => headers[name]),
        'content-type': 'application/json',
        ...dialect.authorization(key),
      },
      body,
      redirect: 'error',
      signal: clock.signal,
    });
    response.writeHead(
      answer.status,
      picked(PASSED_BACK, (name) => answer.headers.get(name)),
    );
    if (!answer.ok || !answer.body) {
      const text = await answer.text();
      response.end(text.replaceAll(key, '[redacted]'));
      throw new Fault(text, answer.status, answer.headers);
    }

    const { copy, drain } = passOn(answer.body, response);
    const draft = new TurnDraft({ kind: 'custom', name: model.provider }, clock, meter.add.bind(meter));
    const events = route.isStream ? readEvents(copy, onData) : whole(copy, dialect);
    const [read] = await Promise.allSettled([dialect.decode(events, draft).then((end) => draft.finish(end))]);
    // An agent may hang up as soon as it has the last event.
    await drain().catch((error: unknown) => {
      if (read.status === 'rejected') throw error;
    });
    response.end();
    if (read.status === 'fulfilled') return read.value;
    const error: unknown = read.reason;
    if (error instanceof Fault || (error instanceof InferenceError && error.kind === 'retryable')) throw error;
    return undefined;
  } catch (error) {
    const failure = toInferenceError(error, { model, system: '', messages: [], tools: [] }, [key, baseURL]);
    if (!response.headersSent) refuse(response, 502, failure.message);
    else if (!response.writableEnded) response.destroy();
    throw failure;
  } finally {
    clock.stop();
  }
}
