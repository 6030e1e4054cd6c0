import { Conversation, type ConversationItem } from '../../context/conversation.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { ReadEntry } from '../../store/losses.js';
import { Mender } from '../../store/mender.js';

/**
 * Gives the conversation that a log holds, with placeholders for what is lost. With `openResult`, the calls that have
 * no result at the end of the log get that one.
 */
export async function* itemsOf(
  entries: AsyncIterable<ReadEntry>,
  openResult?: string,
): AsyncGenerator<ConversationItem> {
  const [mender, conversation] = [new Mender(), new Conversation()];
  const said = (mended: Iterable<LogEntry>): ConversationItem[] =>
    [...mended].flatMap((entry) => conversation.add(entry));
  for await (const entry of entries) yield* said(mender.add(entry));
  if (openResult !== undefined) yield* said(mender.closeCalls({ offset: Infinity, time: 0 }, openResult));
  yield* conversation.unfinished();
}
