import { InferenceError, type ContextMessage, type Model } from '../../messages/inference.js';
import { digestText } from '../../messages/digest.js';
import { isPicture, quotedFile } from '../../messages/text-file.js';
import { safeText } from '../../messages/text.js';
import {
  providerName,
  type AssistantTurn,
  type AttachmentPart,
  type Content,
  type Provider,
} from '../../messages/values.js';
import { CallNamer, type WireCall } from './calls.js';
import { modelFor } from './model-options.js';
import {
  isBlank,
  textPart,
  type Media,
  type ModelRequest,
  type Prompt,
  type PromptItem,
  type TurnItem,
  type WirePart,
} from './prompt.js';
import type { Protocol } from './protocol.js';
import { readBlocks } from './replay.js';
import { readNote } from './turn-note.js';

const EMPTY_MESSAGE = textPart('(empty message)');
const GO_ON: PromptItem = { type: 'user', parts: [textPart('(continue)')] };

/** Repairs whatever in a request a provider would refuse. The stored messages do not change. */
export function toPrompt(request: ModelRequest, target: Protocol): Prompt {
  const { model, messages, tools, outputSchema, purpose, cacheKey } = request;
  const provider = target.provider(model);
  const lastTurn = messages.findLastIndex(({ message }) => message.role === 'assistant');
  const namer = new CallNamer();
  const system = [request.system];
  const items: PromptItem[] = [];
  let unanswered: WireCall[] = [];

  for (const [index, entry] of messages.entries()) {
    const { message } = entry;
    const admit = (parts: readonly Content[]): WirePart[] => admitParts(parts, target, model, index < lastTurn);
    if (message.role === 'system' && items.length === 0) {
      system.push(message.text);
    } else if (message.role === 'assistant') {
      if (awaitsUser(items)) items.push(GO_ON);
      const turn = toTurnItem('turn' in message ? message.turn : turnOfParts(message.parts), entry, provider, namer);
      if (!isBlank(turn.text) || turn.calls.length > 0 || turn.paused) items.push(turn);
      unanswered = [...turn.calls];
    } else if (message.role === 'tool') {
      const call = unanswered.shift();
      if (!call) throw new InferenceError('permanent', `Message ${index} is a tool result that follows no call.`);
      // A text file joins the result itself, since some protocols send attachments in a message of the user's.
      const { attachments = [] } = entry;
      const files = attachments.map((part) => asText(part, target));
      const result = {
        call,
        text: [message.content, ...files.filter((text) => text !== undefined)].join('\n'),
        isError: entry.isError ?? false,
        attachments: admit(attachments.filter((_, at) => files[at] === undefined)),
      };
      const last = items.at(-1);
      if (last?.type === 'results') last.results.push(result);
      else items.push({ type: 'results', results: [result] });
    } else {
      const parts = admit('parts' in message ? message.parts : [textPart(message.text)]);
      items.push({ type: 'user', parts: parts.length > 0 ? parts : [EMPTY_MESSAGE] });
    }
  }
  if (awaitsUser(items)) items.push(GO_ON);
  return {
    model: modelFor(request),
    system: system.filter((text) => !isBlank(text)).join('\n\n'),
    items,
    tools,
    outputSchema,
    purpose,
    // Providers limit the key's length, and need not learn a session's id.
    cacheKey: cacheKey === undefined ? undefined : digestText(cacheKey).slice(0, 32),
  };
}

function awaitsUser(items: readonly PromptItem[]): boolean {
  const last = items.at(-1);
  return last === undefined || (last.type === 'turn' && !last.paused);
}

function toTurnItem(turn: AssistantTurn, entry: ContextMessage, target: Provider, namer: CallNamer): TurnItem {
  const own = turn.provider?.kind === target.kind && providerName(turn.provider) === providerName(target);
  return {
    type: 'turn',
    text: turn.text,
    calls: turn.calls.map((call) => namer.toWire(call, own)),
    blocks: own ? readBlocks(turn) : [],
    own,
    imported: entry.model === undefined,
    citations: entry.citations ?? [],
    ...(own && readNote(entry.prefix)),
  };
}

/** No protocol takes an image or a file from the assistant. */
function turnOfParts(parts: readonly Content[]): AssistantTurn {
  return { text: parts.map((part) => (part.type === 'text' ? part.text : placeholder(part))).join('\n'), calls: [] };
}

/**
 * A new part that the provider cannot take fails the request, so that the user learns of it. One that another model has
 * already answered becomes a placeholder, or the session could never change models.
 */
function admitParts(parts: readonly Content[], target: Protocol, model: Model, answered: boolean): WirePart[] {
  return parts.flatMap((given): WirePart[] => {
    if (given.type === 'attachment') return [textPart(placeholder(given))];
    if (given.type === 'text') return isBlank(given.text) ? [] : [given];
    const part = plainestForm(given);
    const text = asText(part, target);
    if (text !== undefined) return [textPart(text)];
    if (target.accepts(part)) return [part];
    if (answered) return [textPart(placeholder(part))];
    const advice = part.type === 'imageUrl' ? 'Send the image inline.' : 'Convert it to a type that it takes.';
    throw new InferenceError('permanent', `${model.provider} does not accept ${describe(part)}. ${advice}`, {
      contentRejected: true,
    });
  });
}

/** The text that is sent in place of a text file. Most servers take only a PDF as a file, and all of them take text. */
function asText(part: Content, target: Protocol): string | undefined {
  return part.type === 'inlineFile' && target.hasTextDocuments && target.accepts(part) ? undefined : quotedFile(part);
}

/** An image that came as a file or as a data URL becomes an inline image, which every provider takes. */
function plainestForm(part: Media): Media {
  if (part.type === 'inlineFile' && isPicture(part.mimeType)) {
    return { type: 'inlineImage', mimeType: part.mimeType, data: part.data };
  }
  const [, mimeType, data] = (part.type === 'imageUrl' && /^data:(image\/[\w.+-]+);base64,(.+)$/.exec(part.url)) || [];
  return mimeType && data ? { type: 'inlineImage', mimeType, data } : part;
}

function describe(part: Media | AttachmentPart): string {
  if (part.type === 'imageUrl') return 'an image URL';
  return `${part.type === 'inlineImage' ? 'an image' : 'a file'} of type ${safeText(part.mimeType, 100)}`;
}

function placeholder(part: Media | AttachmentPart): string {
  return `[Left out: ${describe(part)}]`;
}
