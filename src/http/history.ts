import { z } from 'zod';
import { findLast } from '../client/read/log-search.js';
import type { Status } from '../client/read/status.js';
import type { Session } from '../client/session.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { isNotFound } from './errors.js';
import { storedEvent, type StoredEvent } from './public-view.js';
import { wholeNumber } from './visit.js';

/** A stretch of a session's past, as a reader may see it. */
export interface History {
  readonly events: StoredEvent[];
  /** The offset at which it begins. */
  readonly from: number;
}

interface Range {
  readonly from?: number;
  readonly to?: number;
  /** Without `from`: how many exchanges to go back. */
  readonly limit: number;
}

export const exchangeCount = wholeNumber.pipe(z.int().min(1).max(1_000)).default(100);

/** A chat exists in the browser before its first message starts the session. */
export function statusIfStarted(session: Session): Promise<Status | undefined> {
  return session.status().catch((error: unknown) => {
    if (isNotFound(error)) return undefined;
    throw error;
  });
}

function opensExchange(entry: LogEntry): boolean {
  return entry.type === 'message' || entry.type === 'imported' || (entry.type === 'late_result' && !!entry.wait);
}

/** The offset of the message that is `limit` before `end`, or of the one whose exchange it came in the middle of. */
async function startOf(session: Session, end: number, limit: number): Promise<number> {
  let [seen, first] = [0, 0];
  const before = await findLast(session, end, (entry) => {
    if (seen >= limit && (entry.type === 'reply' || entry.type === 'imported')) return true;
    if (opensExchange(entry)) seen += 1;
    if (opensExchange(entry) || entry.type === 'exchange') first = entry.offset;
    return false;
  });
  return before ? first : 0;
}

export async function readHistory(session: Session, range: Range, links: string): Promise<History> {
  const length = (await statusIfStarted(session))?.length ?? 0;
  const to = Math.min(range.to ?? length, length);
  const from = range.from ?? (to === 0 ? 0 : await startOf(session, to, range.limit));
  const events: StoredEvent[] = [];
  if (from >= to) return { events, from };
  for await (const entry of session.log({ from, to })) {
    const event = storedEvent(entry, links);
    if (event) events.push(event);
  }
  return { events, from };
}
