import { InferenceError } from '../../messages/inference.js';
import { attachmentParts, type Prompt, type PromptItem, type WireResult, type WirePart } from '../pipeline/prompt.js';
import { nonEmpty, type Fields } from '../pipeline/json.js';
import type { Encoded } from '../pipeline/protocol.js';
import { turnBlocks, type BlockFormat } from '../pipeline/replay.js';

type Version = 'v2' | 'v3' | 'v4';

export function encode({ model, system, items, tools, outputSchema }: Prompt, version: Version): Encoded {
  const { effort, sampling = {} } = model;
  if (effort && version !== 'v4') {
    throw new InferenceError(
      'permanent',
      `A ${version} AI SDK model has no neutral effort. Remove model.effort and set the provider's own option in model.options.`,
    );
  }
  const body = {
    tools: nonEmpty(
      tools.map(({ name, description, inputSchema }) => ({ type: 'function', name, description, inputSchema })),
    ),
    responseFormat: outputSchema && { type: 'json', schema: outputSchema },
    reasoning: effort,
    temperature: sampling.temperature,
    topP: sampling.topP,
    maxOutputTokens: sampling.maxOutputTokens,
    stopSequences: nonEmpty(sampling.stop ?? []),
    providerOptions: model.options,
    prompt: [
      ...(system === '' ? [] : [{ role: 'system', content: system }]),
      ...items.flatMap((item) => encodeItem(item, version)),
    ],
  };
  return { body };
}

function encodeItem(item: PromptItem, version: Version): Fields[] {
  const user = (parts: readonly WirePart[]): Fields => ({
    role: 'user',
    content: parts.map((part) => encodePart(part, version)),
  });
  switch (item.type) {
    case 'user':
      return [user(item.parts)];
    case 'turn': {
      const content = turnBlocks(item, format).filter(
        ({ text, providerOptions }) => providerOptions !== undefined || typeof text !== 'string' || text.trim() !== '',
      );
      return [{ role: 'assistant', content }];
    }
    case 'results': {
      // Inside a result, several providers would send an image as base64 text.
      const attachments = attachmentParts(item.results);
      return [
        { role: 'tool', content: item.results.map(encodeResult) },
        ...(attachments.length > 0 ? [user(attachments)] : []),
      ];
    }
  }
}

const format: BlockFormat = {
  roleOf({ type, text }) {
    if (type === 'text' && typeof text === 'string') return { text };
    return type === 'reasoning' ? 'reasoning' : type === 'tool-call' ? 'call' : 'hosted';
  },
  text: (text) => ({ type: 'text', text }),
  call: ({ id, name, input }, stored) => ({
    type: 'tool-call',
    toolCallId: id,
    toolName: name,
    input,
    providerOptions: stored?.providerOptions,
  }),
};

function encodeResult({ call, text, isError }: WireResult): Fields {
  const output = { type: isError ? 'error-text' : 'text', value: text.trim() === '' ? '(no output)' : text };
  return { type: 'tool-result', toolCallId: call.id, toolName: call.name, output };
}

function encodePart(part: WirePart, version: Version): Fields {
  if (part.type === 'text') return { type: 'text', text: part.text };
  if (part.type === 'imageUrl') {
    const url = new URL(part.url);
    return { type: 'file', mediaType: 'image/*', data: version === 'v4' ? { type: 'url', url } : url };
  }
  return {
    type: 'file',
    mediaType: part.mimeType,
    filename: part.type === 'inlineFile' ? part.fileName : undefined,
    data: version === 'v4' ? { type: 'data', data: part.data } : part.data,
  };
}
