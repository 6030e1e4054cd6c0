import type { ContextMessage } from '../messages/inference.js';
import type { Message } from '../messages/values.js';
import type { Loaded, ResultStatus } from '../session/log/entries.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { present } from '../session/present.js';
import { WORKSPACE_TEXT } from '../session/frozen/texts.js';

/** A message of the conversation, and the offset of the entry at which it joined. */
export interface ConversationItem extends ContextMessage {
  readonly offset: number;
  /** Of a tool result. */
  readonly status?: ResultStatus;
  /** The model sees a placeholder for all of it. */
  readonly hidden?: boolean;
  /** Set for what the loop itself added. */
  readonly note?: 'briefing' | 'repair' | 'instance_lost' | 'summary' | 'skills' | 'outcome';
  /** Of a summary. */
  readonly loaded?: Loaded;
  /** Of a turn: an interrupt stopped the model in the middle of it. */
  readonly cutOff?: boolean;
}

function lateResultItem(entry: Extract<LogEntry, { type: 'late_result' }>): Omit<ConversationItem, 'offset'> {
  const { tool, status, message, attachments } = entry;
  const { callId, content } = message.role === 'tool' ? message : { callId: '', content: '' };
  const news =
    entry.call === undefined ? 'had been given up, but it ran to its end' : 'went on in the background, and has ended';
  const text = `Your earlier call ${callId} to ${tool} ${news}.${entry.filesRolledBack ? WORKSPACE_TEXT.rolledBack : ''} It ${status === 'ok' ? 'succeeded' : 'did not succeed'}, with this result:\n${content}`;
  return { note: 'outcome', message: { role: 'system', text }, attachments };
}

/** Turns a log, fed in order, into its conversation: messages where they were taken, and results in call order. */
export class Conversation {
  readonly #queued = new Map<number, Message>();
  readonly #untold = new Map<number, Omit<ConversationItem, 'offset'>>();
  /** The arguments that approvers gave to calls which have no result yet. */
  readonly #edits = new Map<number, string>();
  #results: (ConversationItem | undefined)[] = [];

  /** The messages that this entry completes. */
  add(entry: LogEntry): ConversationItem[] {
    const { offset } = entry;
    if (entry.type === 'message') this.#queued.set(offset, entry.message);
    if (entry.type === 'imported')
      return [{ offset, message: entry.message, ...(entry.attachments && { attachments: entry.attachments }) }];
    if (entry.type === 'note') return [{ offset, note: entry.kind, message: { role: 'system', text: entry.text } }];
    if (entry.type === 'taken') {
      const message = present(this.#queued.get(entry.message.offset), 'queued message');
      this.#queued.delete(entry.message.offset);
      return [{ offset, message }];
    }
    if (entry.type === 'decision' && entry.edited !== undefined)
      this.#edits.set(entry.edited, entry.told ?? entry.arguments ?? '');
    if (entry.type === 'late_result')
      this.#untold.set(offset, lateResultItem({ ...entry, message: this.#withEdit(entry) }));
    if (entry.type === 'told') {
      const item = this.#untold.get(entry.result.offset);
      this.#untold.delete(entry.result.offset);
      return item ? [{ offset, ...item }] : [];
    }
    if (entry.type === 'turn') {
      const { turn, model, prefix, citations, stop, usage } = entry;
      const contextTokens = entry.contextTokens ?? (usage && usage.inputTokens + usage.outputTokens);

      // A call whose result was lost with its segment must not pass its edit on to this turn's calls.
      turn.calls.forEach((_, index) => this.#edits.delete(index));
      this.#results = turn.calls.map(() => undefined);
      return [
        {
          offset,
          message: { role: 'assistant', turn },
          model,
          prefix,
          citations,
          contextTokens,
          cutOff: stop === 'interrupted',
        },
      ];
    }
    if (entry.type === 'result') {
      const { attachments, status } = entry;
      const message = this.#withEdit(entry);
      this.#results[entry.call] = { offset, message, attachments, status, ...(status !== 'ok' && { isError: true }) };
      if (!this.#results.includes(undefined)) return this.unfinished();
    }
    return [];
  }

  /** Takes the results so far of a step that still has open calls. */
  unfinished(): ConversationItem[] {
    return this.#results.splice(0).filter((result) => result !== undefined);
  }

  /** The model's turn keeps its own arguments, since it may be signed. So the result says what ran. */
  #withEdit({ call, message }: { readonly call?: number; readonly message: Message }): Message {
    const edit = call === undefined ? undefined : this.#edits.get(call);
    if (call === undefined || edit === undefined || message.role !== 'tool') return message;
    this.#edits.delete(call);
    return { ...message, content: `[The approver changed the arguments to: ${edit}]\n${message.content}` };
  }
}
