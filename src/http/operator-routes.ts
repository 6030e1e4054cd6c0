import { z } from 'zod';
import type { SessionSummary } from '../client/read/listing.js';
import type { Session } from '../client/session.js';
import type { Status } from '../client/read/status.js';
import { jsonBytes } from '../messages/text.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { SESSION_STATES } from '../session/views/status.js';
import { backwards } from '../client/read/log-search.js';
import { wholeNumber, type Route, type Visit } from './visit.js';
import { watchStream } from './watch-stream.js';
import { linked } from './links.js';

/** The visibility store cannot sort by a memo, so a sorted listing reads this many sessions at most, and sorts those. */
const MOST_SESSIONS = 10_000;
const PAGE_ENTRIES = 1_000;
const PAGE_BYTES = 4 * 1024 * 1024;

export interface Listing {
  readonly sessions: readonly SessionSummary[];
  /** True if more sessions match than are shown. */
  readonly more: boolean;
}

export interface LogPage {
  readonly entries: readonly LogEntry[];
  /** The offset to read on from, if the page was full. */
  readonly next?: number;
}

export interface Details extends Status {
  /** The messages that the model has not read yet, oldest first. */
  readonly unread: readonly (LogEntry & { type: 'message' })[];
}

const listQuery = z.strictObject({
  loop: z.string().optional(),
  state: z.enum([...SESSION_STATES, 'open']).optional(),
  label: z.array(z.string()).default([]),
  lastOutcome: z.enum(['answered', 'refused', 'limit', 'interrupted', 'failed']).optional(),
  activeFrom: wholeNumber.default(0),
  activeTo: wholeNumber.default(Infinity),
  sort: z.enum(['active', 'waiting']).optional(),
  limit: wholeNumber.pipe(z.int().min(1).max(MOST_SESSIONS)).default(100),
});

const atQuery = z.strictObject({ at: wholeNumber.optional() });

/** Smaller comes first: the latest activity, or the oldest request. */
const RANK = {
  active: ({ activeAt, startedAt }: SessionSummary) => -(activeAt ?? startedAt),
  waiting: ({ requests, startedAt }: SessionSummary) =>
    requests.length === 0 ? startedAt : Math.min(...requests.map(({ since }) => since ?? startedAt)),
};

async function list(visit: Visit): Promise<Listing> {
  const { sessions, grant } = await visit.admitToList();
  const { loop = grant.loop, label, activeFrom, activeTo, sort, limit, ...filter } = visit.query(listQuery);
  if (loop !== (grant.loop ?? loop)) return { sessions: [], more: false };
  const found: SessionSummary[] = [];
  const labels = [...label, ...(grant.labels ?? [])];
  for await (const session of sessions.list({ ...filter, loop, context: grant.context, labels })) {
    const activeAt = session.activeAt ?? session.startedAt;
    if (activeAt >= activeFrom && activeAt <= activeTo) found.push(session);
    if (found.length > (sort ? MOST_SESSIONS : limit) || visit.request.signal.aborted) break;
  }
  if (sort) found.sort((a, b) => RANK[sort](a) - RANK[sort](b));
  return { sessions: found.slice(0, limit), more: found.length > limit };
}

async function logPage(visit: Visit): Promise<LogPage> {
  const { session } = await visit.admit('inspect');
  const range = visit.query(z.strictObject({ from: wholeNumber, to: wholeNumber, last: wholeNumber }).partial());
  const entries: LogEntry[] = [];
  let bytes = 0;
  for await (const whole of session.log(range)) {
    const entry = linked(whole, visit.linksOf(session));
    if (entries.length === PAGE_ENTRIES || bytes > PAGE_BYTES) return { entries, next: entry.offset };
    entries.push(entry);
    bytes += jsonBytes(entry);
  }
  return { entries };
}

async function unreadMessages(session: Session, { queued, length, exchange }: Status): Promise<Details['unread']> {
  const unread: Details['unread'][number][] = [];
  if (queued === 0) return unread;
  const taken = new Set([exchange]);
  for await (const entry of backwards(session, length)) {
    if (entry.type === 'taken') taken.add(entry.id);
    if (entry.type === 'message' && !taken.has(entry.id) && unread.unshift(entry) === queued) break;
  }
  return unread;
}

export const OPERATOR_ROUTES: readonly Route[] = [
  { method: 'GET', path: '/sessions', serve: list },
  { method: 'GET', path: '/sessions/:id/log', serve: logPage },
  {
    method: 'GET',
    path: '/sessions/:id/log/events',
    async serve(visit) {
      const admitted = await visit.admit('inspect');
      const links = visit.linksOf(admitted.session);
      return watchStream(visit, admitted, (event) =>
        event.type === 'entry' ? { ...event, entry: linked(event.entry, links) } : event,
      );
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/details',
    async serve(visit): Promise<Details> {
      const { session } = await visit.admit('inspect');
      const status = await session.status();
      const unread = await unreadMessages(session, status);
      return { ...status, unread: unread.map((entry) => linked(entry, visit.linksOf(session))) };
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/text-changes',
    async serve(visit) {
      const { session } = await visit.admit('inspect');
      return { texts: await session.textChanges(visit.query(atQuery)) };
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/policy',
    async serve(visit) {
      const { session } = await visit.admit('inspect');
      return { texts: await session.policy(visit.query(atQuery)) };
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/state',
    async serve(visit) {
      const { session } = await visit.admit('inspect');
      return { state: await session.state() };
    },
  },
];
