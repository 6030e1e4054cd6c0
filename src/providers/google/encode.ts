import { InferenceError } from '../../messages/inference.js';
import type { WireCall } from '../pipeline/calls.js';
import {
  attachmentParts,
  isBlank,
  type Prompt,
  type PromptItem,
  type WireResult,
  type TurnItem,
  type WirePart,
} from '../pipeline/prompt.js';
import { isFields, nonEmpty, type Fields } from '../pipeline/json.js';
import { withModelOptions } from '../pipeline/model-options.js';
import type { Encoded } from '../pipeline/protocol.js';
import { turnBlocks, type BlockFormat } from '../pipeline/replay.js';

/** Gemini 3 wants a signature on a turn's first call, and takes this one for a call that it did not make. */
const FOREIGN_SIGNATURE = 'skip_thought_signature_validator';

export function encode({ model, system, items, tools, outputSchema }: Prompt): Encoded {
  const { effort, sampling = {} } = model;
  if (effort === 'max')
    throw new InferenceError('permanent', 'Google has no effort "max". Use "high", or "xhigh" on a model that has it.');
  const functionDeclarations = tools.map(({ name, description, inputSchema }) => ({
    name,
    description,
    parametersJsonSchema: inputSchema,
  }));
  const body = {
    systemInstruction: system === '' ? undefined : { parts: [{ text: system }] },
    tools: tools.length > 0 ? [{ functionDeclarations }] : undefined,
    generationConfig: {
      responseMimeType: outputSchema && 'application/json',
      responseJsonSchema: outputSchema,
      thinkingConfig: effort && { thinkingLevel: effort.toUpperCase(), includeThoughts: true },
      temperature: sampling.temperature,
      topP: sampling.topP,
      maxOutputTokens: sampling.maxOutputTokens,
      stopSequences: nonEmpty(sampling.stop ?? []),
    },
    contents: items.flatMap(encodeItem),
  };
  return { body: withModelOptions(body, model) };
}

function encodeItem(item: PromptItem): Fields[] {
  switch (item.type) {
    case 'user':
      return [{ role: 'user', parts: item.parts.map(encodePart) }];
    case 'turn':
      return [{ role: 'model', parts: encodeTurn(item) }];
    case 'results':
      return [item.results.map(encodeResult), attachmentParts(item.results).map(encodePart)]
        .filter((parts) => parts.length > 0)
        .map((parts) => ({ role: 'user', parts }));
  }
}

function encodeTurn(turn: TurnItem): Fields[] {
  const isNeedless = ({ text, thoughtSignature }: Fields): boolean =>
    !thoughtSignature && (text === '' || (isBlank(text) && isBlank(turn.text)));
  const parts = turnBlocks(turn, format).filter((part) => !isNeedless(part));
  const firstCall = parts.find((part) => part.functionCall);
  const needsSignature = (!turn.own || turn.imported) && !firstCall?.thoughtSignature;
  return parts.map((part) =>
    needsSignature && part === firstCall ? { ...part, thoughtSignature: FOREIGN_SIGNATURE } : part,
  );
}

/** Calls and results pair by name and order. An id goes back only if Google gave one. */
const idOf = (call: WireCall): string | undefined => (call.providerId === undefined ? undefined : call.id);

const format: BlockFormat = {
  roleOf({ text, thought, functionCall, thoughtSignature }) {
    if (functionCall) return 'call';
    if (typeof text === 'string') return thought ? 'reasoning' : { text };
    return thought && thoughtSignature ? 'reasoning' : 'hosted';
  },
  text: (text) => ({ text }),
  call(call, stored) {
    const args =
      isFields(stored?.functionCall) && isFields(stored.functionCall.args) ? stored.functionCall.args : call.input;
    return {
      functionCall: { id: idOf(call), name: call.name, args },
      thoughtSignature: stored?.thoughtSignature ?? call.providerState,
    };
  },
};

function encodeResult({ call, text, isError }: WireResult): Fields {
  return { functionResponse: { id: idOf(call), name: call.name, response: { [isError ? 'error' : 'output']: text } } };
}

function encodePart(part: WirePart): Fields {
  if (part.type === 'imageUrl') throw new Error('An image URL got past accepts()');
  return part.type === 'text' ? { text: part.text } : { inlineData: { mimeType: part.mimeType, data: part.data } };
}
