import type { Attributes } from '@opentelemetry/api';
import type { InferenceRequest, InferenceResult, Stop } from '../src/messages/inference.js';
import { parseModelJson } from '../src/messages/parse-json.js';
import { abridge } from '../src/messages/text.js';
import type { Content, Message, ToolCall } from '../src/messages/values.js';
import { usageAttributes } from './spans.js';

/** Each text in a span is abridged to this. */
const TEXT_BYTES = 16_384;

/** The providers that the conventions know by another name. */
const PROVIDER_NAMES = new Map([['google', 'gcp.gemini']]);

const FINISH_REASONS: Record<Stop, string> = {
  answer: 'stop',
  needs_tools: 'tool_call',
  output_limit: 'length',
  content_filter: 'content_filter',
  refusal: 'refusal',
  paused: 'paused',
};

export function spanText(text: string): string {
  return abridge(text, TEXT_BYTES);
}

export function requestAttributes({ model, outputSchema, purpose }: InferenceRequest): Attributes {
  return {
    'gen_ai.provider.name': model && (PROVIDER_NAMES.get(model.provider) ?? model.provider),
    'gen_ai.request.model': model?.name,
    'gen_ai.request.temperature': model?.sampling?.temperature,
    'gen_ai.request.top_p': model?.sampling?.topP,
    'gen_ai.request.max_tokens': model?.sampling?.maxOutputTokens,
    'gen_ai.output.type': outputSchema && 'json',
    'longloop.purpose': purpose,
  };
}

export function resultAttributes({ turn, stop, usage, responseModel }: InferenceResult): Attributes {
  return {
    'gen_ai.response.id': turn.responseId,
    'gen_ai.response.model': responseModel,
    'gen_ai.response.finish_reasons': [FINISH_REASONS[stop]],
    ...usageAttributes(usage),
  };
}

/** The text of a request, for a worker that has been asked to record it. */
export function requestContent({ system, messages }: InferenceRequest): Attributes {
  return {
    'gen_ai.system_instructions': JSON.stringify(textParts(system)),
    'gen_ai.input.messages': JSON.stringify(
      messages.map(({ message }) => ({ role: message.role, parts: partsOf(message) })),
    ),
  };
}

export function resultContent({ turn, stop }: InferenceResult): Attributes {
  const parts = partsOf({ role: 'assistant', turn });
  return {
    'gen_ai.output.messages': JSON.stringify([{ role: 'assistant', parts, finish_reason: FINISH_REASONS[stop] }]),
  };
}

function textParts(text: string): object[] {
  return text === '' ? [] : [{ type: 'text', content: spanText(text) }];
}

function partsOf(message: Message): object[] {
  if (message.role === 'tool') {
    return [{ type: 'tool_call_response', id: message.callId, response: spanText(message.content) }];
  }
  if ('text' in message) return textParts(message.text);
  if ('parts' in message) return message.parts.flatMap(contentParts);
  return [...textParts(message.turn.text), ...message.turn.calls.map(callPart)];
}

/** An image or a file is named by its type alone. */
function contentParts(part: Content): object[] {
  return part.type === 'text' ? textParts(part.text) : [{ type: part.type }];
}

function callPart({ id, name, arguments: text }: ToolCall): object {
  let input: unknown = spanText(text);
  try {
    input = parseModelJson(spanText(text));
  } catch {
    // Arguments that are not JSON, or were abridged, stay text.
  }
  return { type: 'tool_call', id, name, arguments: input };
}
