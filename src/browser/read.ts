import type { History } from '../http/history.js';
import type { PublicStatus, SessionEvent, StoredEvent } from '../http/public-view.js';
import type { Api } from './api.js';
import { Follower, type Update } from './follower.js';

export type Reader = Follower<StoredEvent, PublicStatus>;

function updateOf(data: unknown): Update<StoredEvent> {
  const event = data as SessionEvent;
  return 'offset' in event ? { type: 'entry', entry: event } : event;
}

/** Follows what the action `read` shows, from the offset `start` or else from the last hundred exchanges. */
export function readSession(api: Api, start?: number): Reader {
  return new Follower(api, {
    statusPath: '',
    eventsPath: '/events',
    quietMs: 15_000,
    updateOf,
    async page(to, signal) {
      const query = to !== undefined ? `?to=${to}` : start !== undefined ? `?from=${start}` : '';
      const { events, from } = await api.get<History>(api.path(`/history${query}`), signal);
      return { entries: events, from };
    },
  });
}
