import type { Status } from '../../client/read/status.js';
import type { Session } from '../../client/session.js';
import { Answer } from '../chat/answer.js';
import { BLOCKED_TEXT, ENDED_TEXT } from '../public-texts.js';
import { publicEvent, type StoredEvent } from '../public-view.js';
import type { RunInput } from './input.js';
import { interruptOf } from './interrupts.js';
import { Thread, type AgUiEvent } from './thread.js';

/** A run that waits for a person gives the other calls of the turn this long. What they do later comes with the next run. */
const OTHER_CALLS_MS = 3_000;
/** A new message makes a blocked session look at its worker again, which may free it. */
const BLOCKED_MS = 10_000;

export interface Run {
  readonly input: RunInput;
  /** The events before `from`, back to one that the client has. */
  readonly past: readonly StoredEvent[];
  /** The length of the log before this run did anything. */
  readonly from: number;
  /** The id of the message that this run has sent, if any. */
  readonly messageId?: string;
  /** From after this run's commands. It is undefined if no message has started the session. */
  readonly status?: Status;
  readonly links: string;
  readonly holdsText: boolean;
}

type ReplyEvent = StoredEvent & { type: 'reply' };

function isAtRest({ state, exchange, queued }: Status): boolean {
  return state === 'closed' || (state !== 'running' && exchange === undefined && queued === 0);
}

/** Streams what the session does, until our message has its reply, the session is at rest, or it needs a person. */
export async function* eventsOf(session: Session, run: Run, left: AbortSignal): AsyncGenerator<AgUiEvent> {
  const { input, past, from, messageId, links, holdsText } = run;
  const { threadId, runId, messages } = input;
  const newest = messageId === undefined ? undefined : messages.at(-1);
  // An edit has gone to the log under another id, so the client gets the first wording back.
  const thread = new Thread(messages.filter((message) => message !== newest || message.id === messageId));
  yield { type: 'RUN_STARTED', threadId, runId };
  yield* thread.catchUp(past, messages, newest);

  let { status } = run;
  const calls = new Answer('hold');
  for (const event of past) Array.from(calls.add(event));
  const isOurs = (event: StoredEvent): event is ReplyEvent =>
    event.type === 'reply' && (messageId === undefined || event.ids.includes(messageId));
  // A run that only loads the thread is not the one that an old reply ends.
  let reply = messageId !== undefined || input.resume?.length ? past.findLast(isOurs) : undefined;
  let isAnswered = false;

  const stop = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  /** Takes a status that we have caught up with. */
  const mayEnd = (now: Status): boolean => {
    const waitMs = now.state === 'blocked' ? BLOCKED_MS : calls.waiting === 'some' ? OTHER_CALLS_MS : undefined;
    if (waitMs === undefined) clearTimeout(timer);
    timer = waitMs === undefined ? undefined : (timer ?? setTimeout(stop.abort.bind(stop), waitMs));
    return isAnswered || isAtRest(now) || (calls.waiting === 'all' && now.pending.length > 0);
  };
  try {
    if (status && !(status.length <= from && mayEnd(status))) {
      for await (const watched of session.watch({ from, signal: AbortSignal.any([left, stop.signal]) })) {
        const event = publicEvent(watched, links);
        if (event && (!holdsText || 'offset' in event)) yield* thread.add(event);
        if (event && 'offset' in event) {
          Array.from(calls.add(event));
          if (isOurs(event)) [reply, isAnswered] = [event, messageId !== undefined];
        }
        if (watched.type !== 'entry' || watched.entry.offset + 1 < status.length) continue;
        status = await session.status();
        if (isAnswered || (watched.entry.offset + 1 >= status.length && mayEnd(status))) break;
      }
    }
  } finally {
    clearTimeout(timer);
  }
  yield* thread.dropDraft();
  yield endOf(input, status, reply, isAnswered);
}

function endOf(
  { threadId, runId }: RunInput,
  status: Status | undefined,
  reply: ReplyEvent | undefined,
  isAnswered: boolean,
): AgUiEvent {
  const finished = { type: 'RUN_FINISHED', threadId, runId };
  const isOver = isAnswered || !status || isAtRest(status);
  if (isOver && reply?.error) return { type: 'RUN_ERROR', ...reply.error };
  // Once our message is answered, a request of the exchange after it is for the run that follows that one.
  const pending = status?.pending.filter(({ background }) => !isAnswered || background) ?? [];
  if (pending.length > 0) return { ...finished, outcome: { type: 'interrupt', interrupts: pending.map(interruptOf) } };
  if (!isOver) {
    const [code, message] = status.state === 'blocked' ? ['drift', BLOCKED_TEXT] : ['session_closed', ENDED_TEXT];
    return { type: 'RUN_ERROR', code, message };
  }
  if (reply?.outcome === 'interrupted') return { ...finished, outcome: { type: 'cancelled' } };
  const result = reply && { outcome: reply.outcome, limit: reply.limit, output: reply.output };
  return { ...finished, outcome: { type: 'success' }, result };
}
