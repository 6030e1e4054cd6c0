import type { Session } from '../../client/session.js';
import type { Status } from '../../client/read/status.js';
import type { Settings } from '../options.js';
import { publicEvent, type SessionEvent } from '../public-view.js';
import { Exchange } from './exchange.js';
import type { Chunk } from './protocol.js';

/**
 * We end a stream that has been quiet for this long if the session is blocked, or if a call awaits a person while
 * another is open. That other call may be waiting its turn behind the first, and the browser acts only once we end.
 */
const QUIET_MS = 10_000;

export interface Target {
  /** An offset at or before the start of the exchange. */
  readonly from: number;
  /** The message whose exchange to follow. Default: the first exchange. */
  readonly messageId?: string;
  /** The approvals that the browser has just sent. It already has the message up to their requests. */
  readonly answered?: readonly string[];
}

/** Keeps the set of what is blocked: the session itself, and each of its delegates by the index of its call. */
function trackBlocks(blocked: Set<number | 'session'>, event: SessionEvent | undefined): void {
  if (event?.type === 'blocked') blocked.add('session');
  if (event?.type === 'unblocked') blocked.delete('session');
  if (event?.type === 'delegate' || event?.type === 'result') blocked.delete(event.call);
  if (event?.type === 'delegate' && event.blocked) blocked.add(event.call);
}

/**
 * Streams one exchange as an assistant message, until it has its reply or can go no further without a person, which
 * includes being queued behind an exchange that waits for one. It does not end on what it reads before `status.length`,
 * since a later entry may have overtaken that.
 */
export async function* followExchange(
  session: Session,
  status: Status,
  { from, messageId, answered = [] }: Target,
  { retriedText, links }: Pick<Settings, 'retriedText'> & { readonly links: string },
  left: AbortSignal,
): AsyncGenerator<Chunk> {
  const stop = new AbortController();
  const abort = (): void => {
    stop.abort();
  };
  left.addEventListener('abort', abort);
  const exchange = new Exchange(messageId, retriedText);
  const blocked = new Set<number | 'session'>(status.drift && !status.drift.delegate ? ['session'] : []);
  let isOldNews = answered.length > 0;
  let quiet = status.state === 'blocked' ? setTimeout(abort, QUIET_MS) : undefined;

  try {
    for await (const watched of session.watch({ from, signal: stop.signal })) {
      const event = publicEvent(watched, links);
      trackBlocks(blocked, event);
      for (const chunk of event ? exchange.add(event) : []) {
        if (chunk.type === 'tool-approval-request' && answered.includes(chunk.approvalId)) isOldNews = false;
        else if (!isOldNews || chunk.type === 'start' || event?.type === 'reply') yield chunk;
      }
      if (exchange.isOver) break;
      if (watched.type !== 'entry') continue;
      clearTimeout(quiet);
      if (watched.entry.offset < status.length - 1) continue;
      if (exchange.hasReply || exchange.waiting === 'all') break;
      if (blocked.size > 0 || exchange.waiting === 'some') quiet = setTimeout(abort, QUIET_MS);
    }
  } finally {
    clearTimeout(quiet);
  }
  yield* exchange.end(blocked.size > 0);
}
