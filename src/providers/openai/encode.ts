import { InferenceError } from '../../messages/inference.js';
import type { Content } from '../../messages/values.js';
import { dataUrl, type Conversation, type Item, type ToolResult } from '../pipeline/conversation.js';
import { nonEmpty, type Fields } from '../pipeline/json.js';
import { withModelOptions } from '../pipeline/options.js';
import type { Encoded } from '../pipeline/protocol.js';
import { turnBlocks, type BlockFormat } from '../pipeline/replay.js';
import { fitsStrictMode } from './strict-schema.js';

export function encode({ model, system, items, tools, outputSchema }: Conversation): Encoded {
  const { effort, sampling = {} } = model;
  if (sampling.stop?.length) {
    throw new InferenceError('permanent', "OpenAI's Responses API has no stop sequences. Remove model.sampling.stop.");
  }
  const body = {
    model: model.name,
    stream: true,
    store: false,
    include: ['reasoning.encrypted_content'],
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
      format: { type: 'json_schema', name: 'output', schema: outputSchema, strict: fitsStrictMode(outputSchema) },
    },
    reasoning: effort && { effort },
    temperature: sampling.temperature,
    top_p: sampling.topP,
    max_output_tokens: sampling.maxOutputTokens,
    input: items.flatMap(encodeItem),
  };
  return { body: withModelOptions(body, model) };
}

function encodeItem(item: Item): Fields[] {
  switch (item.type) {
    case 'user':
      return [{ role: 'user', content: item.parts.map(encodePart) }];
    case 'results':
      return item.results.map(encodeResult);
    case 'turn': {
      // With nothing stored on the server, reasoning is a 400 without its ciphertext or without an item after it.
      const blocks = turnBlocks(item, format).filter((block) => block.type !== 'reasoning' || block.encrypted_content);
      return blocks.slice(0, blocks.findLastIndex((block) => block.type !== 'reasoning') + 1);
    }
  }
}

const format: BlockFormat = {
  roleOf({ type, content }) {
    if (type === 'message' && typeof content === 'string') return { text: content };
    return type === 'reasoning' ? 'reasoning' : type === 'function_call' ? 'call' : 'hosted';
  },
  text: (text) => ({ type: 'message', role: 'assistant', content: text }),
  call: (call) => ({ type: 'function_call', call_id: call.id, name: call.name, arguments: call.arguments }),
};

function encodeResult({ call, text, attachments }: ToolResult): Fields {
  const output = attachments.length > 0 ? [{ type: 'input_text', text }, ...attachments.map(encodePart)] : text;
  return { type: 'function_call_output', call_id: call.id, output };
}

function encodePart(part: Content): Fields {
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
