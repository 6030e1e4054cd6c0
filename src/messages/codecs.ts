import { z } from 'zod';
import { issuesText } from './text.js';
import type { AssistantTurn, Content, Json, JsonObject, Message, Provider, ToolCall } from './values.js';

const MESSAGE_FORMAT = 'llm_wire.message.v1';
const TURN_FORMAT = 'llm_wire.turn.v1';

function providerToJson(provider: Provider | undefined): JsonObject | null {
  return provider ? { kind: provider.kind, name: provider.kind === 'custom' ? provider.name : null } : null;
}

export function callToJson(call: ToolCall): JsonObject {
  return {
    id: call.id,
    name: call.name,
    arguments: call.arguments,
    provider_id: call.providerId ?? null,
    provider_state: call.providerState ?? null,
  };
}

export function partToJson(part: Content): JsonObject {
  switch (part.type) {
    case 'text':
      return { type: 'text', text: part.text };
    case 'imageUrl':
      return { type: 'image_url', url: part.url };
    case 'inlineImage':
      return { type: 'inline_image', mime_type: part.mimeType, data: part.data };
    case 'inlineFile':
      return { type: 'inline_file', mime_type: part.mimeType, file_name: part.fileName, data: part.data };
    case 'attachment': {
      const { type, name, mimeType, size, url, ...where } = part;
      const given = Object.entries<Json | undefined>(where).filter(([, value]) => value !== undefined);
      return { type, mime_type: mimeType, file_name: name, size, ...(Object.fromEntries(given) as JsonObject) };
    }
  }
}

/** What a provider needs back, for a store that keeps the turn's text and calls beside it. */
export function turnReplayToJson(turn: AssistantTurn): JsonObject {
  return {
    provider: providerToJson(turn.provider),
    response_id: turn.responseId ?? null,
    provider_data: turn.providerData ?? null,
  };
}

/** Writes `llm_wire.turn.v1`. */
export function turnToJson(turn: AssistantTurn): JsonObject {
  return {
    format: TURN_FORMAT,
    provider: providerToJson(turn.provider),
    text: turn.text,
    calls: turn.calls.map(callToJson),
    response_id: turn.responseId ?? null,
    provider_data: turn.providerData ?? null,
  };
}

/** Writes `llm_wire.message.v1`. */
export function messageToJson(message: Message): JsonObject {
  const start = { format: MESSAGE_FORMAT, role: message.role };
  if (message.role === 'tool') return { ...start, call_id: message.callId, content: message.content };
  if ('turn' in message) return { ...start, turn: turnToJson(message.turn) };
  if ('text' in message) return { ...start, text: message.text };
  return { ...start, parts: message.parts.map(partToJson) };
}

const optionalText = z.string().nullish();

const providerJson = z.discriminatedUnion('kind', [
  z.object({ kind: z.enum(['openai', 'anthropic', 'google']) }),
  z.object({ kind: z.literal('custom'), name: z.string() }),
]);

const callJson = z
  .object({
    id: z.string(),
    name: z.string(),
    arguments: z.string(),
    provider_id: optionalText,
    provider_state: optionalText,
  })
  .transform(({ provider_id, provider_state, ...call }): ToolCall => ({
    ...call,
    ...(provider_id != null && { providerId: provider_id }),
    ...(provider_state != null && { providerState: provider_state }),
  }));

/** A part as a caller may send it. */
export const partJson: z.ZodType<Content> = z
  .discriminatedUnion('type', [
    z.object({ type: z.literal('text'), text: z.string() }),
    z.object({ type: z.literal('image_url'), url: z.string() }),
    z.object({ type: z.literal('inline_image'), mime_type: z.string(), data: z.string() }),
    z.object({ type: z.literal('inline_file'), mime_type: z.string(), file_name: z.string(), data: z.string() }),
  ])
  .transform((part): Content => {
    switch (part.type) {
      case 'text':
        return part;
      case 'image_url':
        return { type: 'imageUrl', url: part.url };
      case 'inline_image':
        return { type: 'inlineImage', mimeType: part.mime_type, data: part.data };
      case 'inline_file':
        return { type: 'inlineFile', mimeType: part.mime_type, fileName: part.file_name, data: part.data };
    }
  });

const attachmentJson = z
  .object({
    type: z.literal('attachment'),
    mime_type: z.string(),
    file_name: z.string(),
    size: z.int().nonnegative(),
    id: z.string().optional(),
    file: z.object({ store: z.string(), object: z.string(), digest: z.string() }).optional(),
    data: z.string().optional(),
    again: z.literal(true).optional(),
  })
  .transform(({ mime_type, file_name, ...part }): Content => ({ ...part, name: file_name, mimeType: mime_type }));

/** A part as a log may hold it. */
export const storedPartJson: z.ZodType<Content> = z.unknown().transform((json, context) => {
  const isAttachment = (json as { type?: unknown } | null)?.type === 'attachment';
  const parsed = (isAttachment ? attachmentJson : partJson).safeParse(json);
  for (const { path, message } of parsed.error?.issues ?? []) context.addIssue({ code: 'custom', path, message });
  return parsed.data ?? z.NEVER;
});

const replayJson = z.object({
  provider: providerJson.nullish(),
  response_id: optionalText,
  provider_data: optionalText,
});

function toTurn(replay: z.infer<typeof replayJson>, text: string, calls: readonly ToolCall[]): AssistantTurn {
  return {
    ...(replay.provider && { provider: replay.provider }),
    text,
    calls,
    ...(replay.response_id != null && { responseId: replay.response_id }),
    ...(replay.provider_data != null && { providerData: replay.provider_data }),
  };
}

const turnJson = replayJson
  .extend({ format: z.literal(TURN_FORMAT).nullish(), text: z.string(), calls: z.array(callJson) })
  .transform((turn) => toTurn(turn, turn.text, turn.calls));

const format = z.literal(MESSAGE_FORMAT).nullish();
const partsJson = z.object({ parts: z.array(storedPartJson) });

// `parts` is left unread here because a message with text or a turn ignores it, valid or not.
const messageJson = z.discriminatedUnion('role', [
  z.object({ format, role: z.literal('system'), text: z.string() }),
  z.object({ format, role: z.literal('user'), text: optionalText }),
  z.object({ format, role: z.literal('assistant'), turn: turnJson.nullish() }),
  z.object({ format, role: z.literal('tool'), call_id: z.string(), content: z.string() }),
]);

function decode<T>(what: string, schema: z.ZodType<T>, json: unknown): T {
  const parsed = schema.safeParse(json);
  if (!parsed.success) throw new Error(`Not a valid ${what}: ${issuesText(parsed.error)}`);
  return parsed.data;
}

export function decodePart(json: unknown): Content {
  return decode('part', storedPartJson, json);
}

export function decodeCall(json: unknown): ToolCall {
  return decode('call', callJson, json);
}

/** Rebuilds a turn from the value of `turnReplayToJson` and the text and calls that were kept beside it. */
export function decodeTurnReplay(json: unknown, text: string, calls: readonly ToolCall[]): AssistantTurn {
  return toTurn(decode('turn replay', replayJson, json), text, calls);
}

/** Reads `llm_wire.turn.v1`, or throws with the path of what is wrong. */
export function decodeTurn(json: unknown): AssistantTurn {
  return decode(TURN_FORMAT, turnJson, json);
}

/** Reads `llm_wire.message.v1`, or throws with the path of what is wrong. */
export function decodeMessage(json: unknown): Message {
  const message = decode(MESSAGE_FORMAT, messageJson, json);
  if (message.role === 'tool') return { role: 'tool', callId: message.call_id, content: message.content };
  if (message.role === 'system') return { role: 'system', text: message.text };
  if (message.role === 'user' && message.text != null) return { role: 'user', text: message.text };
  if (message.role === 'assistant' && message.turn) return { role: 'assistant', turn: message.turn };
  if ((json as { parts?: unknown }).parts == null) {
    const usual = message.role === 'user' ? 'text' : 'turn';
    throw new Error(`Not a valid ${MESSAGE_FORMAT}: ${usual}: it is missing. Give "${usual}", or else "parts".`);
  }
  const { parts } = decode(MESSAGE_FORMAT, partsJson, json);
  return message.role === 'user' ? { role: 'user', parts } : { role: 'assistant', parts };
}

/**
 * Reads the message of a stored tool result. Release 0.1.0 stored one with no content if the tool's value had a `toJSON`
 * that gave nothing, and such a session must still open.
 */
export function decodeResultMessage(json: JsonObject): Message {
  return decodeMessage({ content: 'The tool ran to its end, but its result could not be kept.', ...json });
}
