import { partsIn } from '../../messages/attachments.js';
import { decodeMessage, decodePart, messageToJson, partToJson } from '../../messages/codecs.js';
import { errorText } from '../../messages/text.js';
import type { Content, JsonObject, Message } from '../../messages/values.js';
import { LongloopError } from '../errors.js';

/** A stored message, with the words for where it came from, such as "line 3". */
export interface Sourced {
  readonly where: string;
  readonly json: unknown;
}

export function importError(where: string, problem: string): LongloopError {
  return new LongloopError('invalid_input', `Cannot import ${where}: ${problem}`);
}

/** An export puts a result's images and files beside its message, under a key that other readers of the format ignore. */
export type ImportedMessage = Message & { readonly attachments?: readonly Content[] };

export function exportedJson(message: ImportedMessage): JsonObject {
  return {
    ...messageToJson(message),
    ...(message.attachments && { attachments: message.attachments.map(partToJson) }),
  };
}

export function decodeSourced({ where, json }: Sourced): ImportedMessage {
  try {
    const message = decodeMessage(json);
    const beside = message.role === 'tool' ? (json as { attachments?: unknown }).attachments : undefined;
    const attachments = Array.isArray(beside) ? beside.map(decodePart) : undefined;
    if (partsIn({ message, attachments }).some(({ type }) => type === 'attachment'))
      throw new Error(
        'a part only names an attachment of another session. Import what `export` writes, which has the bytes.',
      );
    return attachments ? { ...message, attachments } : message;
  } catch (error) {
    throw importError(where, errorText(error));
  }
}

/** Decodes a conversation, checks that each call has one result right after its turn, and puts those in call order. */
export function checkedConversation(source: readonly Sourced[]): ImportedMessage[] {
  const items = source.map((one) => ({ where: one.where, message: decodeSourced(one) }));

  const conversation: ImportedMessage[] = [];
  let next = 0;
  for (let item = items[next++]; item; item = items[next++]) {
    const { where, message } = item;
    if (message.role === 'tool') throw unpairedResult(where, message.callId);
    conversation.push(message);

    const first = next;
    while (items[next]?.message.role === 'tool') next += 1;
    const results = items.slice(first, next);
    for (const { id } of 'turn' in message ? message.turn.calls : []) {
      const index = results.findIndex(({ message: result }) => result.role === 'tool' && result.callId === id);
      if (index < 0) throw importError(where, `the call "${id}" has no result. Add one right after its turn.`);
      conversation.push(...results.splice(index, 1).map((result) => result.message));
    }
    const [extra] = results;
    if (extra?.message.role === 'tool') throw unpairedResult(extra.where, extra.message.callId);
  }
  return conversation;
}

function unpairedResult(where: string, callId: string): LongloopError {
  return importError(where, `the result for "${callId}" answers no open call of the turn before it. Remove it.`);
}
