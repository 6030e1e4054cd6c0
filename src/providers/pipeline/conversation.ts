import { InferenceError, type ContextMessage, type InferenceRequest, type Model } from '../../messages/inference.js';
import { safeText } from '../../messages/text.js';
import { providerName, type AssistantTurn, type Content, type Provider } from '../../messages/values.js';
import { CallNamer, type WireCall } from './calls.js';
import type { Fields } from './json.js';
import { bindingOf, readBlocks } from './replay.js';

export type Media = Exclude<Content, { type: 'text' }>;

export interface TurnItem {
  readonly type: 'turn';
  readonly text: string;
  readonly calls: readonly WireCall[];
  /** Replay data. Empty unless the turn came from the target. */
  readonly blocks: readonly Fields[];
  /** The turn came from the target. */
  readonly own: boolean;
  /** No model is on record for it. */
  readonly imported: boolean;
  readonly binding?: string;
}

export interface ToolResult {
  readonly call: WireCall;
  readonly text: string;
  readonly isError: boolean;
  readonly attachments: readonly Content[];
}

export type Item =
  | { readonly type: 'user'; readonly parts: readonly Content[] }
  | TurnItem
  | { readonly type: 'results'; readonly results: ToolResult[] };

/**
 * A request in the shape that every provider accepts. It starts with a user's message and does not end with a turn; no
 * two turns are neighbours; no message or text part is blank; call ids are unique; every part is one the target takes.
 */
export interface Conversation extends Pick<InferenceRequest, 'system' | 'tools' | 'outputSchema'> {
  readonly model: Model;
  readonly items: readonly Item[];
}

interface Target {
  provider(model: Model): Provider;
  accepts(part: Media): boolean;
}

const textPart = (text: string): Content => ({ type: 'text', text });
const EMPTY_MESSAGE = textPart('(empty message)');
const GO_ON: Item = { type: 'user', parts: [textPart('(continue)')] };

export function toConversation(request: InferenceRequest & { readonly model: Model }, target: Target): Conversation {
  const { model, messages, tools, outputSchema } = request;
  const provider = target.provider(model);
  const lastTurn = messages.findLastIndex(({ message }) => message.role === 'assistant');
  const namer = new CallNamer();
  const system = [request.system];
  const items: Item[] = [];
  const awaitsUser = (): boolean => (items.at(-1)?.type ?? 'turn') === 'turn';
  let unanswered: WireCall[] = [];

  for (const [index, entry] of messages.entries()) {
    const { message } = entry;
    const admit = (parts: readonly Content[]): Content[] => admitParts(parts, target, model, index < lastTurn);
    if (message.role === 'system' && items.length === 0) {
      system.push(message.text);
    } else if (message.role === 'assistant') {
      if (awaitsUser()) items.push(GO_ON);
      const turn = toTurnItem('turn' in message ? message.turn : turnOfParts(message.parts), entry, provider, namer);
      if (turn.text.trim() !== '' || turn.calls.length > 0) items.push(turn);
      unanswered = [...turn.calls];
    } else if (message.role === 'tool') {
      const call = unanswered.shift();
      if (!call) throw new InferenceError('permanent', `Message ${index} is a tool result that follows no call.`);
      const result = {
        call,
        text: message.content,
        isError: entry.isError ?? false,
        attachments: admit(entry.attachments ?? []),
      };
      const last = items.at(-1);
      if (last?.type === 'results') last.results.push(result);
      else items.push({ type: 'results', results: [result] });
    } else {
      const parts = admit('parts' in message ? message.parts : [textPart(message.text)]);
      items.push({ type: 'user', parts: parts.length > 0 ? parts : [EMPTY_MESSAGE] });
    }
  }
  if (awaitsUser()) items.push(GO_ON);
  return { model, system: system.filter((text) => text.trim() !== '').join('\n\n'), items, tools, outputSchema };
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
    binding: bindingOf(entry),
  };
}

/** No protocol takes an image or a file from the assistant. */
function turnOfParts(parts: readonly Content[]): AssistantTurn {
  return { text: parts.map((part) => (part.type === 'text' ? part.text : placeholder(part))).join('\n'), calls: [] };
}

/** A part that the target cannot take fails the request while it is new. Once answered, it becomes a placeholder. */
function admitParts(parts: readonly Content[], target: Target, model: Model, answered: boolean): Content[] {
  return parts.flatMap((given): Content[] => {
    if (given.type === 'text') return given.text.trim() === '' ? [] : [given];
    const isImage = given.type === 'inlineFile' && given.mimeType.startsWith('image/');
    const part: Media = isImage ? { type: 'inlineImage', mimeType: given.mimeType, data: given.data } : given;
    if (target.accepts(part)) return [part];
    if (answered) return [textPart(placeholder(part))];
    const advice = part.type === 'imageUrl' ? 'Send the image inline.' : 'Convert it to a type that it takes.';
    throw new InferenceError('permanent', `${model.provider} does not accept ${describe(part)}. ${advice}`, {
      contentRejected: true,
    });
  });
}

function describe(part: Media): string {
  if (part.type === 'imageUrl') return 'an image URL';
  return `${part.type === 'inlineImage' ? 'an image' : 'a file'} of type ${safeText(part.mimeType, 100)}`;
}

function placeholder(part: Media): string {
  return `[Left out: ${describe(part)}]`;
}

export function dataUrl({ mimeType, data }: { readonly mimeType: string; readonly data: string }): string {
  return `data:${mimeType};base64,${data}`;
}

/** For protocols whose tool results hold only text: their attachments, as the parts of a user message to follow. */
export function attachmentParts(results: readonly ToolResult[]): Content[] {
  return results.flatMap(({ call, attachments }, index) =>
    attachments.length > 0 ? [textPart(`Attached to tool result ${index + 1} (${call.name}):`), ...attachments] : [],
  );
}
