import { outputFormat } from '../openai/strict-schema.js';
import {
  attachmentParts,
  dataUrl,
  isBlank,
  type Prompt,
  type PromptItem,
  type TurnItem,
  type WirePart,
} from '../pipeline/prompt.js';
import { nonEmpty, type Fields } from '../pipeline/json.js';
import { withModelOptions } from '../pipeline/model-options.js';
import { withSchemaInstruction } from '../pipeline/output-schema.js';
import type { Encoded } from '../pipeline/protocol.js';
import { echo } from './echo.js';

/** The ways in which one server needs a request that another would refuse. */
interface Quirks {
  /** It takes `max_completion_tokens` in place of `max_tokens`. */
  readonly maxCompletionTokens?: boolean;
  /** It takes `prompt_cache_key`, which Groq, Azure's other models and more refuse. */
  readonly cacheKey?: boolean;
  /** The effort goes in a `reasoning` object. */
  readonly reasoningObject?: boolean;
  /** Every turn needs `reasoning_content`, even one that another model wrote. */
  readonly alwaysReasoningContent?: boolean;
  readonly noStreamOptions?: boolean;
  /** A short assistant message must go between a result and a user message. */
  readonly noUserAfterTool?: boolean;
}

/** The keys are values of `model.provider`. */
const QUIRKS = new Map<string, Quirks>([
  ['openai', { maxCompletionTokens: true, cacheKey: true }],
  ['azure', { maxCompletionTokens: true }],
  ['openrouter', { reasoningObject: true }],
  ['deepseek', { alwaysReasoningContent: true }],
  ['mistral', { noStreamOptions: true, noUserAfterTool: true }],
]);

export function encode({ model, system, items, tools, outputSchema, cacheKey }: Prompt): Encoded {
  const { effort, sampling = {} } = model;
  const quirks = QUIRKS.get(model.provider.toLowerCase()) ?? {};
  const instructions =
    outputSchema && model.options?.response_format === null ? withSchemaInstruction(system, outputSchema) : system;
  const messages = items.flatMap((item) => encodeItem(item, quirks));
  const body = {
    model: model.name,
    stream: true,
    stream_options: quirks.noStreamOptions ? undefined : { include_usage: true },
    prompt_cache_key: quirks.cacheKey ? cacheKey : undefined,
    tools: nonEmpty(
      tools.map(({ name, description, inputSchema }) => ({
        type: 'function',
        function: { name, description, parameters: inputSchema },
      })),
    ),
    response_format: outputSchema && {
      type: 'json_schema',
      json_schema: outputFormat(outputSchema),
    },
    ...(quirks.reasoningObject ? { reasoning: effort && { effort } } : { reasoning_effort: effort }),
    temperature: sampling.temperature,
    top_p: sampling.topP,
    [quirks.maxCompletionTokens ? 'max_completion_tokens' : 'max_tokens']: sampling.maxOutputTokens,
    stop: nonEmpty(sampling.stop ?? []),
    messages: [
      ...(instructions === '' ? [] : [{ role: 'system', content: instructions }]),
      ...(quirks.noUserAfterTool ? messages.flatMap(separateUserFromTool) : messages),
    ],
  };
  return { body: withModelOptions(body, model) };
}

function separateUserFromTool(message: Fields, index: number, messages: readonly Fields[]): Fields[] {
  const adjacent = message.role === 'user' && messages[index - 1]?.role === 'tool';
  return adjacent ? [{ role: 'assistant', content: '(results received)' }, message] : [message];
}

function encodeItem(item: PromptItem, quirks: Quirks): Fields[] {
  switch (item.type) {
    case 'user':
      return [encodeUser(item.parts)];
    case 'turn':
      return [encodeTurn(item, quirks)];
    case 'results': {
      const attachments = attachmentParts(item.results);
      return [
        ...item.results.map(({ call, text }) => ({ role: 'tool', tool_call_id: call.id, content: text })),
        ...(attachments.length > 0 ? [encodeUser(attachments)] : []),
      ];
    }
  }
}

function encodeTurn({ text, calls, blocks }: TurnItem, quirks: Quirks): Fields {
  const {
    thinking = '',
    reasoning_content,
    reasoning_details,
    extra_content,
    calls_extra_content,
  } = echo.safeParse(blocks[0]).data ?? {};
  return {
    role: 'assistant',
    // Only a turn with calls can be blank. Servers that pass it on to Claude would be refused its blank text.
    content: isBlank(thinking + text) ? null : thinking + text,
    reasoning_content: reasoning_content ?? (quirks.alwaysReasoningContent ? '' : undefined),
    reasoning_details,
    extra_content,
    tool_calls: nonEmpty(
      calls.map((call, index) => ({
        id: call.id,
        type: 'function',
        function: { name: call.name, arguments: call.arguments },
        extra_content: calls_extra_content?.[index] ?? undefined,
      })),
    ),
  };
}

/** Servers without vision may take only a string. */
function encodeUser(parts: readonly WirePart[]): Fields {
  const allText = parts.every((part) => part.type === 'text');
  return { role: 'user', content: allText ? parts.map((part) => part.text).join('\n\n') : parts.map(encodePart) };
}

function encodePart(part: WirePart): Fields {
  switch (part.type) {
    case 'text':
      return { type: 'text', text: part.text };
    case 'imageUrl':
      return { type: 'image_url', image_url: { url: part.url } };
    case 'inlineImage':
      return { type: 'image_url', image_url: { url: dataUrl(part) } };
    case 'inlineFile':
      return { type: 'file', file: { filename: part.fileName, file_data: dataUrl(part) } };
  }
}
