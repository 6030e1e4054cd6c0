import type { ContextMessage } from '../messages/inference.js';
import type { Content } from '../messages/values.js';
import { Conversation, type Said } from './conversation.js';
import type { Hiding } from './entries.js';
import type { LogEntry } from './log-entry.js';

/**
 * What the model sees. `entries` is the log from the last compaction's `keepFrom`, preceded by any earlier message that
 * was taken after it.
 */
export function contextOf(entries: readonly LogEntry[]): Said[] {
  const conversation = new Conversation();
  const said = entries.flatMap((entry) => conversation.add(entry));

  const compaction = entries.findLast((entry) => entry.type === 'compaction');
  if (compaction) {
    const { keepFrom: offset, summary, briefing } = compaction;
    if (briefing !== undefined) said.unshift({ offset, note: 'briefing', message: { role: 'system', text: briefing } });
    said.unshift({ offset, note: 'summary', message: { role: 'system', text: summary } });
  }

  const hidden = hiddenOffsets(entries);
  return said.map((item) => {
    const what = item.note ? undefined : hidden.get(item.offset);
    return what ? hide(item, what) : item;
  });
}

const NOTE_TAGS = { briefing: 'briefing', repair: 'note', summary: 'summary_of_earlier_conversation' };

/** A note goes to the model as user text, since a system message would be moved into the cached prefix. */
export function forRequest({ message, note, model, prefix, isError, attachments }: Said): ContextMessage {
  if (!note || !('text' in message)) return { message, model, prefix, isError, attachments };
  return { message: { role: 'user', text: `<${NOTE_TAGS[note]}>\n${message.text}\n</${NOTE_TAGS[note]}>` } };
}

/** Resuming an exchange shows again the text that its failure hid: the cause may have been something else. */
function hiddenOffsets(entries: readonly LogEntry[]): Map<number, Hiding['what']> {
  const hidings: Hiding[] = [];
  let undoable = false;
  for (const entry of entries) {
    if (entry.type === 'hidden') hidings.push(entry);
    if (entry.type === 'resumed' && undoable) hidings.pop();
    if (['hidden', 'resumed', 'exchange'].includes(entry.type))
      undoable = entry.type === 'hidden' && entry.what === 'all';
  }
  return new Map(hidings.flatMap(({ offsets, what }) => offsets.map((offset) => [offset, what] as const)));
}

const HIDDEN_ATTACHMENT = '[An attachment is left out here, because the provider rejected it.]';

function hide(item: Said, what: Hiding['what']): Said {
  const { message } = item;
  if (message.role === 'tool') {
    const verdict = item.isError ? 'did not succeed' : 'succeeded';
    const content =
      what === 'all'
        ? `[The call ${verdict}. Its result is left out, because the provider rejected it.]`
        : `${message.content}\n${HIDDEN_ATTACHMENT}`;
    return { ...item, message: { ...message, content }, attachments: undefined };
  }
  if (what === 'all') {
    return {
      ...item,
      message: { role: 'user', text: '[A message is left out here, because the provider rejected it.]' },
    };
  }
  if (!('parts' in message)) return item;
  const parts = message.parts.map((part): Content =>
    part.type === 'text' ? part : { type: 'text', text: HIDDEN_ATTACHMENT },
  );
  return { ...item, message: { ...message, parts } };
}

function hasAttachments({ message, attachments = [] }: Said): boolean {
  return attachments.length > 0 || ('parts' in message && message.parts.some(({ type }) => type !== 'text'));
}

/**
 * What to hide after a provider has rejected this context, the likeliest cause first: attachments that no request has
 * yet carried, then older ones (which a new provider may refuse, or whose URL may have expired), then the new text.
 */
export function suspects(context: readonly Said[]): Hiding | undefined {
  const lastTurn = context.findLastIndex(({ message }) => message.role === 'assistant');
  const fresh = context.slice(lastTurn + 1).filter(({ note }) => !note);
  const ladder: [readonly Said[], Hiding['what']][] = [
    [fresh.filter(hasAttachments), 'attachments'],
    [context.filter(hasAttachments), 'attachments'],
    [fresh, 'all'],
  ];
  const found = ladder.find(([items]) => items.length > 0);
  return found && { offsets: found[0].map(({ offset }) => offset), what: found[1] };
}
