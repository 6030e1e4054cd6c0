import type { LogEntry } from '../../session/log/log-entry.js';
import { newestFirst } from '../../store/log-reader.js';
import type { Session } from '../session.js';

export function backwards(session: Session, end: number): AsyncGenerator<LogEntry> {
  return newestFirst((from, to) => session.log({ from, to }), end);
}

/** The newest entry before `end` that passes the test, which is called on each in turn. */
export async function findLast(
  session: Session,
  end: number,
  test: (entry: LogEntry) => boolean,
): Promise<LogEntry | undefined> {
  for await (const entry of backwards(session, end)) if (test(entry)) return entry;
  return undefined;
}

export async function lastEntry(session: Session, test: (entry: LogEntry) => boolean): Promise<LogEntry | undefined> {
  return findLast(session, (await session.status()).length, test);
}
