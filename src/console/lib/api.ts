import { createParser } from 'eventsource-parser';
import type { WatchEvent } from '../../client/read/watch.js';
import type { ErrorBody } from '../../http/errors.js';
import type { Details, Listing, LogPage } from '../../http/operator-routes.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { TextChange } from '../../session/log/policy-texts.js';
import { Store } from './store.js';

/** The handler gives up on Temporal sooner than this, and a live stream is never silent for so long. */
const SILENCE_MS = 45_000;

export class ApiError extends Error {
  readonly code: string;

  constructor({ code, message }: ErrorBody) {
    super(message);
    this.code = code;
  }
}

/** False from a request that did not reach the handler until one that does. */
export const isConnected = new Store(true);

function lostConnection(isCommand = false): ApiError {
  isConnected.set(false);
  const doubt = isCommand ? ' The request may have arrived. It is safe to try again.' : '';
  return new ApiError({ code: 'offline', message: `The server cannot be reached.${doubt}` });
}

export async function request(path: string, init: RequestInit): Promise<Response> {
  const isCommand = init.method === 'POST';
  const response = await fetch(path, init).catch((error: unknown) => {
    throw (error as Error).name === 'AbortError' ? error : lostConnection(isCommand);
  });
  const body = response.ok ? undefined : ((await response.json().catch(() => ({}))) as { error?: ErrorBody });
  // An error in another form comes from a proxy in front of the handler.
  if (!body?.error && response.status >= 500) throw lostConnection(isCommand);
  isConnected.set(true);
  if (!body) return response;
  throw new ApiError(body.error ?? { code: 'forbidden', message: `The server answered with ${response.status}.` });
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  const limited = AbortSignal.any([AbortSignal.timeout(SILENCE_MS), ...(signal ? [signal] : [])]);
  return (await request(path, { signal: limited })).json() as Promise<T>;
}

export function pathOf(id: string, rest: string): string {
  return `sessions/${encodeURIComponent(id)}/${rest}`;
}

export async function command(id: string, verb: string, body: object = {}): Promise<void> {
  const headers = { 'content-type': 'application/json' };
  await request(pathOf(id, verb), { method: 'POST', headers, body: JSON.stringify(body) });
}

export function listSessions(query: Record<string, string>, signal?: AbortSignal): Promise<Listing> {
  return get(`sessions?${new URLSearchParams(query).toString()}`, signal);
}

export function readDetails(id: string, signal?: AbortSignal): Promise<Details> {
  return get(pathOf(id, 'details'), signal);
}

export async function readState(id: string, signal?: AbortSignal): Promise<unknown> {
  return (await get<{ state: unknown }>(pathOf(id, 'state'), signal)).state;
}

export async function readTextChanges(id: string, at: number | undefined, signal?: AbortSignal): Promise<TextChange[]> {
  const query = at === undefined ? '' : `?at=${at}`;
  return (await get<{ texts: TextChange[] }>(pathOf(id, `text-changes${query}`), signal)).texts;
}

export async function readLog(
  id: string,
  range: { from?: number; to?: number; last?: number },
  signal?: AbortSignal,
): Promise<LogEntry[]> {
  const query = Object.entries(range).map(([name, value]) => `${name}=${value}`);
  const { entries, next } = await get<LogPage>(pathOf(id, `log?${query.join('&')}`), signal);
  const { last, ...rest } = range;
  return [...entries, ...(next === undefined ? [] : await readLog(id, { ...rest, from: next }, signal))];
}

/** Passes on a session's events from an offset, until the stream ends. Gives true if the session has closed. */
export async function followLog(
  id: string,
  from: number,
  onEvent: (event: WatchEvent) => void,
  signal: AbortSignal,
): Promise<boolean> {
  const response = await request(pathOf(id, `log/events?from=${from}`), { signal });
  if (response.status === 204 || !response.body) return true;
  let isClosed = false;
  const parser = createParser({
    onEvent({ data }) {
      const event = JSON.parse(data) as WatchEvent | { type: 'closed' } | { type: 'error'; error: ErrorBody };
      if (event.type === 'error') throw new ApiError(event.error);
      if (event.type === 'closed') isClosed = true;
      else onEvent(event);
    },
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    const silence = setTimeout(() => void reader.cancel(), SILENCE_MS);
    const { done, value } = await reader
      .read()
      .catch((error: unknown) => {
        throw signal.aborted ? error : lostConnection();
      })
      .finally(() => {
        clearTimeout(silence);
      });
    if (done) return isClosed;
    parser.feed(value);
  }
}
