import type { ContextMessage, InferenceRequest } from './inference.js';
import { fileText, isPicture } from './text-file.js';
import type { AssistantTurn, Content } from './values.js';

// Guesses at token counts, for where a provider has not counted. They lean high, since limits depend on them.

/** English prose has about four bytes of UTF-8 to a token. Code, Chinese and Japanese have about three. */
export const BYTES_PER_TOKEN = 3;
const MESSAGE_TOKENS = 3;
const ATTACHMENT_TOKENS = 2_000;
/** A page of a PDF is some 60 KB, and is read as text and as an image. */
const FILE_BYTES_PER_TOKEN = 30;

export function textTokens(text: string): number {
  return Buffer.byteLength(text) / BYTES_PER_TOKEN;
}

/** A larger attachment is left out of a request to most models. */
const MOST_ATTACHMENT_TOKENS = 100_000;

function partTokens(part: Content): number {
  if (part.type === 'attachment') {
    const tokens = part.size / (/^text\/|json|xml/i.test(part.mimeType) ? BYTES_PER_TOKEN : FILE_BYTES_PER_TOKEN);
    return isPicture(part.mimeType) ? ATTACHMENT_TOKENS : Math.min(tokens, MOST_ATTACHMENT_TOKENS);
  }
  const text = part.type === 'text' ? part.text : fileText(part);
  if (text !== undefined) return textTokens(text);
  const isFile = part.type === 'inlineFile' && !part.mimeType.startsWith('image/');
  return Math.max(ATTACHMENT_TOKENS, isFile ? Buffer.byteLength(part.data, 'base64') / FILE_BYTES_PER_TOKEN : 0);
}

/** What the model wrote, without its reasoning. */
export function turnTokens({ text, calls }: AssistantTurn): number {
  return calls.reduce((sum, call) => sum + textTokens(call.name + call.arguments), textTokens(text));
}

export function messageTokens({ message, attachments = [] }: ContextMessage): number {
  // Replay data holds the turn's reasoning and hosted work, and often its text again.
  if ('turn' in message)
    return MESSAGE_TOKENS + Math.max(turnTokens(message.turn), textTokens(message.turn.providerData ?? ''));
  const own: readonly Content[] =
    'parts' in message ? message.parts : [{ type: 'text', text: 'text' in message ? message.text : message.content }];
  return [...own, ...attachments].reduce((sum, part) => sum + partTokens(part), MESSAGE_TOKENS);
}

export function requestTokens({ system, tools, outputSchema, messages }: InferenceRequest): number {
  const policy = textTokens(system + JSON.stringify([tools, outputSchema]));
  return messages.reduce((sum, message) => sum + messageTokens(message), policy);
}
