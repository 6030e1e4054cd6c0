import { InferenceError } from '../../messages/inference.js';
import {
  dataUrl,
  isBlank,
  type Prompt,
  type PromptItem,
  type TurnItem,
  type WireResult,
  type WirePart,
} from '../pipeline/prompt.js';
import { nonEmpty, type Fields } from '../pipeline/json.js';
import { withModelOptions } from '../pipeline/model-options.js';
import type { Encoded } from '../pipeline/protocol.js';
import { turnBlocks, type BlockFormat } from '../pipeline/replay.js';
import { outputFormat } from './strict-schema.js';

export function encode({ model, system, items, tools, outputSchema, cacheKey }: Prompt): Encoded {
  const { effort, sampling = {} } = model;
  if (sampling.stop?.length) {
    throw new InferenceError('permanent', "OpenAI's Responses API has no stop sequences. Remove model.sampling.stop.");
  }
  const body = {
    model: model.name,
    stream: true,
    store: false,
    include: ['reasoning.encrypted_content'],
    prompt_cache_key: cacheKey,
    instructions: system || undefined,
    // Unless told not to be strict, the server may make a tool's optional arguments required.
    tools: nonEmpty(
      tools.map(({ name, description, inputSchema }) => ({
        type: 'function',
        name,
        description,
        parameters: inputSchema,
        strict: false,
      })),
    ),
    text: outputSchema && {
      format: { type: 'json_schema', ...outputFormat(outputSchema) },
    },
    reasoning: effort && { effort },
    temperature: sampling.temperature,
    top_p: sampling.topP,
    max_output_tokens: sampling.maxOutputTokens,
    input: withCallers(items.flatMap(encodeItem)),
  };
  return { body: withModelOptions(body, model) };
}

function encodeItem(item: PromptItem): Fields[] {
  switch (item.type) {
    case 'user':
      return [{ role: 'user', content: item.parts.map(encodePart) }];
    case 'results':
      return item.results.map(encodeResult);
    case 'turn':
      return encodeTurn(item);
  }
}

/** A server that stores nothing refuses reasoning that has no ciphertext, or no item after it. */
function encodeTurn(turn: TurnItem): Fields[] {
  const blocks = turnBlocks(turn, format).filter(({ type, content, encrypted_content }) =>
    type === 'reasoning' ? encrypted_content : !isBlank(content),
  );
  return blocks.slice(0, blocks.findLastIndex((block) => block.type !== 'reasoning') + 1);
}

/** A call that the model's program made names that program as its `caller`, and so must the call's result. */
function withCallers(input: readonly Fields[]): Fields[] {
  const callers = new Map(input.flatMap(({ call_id, caller }) => (caller ? [[call_id, caller]] : [])));
  return input.map((item) =>
    item.type === 'function_call_output' ? { ...item, caller: callers.get(item.call_id) } : item,
  );
}

const format: BlockFormat = {
  roleOf({ type, content }) {
    if (type === 'message' && typeof content === 'string') return { text: content };
    return type === 'reasoning' ? 'reasoning' : type === 'function_call' ? 'call' : 'hosted';
  },
  text: (text) => ({ type: 'message', role: 'assistant', content: text }),
  call: (call, stored) => ({
    type: 'function_call',
    call_id: call.id,
    name: call.name,
    arguments: call.arguments,
    namespace: stored?.namespace,
    caller: stored?.caller,
  }),
};

function encodeResult({ call, text, attachments }: WireResult): Fields {
  const output = attachments.length > 0 ? [{ type: 'input_text', text }, ...attachments.map(encodePart)] : text;
  return { type: 'function_call_output', call_id: call.id, output };
}

function encodePart(part: WirePart): Fields {
  switch (part.type) {
    case 'text':
      return { type: 'input_text', text: part.text };
    case 'imageUrl':
      return { type: 'input_image', image_url: part.url, detail: 'auto' };
    case 'inlineImage':
      return { type: 'input_image', image_url: dataUrl(part), detail: 'auto' };
    case 'inlineFile':
      return { type: 'input_file', filename: part.fileName, file_data: dataUrl(part) };
  }
}
