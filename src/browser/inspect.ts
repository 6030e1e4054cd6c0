import type { WatchEvent } from '../client/read/watch.js';
import type { Details, LogPage } from '../http/operator-routes.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { Api, type ConnectOptions } from './api.js';
import { Follower, type Update } from './follower.js';

export type Inspector = Follower<LogEntry, Details>;

const PAGE_ENTRIES = 200;

function updateOf(data: unknown): Update<LogEntry> | undefined {
  const event = data as WatchEvent;
  if (event.type !== 'progress') return event;
  const { progress } = event;
  if (progress.type === 'reasoning') return { type: 'reasoning', text: progress.text };
  return progress.type === 'text' || progress.type === 'refusal' ? { type: 'text', text: progress.text } : undefined;
}

/** The follower behind `connectSession`, on the routes of the action `inspect`: it has the log itself, and the whole status. */
export function inspectSession(options: ConnectOptions): Inspector {
  const api = new Api(options);
  return new Follower(api, {
    statusPath: '/details',
    eventsPath: '/log/events',
    quietMs: 3_000,
    updateOf,
    async page(to, signal) {
      const entries: LogEntry[] = [];
      const end = to === undefined ? '' : `&to=${to}`;
      let start: string | undefined =
        to === undefined ? `last=${PAGE_ENTRIES}` : `from=${Math.max(0, to - PAGE_ENTRIES)}`;
      while (start !== undefined) {
        const page: LogPage = await api.get(api.path(`/log?${start}${end}`), signal);
        entries.push(...page.entries);
        start = page.next === undefined ? undefined : `from=${page.next}`;
      }
      return { entries, from: entries[0]?.offset ?? 0 };
    },
  });
}
