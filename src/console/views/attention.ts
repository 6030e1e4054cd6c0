import type { SessionSummary } from '../../client/read/listing.js';
import { listSessions } from '../lib/api.js';

const LIMIT = '1000';

/** The sessions that need a person. Delegates are left out, since their parents show what they need. */
export interface Attention {
  /** The one with the oldest request comes first. */
  readonly waiting: readonly SessionSummary[];
  readonly requests: number;
  readonly blocked: readonly SessionSummary[];
}

export async function loadAttention(signal: AbortSignal): Promise<Attention> {
  const [waitingList, blockedList] = await Promise.all([
    listSessions({ state: 'waiting', sort: 'waiting', limit: LIMIT }, signal),
    listSessions({ state: 'blocked', limit: LIMIT }, signal),
  ]);
  const isRoot = ({ parent }: SessionSummary): boolean => parent === undefined;
  const blocked = blockedList.sessions.filter(isRoot);
  // A session that is blocked may have requests too.
  const all = [...waitingList.sessions.filter(isRoot), ...blocked.filter(({ pending }) => pending.length > 0)];
  const oldest = ({ requests, startedAt }: SessionSummary): number =>
    requests.length === 0 ? startedAt : Math.min(...requests.map(({ since }) => since ?? startedAt));
  const waiting = all.sort((a, b) => oldest(a) - oldest(b));
  const requests = waiting.reduce((sum, session) => sum + (session.requests.length || session.pending.length), 0);
  return { waiting, requests, blocked };
}
