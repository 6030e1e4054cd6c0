import { Store } from './store.js';

// The view is in the address's fragment, so that the handler serves one page under any base path.

export const fragment = new Store(location.hash);
addEventListener('hashchange', () => {
  fragment.set(location.hash);
});

export function parseRoute(hash: string): { view: string; query: URLSearchParams } {
  const [, view = '', query] = /^#\/([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { view: view || 'inbox', query: new URLSearchParams(query) };
}

export type Query = Readonly<Record<string, string | readonly string[]>>;

/** Leaves out the parameters that are empty, and repeats those that are lists. */
export function queryText(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => value !== '')).toString();
}

export function hrefOf(view: string, query: Query = {}): string {
  const text = queryText(query);
  return `#/${view}${text && `?${text}`}`;
}

export function sessionHref(id: string, tab = ''): string {
  return hrefOf('session', { id, tab });
}
