import type { Session } from '../../client/session.js';
import type { Status } from '../../client/read/status.js';
import { BLOCKED_TEXT } from '../errors.js';
import type { Settings } from '../options.js';
import { publicEvent } from '../public-view.js';
import { Answer, answerId } from './answer.js';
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
  const answer = new Answer(retriedText);
  /** The exchange behind which our message is queued. None of it is sent. */
  let ahead = new Answer('hold');
  const waiting = (): Answer['waiting'] => (hasBegun ? answer : ahead).waiting;
  let [hasBegun, isOldNews, isBlocked] = [false, answered.length > 0, status.state === 'blocked'];
  let quiet = isBlocked ? setTimeout(abort, QUIET_MS) : undefined;
  /** The chunks that ended a failed exchange, which count only if it has not been resumed. */
  let failure: Chunk[] = [];

  try {
    for await (const watched of session.watch({ from, signal: stop.signal })) {
      const offset = watched.type === 'entry' ? watched.entry.offset : undefined;
      const isCurrent = offset !== undefined && offset >= status.length - 1;
      const event = publicEvent(watched, links);
      if (event?.type === 'blocked' || event?.type === 'unblocked') isBlocked = event.type === 'blocked';
      if (event?.type === 'delegate') isBlocked = event.blocked;

      const isOurs = (id: string): boolean => id === (messageId ?? id);
      if (!hasBegun && (event?.type === 'exchange' || event?.type === 'taken') && isOurs(event.id)) {
        hasBegun = true;
        yield { type: 'start', messageId: answerId(event.id) };
      }
      if (event?.type === 'resumed') failure = [];
      if (event?.type === 'exchange' && failure.length > 0) break;
      // A message that is still queued when its session closes gets a reply with no exchange.
      if (event?.type === 'reply' && (hasBegun || event.ids.some(isOurs))) {
        const ending = [...answer.add(event)];
        if (event.outcome !== 'failed') return yield* ending;
        yield* ending.filter(({ type }) => type !== 'error');
        failure = ending.filter(({ type }) => type === 'error');
      } else if (event && hasBegun) {
        for (const chunk of answer.add(event)) {
          if (chunk.type === 'tool-approval-request' && answered.includes(chunk.approvalId)) isOldNews = false;
          else if (!isOldNews) yield chunk;
        }
      } else if (event?.type === 'reply') ahead = new Answer('hold');
      else if (event) Array.from(ahead.add(event));

      if (isCurrent && (failure.length > 0 || waiting() === 'all')) break;
      if (offset === undefined) continue;
      clearTimeout(quiet);
      if (isCurrent && (isBlocked || waiting() === 'some')) quiet = setTimeout(abort, QUIET_MS);
    }
  } finally {
    clearTimeout(quiet);
  }
  if (failure.length > 0) yield* failure;
  else if (waiting() !== 'none') yield* answer.finish('tool-calls');
  else yield { type: 'error', errorText: isBlocked ? BLOCKED_TEXT : 'The session ended before it replied.' };
}
