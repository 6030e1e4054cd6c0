import { Exchange } from '../../http/chat/exchange.js';
import type { Chunk } from '../../http/chat/protocol.js';
import type { Settings } from '../../http/options.js';
import type { SessionEvent } from '../../http/public-view.js';
import { hasCode, type Api } from '../api.js';
import { NO_DRAFT, type Draft } from '../follower.js';
import { readSession, type Reader } from '../read.js';

/** A message whose answer is wanted, and an offset at or before the start of its exchange. */
export interface Question {
  readonly messageId: string;
  readonly from: number;
}

/** One assistant message of the chat. It answers several messages if they waited their turn together. */
export interface Shown {
  readonly questions: readonly Question[];
  /** The offset of the last event that the chat has been given. */
  given: number;
  hasReply: boolean;
}

/** The SDK sends a decision only once no stream is open. So we wait just this long for the other calls of the turn. */
const OTHER_CALLS_MS = 2_000;
/** A new message makes a blocked session look at its worker again, which may free it. */
const BLOCKED_MS = 10_000;
/** How long we try to reconnect. After that the chat has an error, and `resumeStream` goes on. */
const PATIENCE_MS = 30_000;
const TICK_MS = 250;

/** Gives the chunks of an assistant message that come after `shown.given`, until it can go no further without a person. */
export async function* chunksOf(
  api: Api,
  shown: Shown,
  retriedText: Settings['retriedText'],
  left: AbortSignal,
): AsyncGenerator<Chunk> {
  const stop = new AbortController();
  const reader = readSession(api, Math.min(...shown.questions.map(({ from }) => from)));
  void reader.follow(AbortSignal.any([left, stop.signal]));
  try {
    let [ending, hasStarted]: [Chunk[], boolean] = [[], shown.given >= 0];
    for (const { messageId } of shown.questions) {
      const exchange = new Exchange(messageId, retriedText);
      for await (const event of eventsFor(exchange, reader, left)) {
        const offset = 'offset' in event ? event.offset : Infinity;
        for (const chunk of exchange.add(event)) {
          if (offset > shown.given && !(hasStarted && chunk.type === 'start')) yield chunk;
          hasStarted ||= chunk.type === 'start';
        }
        if ('offset' in event && hasStarted) shown.given = Math.max(shown.given, offset);
      }
      if (left.aborted) return;
      ending = [...exchange.end(reader.getSnapshot().status?.state === 'blocked')];
      shown.hasReply = exchange.hasReply && messageId === shown.questions.at(-1)?.messageId;
      if (!exchange.hasReply) break;
    }
    yield* ending;
  } finally {
    stop.abort();
  }
}

/** Gives a reader's events for as long as they can bring an exchange on. */
async function* eventsFor(exchange: Exchange, reader: Reader, left: AbortSignal): AsyncGenerator<SessionEvent> {
  const [isWaitOver, isBlockOver, isPatienceOver] = [lasts(OTHER_CALLS_MS), lasts(BLOCKED_MS), lasts(PATIENCE_MS)];
  let [seen, said] = [-1, NO_DRAFT];
  while (!left.aborted) {
    const snapshot = reader.getSnapshot();
    const { entries = [], draft, status, error } = snapshot;
    for (const event of entries.slice(entries.findLastIndex(({ offset }) => offset <= seen) + 1)) {
      yield event;
      if (exchange.isOver) return;
      seen = event.offset;
      if (event.type === 'turn' || event.type === 'reply') said = NO_DRAFT;
    }
    yield* changes(said, draft);
    said = draft;

    if (exchange.hasReply || exchange.waiting === 'all' || isWaitOver(exchange.waiting === 'some')) return;
    if (isBlockOver(status?.state === 'blocked' || status?.state === 'closed')) return;
    // The SDK knows a lost connection by this type and word, and then resumes when the page is next in view.
    if (isPatienceOver(!!error) && error)
      throw error.code === 'offline' ? new TypeError('The network is down.') : error;
    if (hasCode(error, 'forbidden', 'session_mismatch', 'not_found')) throw error;

    if (reader.getSnapshot() === snapshot) await reader.changed(TICK_MS, left);
  }
}

function* changes(before: Draft, now: Draft): Generator<SessionEvent> {
  const isContinued = now.text.startsWith(before.text) && now.reasoning.startsWith(before.reasoning);
  if (!isContinued) yield { type: 'reset' };
  for (const type of ['reasoning', 'text'] as const) {
    const text = now[type].slice(isContinued ? before[type].length : 0);
    if (text !== '') yield { type, text };
  }
}

/** Gives a function that says whether a condition has held, at each call, for this long. */
function lasts(ms: number): (holds: boolean) => boolean {
  let since: number | undefined;
  return (holds) => {
    since = holds ? (since ?? Date.now()) : undefined;
    return since !== undefined && Date.now() - since >= ms;
  };
}
