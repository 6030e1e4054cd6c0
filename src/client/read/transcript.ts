import type { Message } from '../../messages/values.js';
import { Conversation } from '../../context/conversation.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { ReadEntry } from '../../store/losses.js';
import { Mender } from '../../store/mender.js';

/**
 * Gives the conversation that a log holds, with placeholders for what is lost. With `openResult`, the calls that have
 * no result at the end of the log get that one.
 */
export async function* messagesOf(entries: AsyncIterable<ReadEntry>, openResult?: string): AsyncGenerator<Message> {
  const [mender, conversation] = [new Mender(), new Conversation()];
  const said = (mended: Iterable<LogEntry>): Message[] =>
    [...mended].flatMap((entry) => conversation.add(entry)).map(({ message }) => message);
  for await (const entry of entries) yield* said(mender.add(entry));
  if (openResult !== undefined) yield* said(mender.closeCalls({ offset: Infinity, time: 0 }, openResult));
  for (const { message } of conversation.unfinished()) yield message;
}
