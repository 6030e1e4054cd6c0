import { DEFAULT_CONTEXT_TOKENS, type ContextMessage } from '../../messages/inference.js';
import { fileText } from '../../messages/text-file.js';
import type { Content } from '../../messages/values.js';
import type { ModelRequest } from './prompt.js';

/** True of English prose. Code and most other languages take more tokens, and `NEAR` leaves room for that. */
const BYTES_PER_TOKEN = 4;
const NEAR = 0.75;

export const estimateTokens = (text: string): number => Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);

/** True if the request probably fills most of the model's window. Images and binary files count only once a provider has. */
export function isNearWindow({ model, system, tools, messages }: ModelRequest): boolean {
  const tokens = messages.reduce(
    (sum, item) => item.contextTokens ?? sum + estimateTokens(textOf(item)),
    estimateTokens(system + JSON.stringify(tools)),
  );
  return tokens >= NEAR * (model.capacity?.contextTokens ?? DEFAULT_CONTEXT_TOKENS);
}

/** True if the request holds an image or a file that no model has answered yet. */
export function hasNewMedia({ messages }: ModelRequest): boolean {
  const unanswered = messages.slice(messages.findLastIndex(({ message }) => message.role === 'assistant') + 1);
  return unanswered.flatMap(partsOf).some(({ type }) => type !== 'text');
}

function partsOf({ message, attachments = [] }: ContextMessage): readonly Content[] {
  return 'parts' in message ? message.parts : attachments;
}

function textOf(item: ContextMessage): string {
  const { message } = item;
  if ('turn' in message) return message.turn.text + message.turn.calls.map((call) => call.arguments).join('');
  const own = 'text' in message ? message.text : 'content' in message ? message.content : '';
  return partsOf(item).reduce((text, part) => text + (part.type === 'text' ? part.text : (fileText(part) ?? '')), own);
}
