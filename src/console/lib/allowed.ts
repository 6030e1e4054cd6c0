import { hasCode } from '../../browser/api.js';
import type { Allowed } from '../../http/console-routes.js';
import { api, pathOf } from './api.js';
import { useLoaded } from './hooks.js';

const FRESH_MS = 60_000;
const asked = new Map<string, Promise<Allowed>>();

/** Says what `authorize` lets the user do to a session. All parts of a page share one answer for a minute. */
export function readAllowed(id: string): Promise<Allowed> {
  const known = asked.get(id);
  if (known) return known;
  const answer = api.post<Allowed>(`/console${pathOf(id, 'allowed')}`, {}).catch((error: unknown) => {
    if (hasCode(error, 'forbidden')) return { actions: [] };
    asked.delete(id);
    throw error;
  });
  asked.set(id, answer);
  setTimeout(() => asked.delete(id), FRESH_MS);
  return answer;
}

/** Undefined until the server has answered, and with no `id`. */
export function useAllowed(id: string | undefined): Allowed['actions'] | undefined {
  return useLoaded(async () => (id === undefined ? id : (await readAllowed(id)).actions), id ?? '', FRESH_MS).value;
}
