import { Api, hasCode } from '../../browser/api.js';
import { inspectSession, type Inspector } from '../../browser/inspect.js';
import type { Details, Listing, LogPage } from '../../http/operator-routes.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { TextChange } from '../../session/log/policy-texts.js';
import { queryText, type Query } from './route.js';
import { Store } from './store.js';

/** False from a request that did not reach the handler until one that does. */
export const isConnected = new Store(true);

const SIGNED_OUT = { error: { code: 'signed_out', message: 'The request was turned away, so nothing was done.' } };

/** Makes every request of the page. It follows no redirect, since a sign-in's own page would pass for a success. */
export async function send(url: string, init: RequestInit): Promise<Response> {
  const response = await fetch(url, { ...init, redirect: 'manual' }).catch((error: unknown) => {
    if ((error as Error).name !== 'AbortError') isConnected.set(false);
    throw error;
  });
  const { type, status, headers } = response;
  // An error that is not JSON comes from a proxy in front of the handler.
  isConnected.set(status < 500 || !!headers.get('content-type')?.startsWith('application/json'));
  return type === 'opaqueredirect' || status === 401 ? Response.json(SIGNED_OUT, { status: 401 }) : response;
}

/** The page is at `<basePath>/console`, so the routes are beside it. */
const HANDLER = { api: '.', fetch: send };

export const api = new Api({ ...HANDLER, id: '' });

/** Makes a handler for `catch`, which takes a refusal with one of these codes as no value. */
export function unless(codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  };
}

export function inspect(id: string): Inspector {
  return inspectSession({ ...HANDLER, id });
}

export function pathOf(id: string, rest: string): string {
  return new Api({ ...HANDLER, id }).path(`/${rest}`);
}

export async function command(id: string, verb: string, body: object = {}): Promise<void> {
  await api.post(pathOf(id, verb), body);
}

export function listSessions(query: Query, signal?: AbortSignal): Promise<Listing> {
  return api.get(`/sessions?${queryText(query)}`, signal);
}

export async function readDetails(id: string, signal?: AbortSignal): Promise<Details> {
  return api.get(pathOf(id, 'details'), signal);
}

export async function readState(id: string, signal?: AbortSignal): Promise<unknown> {
  return (await api.get<{ state: unknown }>(pathOf(id, 'state'), signal)).state;
}

export async function readTextChanges(id: string, at: number | undefined, signal?: AbortSignal): Promise<TextChange[]> {
  const query = at === undefined ? '' : `?at=${at}`;
  return (await api.get<{ texts: TextChange[] }>(pathOf(id, `text-changes${query}`), signal)).texts;
}

export async function readLog(
  id: string,
  range: { from?: number; to?: number; last?: number },
  signal?: AbortSignal,
): Promise<LogEntry[]> {
  const query = Object.entries(range).map(([name, value]) => `${name}=${value}`);
  const { entries, next } = await api.get<LogPage>(pathOf(id, `log?${query.join('&')}`), signal);
  const { last, ...rest } = range;
  return [...entries, ...(next === undefined ? [] : await readLog(id, { ...rest, from: next }, signal))];
}
