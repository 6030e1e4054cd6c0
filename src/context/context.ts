import type { ContextMessage } from '../messages/inference.js';
import { toolCall, type Content, type Message } from '../messages/values.js';
import { attachmentsIn, withChanges } from './checked-files.js';
import { Conversation, type ConversationItem } from './conversation.js';
import type { Hiding } from '../session/log/entries.js';
import { RESULT_WITHHELD } from '../session/frozen/texts.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { withIds } from './attachment-ids.js';

/**
 * What the model sees. `entries` is the log from the last compaction's `keepFrom`, preceded by any earlier message that
 * was taken after it.
 */
export function contextOf(entries: readonly LogEntry[]): ConversationItem[] {
  const conversation = new Conversation();
  const verdicts = new Map(entries.flatMap((entry) => (entry.type === 'checked' ? [[entry.of, entry] as const] : [])));
  const items = entries
    .flatMap((entry) => conversation.add(withIds(entry)))
    .map((item) => {
      const verdict = item.note && item.note !== 'briefing' ? undefined : verdicts.get(item.offset);
      if (!verdict) return item;
      const isPassed = verdict.replacement !== undefined && verdict.files !== undefined && !('lost' in verdict);
      const attachments =
        item.attachments && isPassed ? withChanges(attachmentsIn(item.attachments), verdict.files) : undefined;
      return { ...item, message: afterVerdict(item, verdict), ...(item.attachments && { attachments }) };
    });

  const compaction = entries.findLast((entry) => entry.type === 'compaction');
  if (compaction) {
    const { keepFrom: offset, summary, briefing, loaded } = compaction;
    if (briefing !== undefined)
      items.unshift({ offset, note: 'briefing', message: { role: 'system', text: briefing } });
    items.unshift({ offset, note: 'summary', message: { role: 'system', text: summary }, ...(loaded && { loaded }) });
  }

  const hidden = hiddenOffsets(entries);
  return items.map((item) => {
    const what = isOwnText(item) ? undefined : hidden.get(item.offset);
    // The size that a turn reported no longer holds once a compaction has come after it.
    if (compaction && item.offset < compaction.offset) item = { ...item, contextTokens: undefined };
    return what ? { ...hide(item, what), hidden: what === 'all' } : item;
  });
}

const REFUSED_MESSAGE = '[A message is left out here, because a check refused it.]';

/** What the model reads of a message, an import or a briefing, by the last verdict on it. */
function afterVerdict({ message, note }: ConversationItem, verdict: LogEntry & { type: 'checked' }): Message {
  const { check, reason = '', replacement } = verdict;
  const text = replacement ?? REFUSED_MESSAGE;
  if (message.role === 'tool') return { ...message, content: replacement ?? RESULT_WITHHELD({ check, reason }) };
  if (message.role === 'assistant') {
    const isWithheld = replacement === undefined || 'lost' in verdict;
    const calls = ('turn' in message ? message.turn.calls : []).map((call, at) => {
      const changed = isWithheld ? '{}' : verdict.files?.find(({ index }) => index === at)?.text;
      return toolCall(call.id, call.name, changed ?? call.arguments);
    });
    return { role: 'assistant', turn: { text, calls } };
  }
  // A replacement that is lost may have had changes to the files.
  if (!note && (replacement === undefined || 'lost' in verdict)) return { role: 'user', text };
  if ('text' in message) return { ...message, text };
  const files = withChanges(attachmentsIn(message.parts), verdict.files);
  return { role: 'user', parts: [{ type: 'text', text }, ...files] };
}

/** The loop's own notes are never hidden. The outcome of a call holds a tool's text, so it may be. */
function isOwnText({ note }: ConversationItem): boolean {
  return note !== undefined && note !== 'outcome';
}

const NOTE_TAGS = {
  briefing: 'briefing',
  repair: 'note',
  instance_lost: 'note',
  summary: 'summary_of_earlier_conversation',
  skills: 'loaded_skills',
  outcome: 'call_outcome',
};
const CUT_OFF = '\n[This answer was cut off here by an interrupt.]';

/** A note goes to the model as user text, since a system message would be moved into the cached prefix. */
export function forRequest(item: ConversationItem): ContextMessage {
  const { message, note, model, prefix, isError, attachments, citations, contextTokens } = item;
  if (item.cutOff && 'turn' in message) {
    return { message: { role: 'assistant', turn: { text: message.turn.text + CUT_OFF, calls: [] } }, model };
  }
  if (!note || !('text' in message)) return { message, model, prefix, isError, attachments, citations, contextTokens };
  // A tool's text must not be able to end its own tag, and so pass for the user's words.
  const inner = note === 'outcome' ? message.text.replace(/<(?=\s*\/?\s*call_outcome)/gi, '&lt;') : message.text;
  const text = `<${NOTE_TAGS[note]}>\n${inner}\n</${NOTE_TAGS[note]}>`;
  return {
    message: attachments ? { role: 'user', parts: [{ type: 'text', text }, ...attachments] } : { role: 'user', text },
  };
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

function hide(item: ConversationItem, what: Hiding['what']): ConversationItem {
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
      attachments: undefined,
      message: { role: 'user', text: '[A message is left out here, because the provider rejected it.]' },
    };
  }
  if (!('parts' in message)) return { ...item, attachments: undefined };
  const parts = message.parts.map((part): Content =>
    part.type === 'text' ? part : { type: 'text', text: HIDDEN_ATTACHMENT },
  );
  return { ...item, message: { ...message, parts } };
}

const ABOUT_ATTACHMENTS = /image|file|pdf|document|media|mime|url/i;

function hasAttachments({ message, attachments = [] }: ConversationItem): boolean {
  return attachments.length > 0 || ('parts' in message && message.parts.some(({ type }) => type !== 'text'));
}

/**
 * What to hide after a provider has rejected this context: attachments that no request has yet carried, or else the new
 * text. Older attachments (whose URL may have expired) come between, if the provider's `words` point to one or if
 * hiding the new text has not helped.
 */
export function suspects(context: readonly ConversationItem[], words?: string): Hiding | undefined {
  const lastTurn = context.findLastIndex(({ message }) => message.role === 'assistant');
  // The model must never lose sight of an unknown outcome.
  const fresh = context.slice(lastTurn + 1).filter((item) => !isOwnText(item) && item.status !== 'unknown');
  const blamesOlder = words !== undefined && (ABOUT_ATTACHMENTS.test(words) || fresh.some(({ hidden }) => hidden));
  const ladder: [readonly ConversationItem[], Hiding['what']][] = [
    [fresh.filter(hasAttachments), 'attachments'],
    [blamesOlder ? context.filter(hasAttachments) : [], 'attachments'],
    [fresh, 'all'],
  ];
  const found = ladder.find(([items]) => items.length > 0);
  return found && { offsets: found[0].map(({ offset }) => offset), what: found[1] };
}
