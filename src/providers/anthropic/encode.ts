import { createHash, type Hash } from 'node:crypto';
import { InferenceError } from '../../messages/inference.js';
import { fileText } from '../../messages/text-file.js';
import { isFields, nonEmpty, type Fields } from '../pipeline/json.js';
import { withModelOptions } from '../pipeline/model-options.js';
import { withSchemaInstruction } from '../pipeline/output-schema.js';
import type { Media, Prompt, PromptItem, WireResult, WirePart } from '../pipeline/prompt.js';
import type { Encoded } from '../pipeline/protocol.js';
import { withCacheMarks, type WireMessage } from './cache.js';
import { encodeTurn, unpairedBlocks } from './encode-turn.js';
import { enforceableSchema } from './output-format.js';

/** Anthropic requires an output limit, and has no default of its own. */
const MAX_OUTPUT_TOKENS = 32_000;

export function accepts(part: Media): boolean {
  if (part.type === 'imageUrl') return /^https?:\/\//i.test(part.url);
  if (part.type === 'inlineImage') return /^image\/(jpeg|png|gif|webp)$/.test(part.mimeType);
  return part.mimeType === 'application/pdf' || Boolean(fileText(part)?.trim());
}

export function encode(prompt: Prompt): Encoded {
  const { model, system, items, tools, outputSchema } = prompt;
  const { effort, sampling = {} } = model;
  if (effort === 'minimal') throw new InferenceError('permanent', 'Anthropic has no effort "minimal". Use "low".');
  const schema = outputSchema && enforceableSchema(outputSchema);
  const start = {
    system: (outputSchema && !schema ? withSchemaInstruction(system, outputSchema) : system) || undefined,
    tools: nonEmpty(
      tools.map(({ name, description, inputSchema }) => ({ name, description, input_schema: inputSchema })),
    ),
  };

  // Thinking is valid only after all that was sent before it, so each turn keeps a digest of that. Stored turns hold such
  // digests: a change to what is hashed here would drop the thinking of live sessions. Cache marks move, and stay out.
  const sent = createHash('sha256').update(JSON.stringify(start));
  const unpaired = unpairedBlocks(items);
  const messages = items.flatMap((item) => {
    const message = encodeItem(item, sent, unpaired);
    if (message.content.length === 0) return [];
    sent.update(JSON.stringify(message));
    return [message];
  });

  const { cache_control: _usedForMarks, ...options } = model.options ?? {};
  const container = waitingContainer(items);
  const body = {
    model: model.name,
    stream: true,
    max_tokens: sampling.maxOutputTokens ?? MAX_OUTPUT_TOKENS,
    container: container && isFields(options.container) ? { id: container } : container,
    thinking: effort && { type: 'adaptive' },
    output_config: (effort ?? schema) && { effort, format: schema && { type: 'json_schema', schema } },
    temperature: sampling.temperature,
    top_p: sampling.topP,
    stop_sequences: nonEmpty(sampling.stop ?? []),
    ...withCacheMarks({ ...start, messages }, prompt),
  };
  return { body: withModelOptions(body, { ...model, options }), binding: digest(sent) };
}

/** A turn that is not finished goes on in the container where its code is waiting. A finished one's may have expired. */
function waitingContainer(items: readonly PromptItem[]): string | undefined {
  const turn = items.findLast((item) => item.type === 'turn');
  return turn && (turn.calls.length > 0 || turn === items.at(-1)) ? turn.container : undefined;
}

function digest(sent: Hash): string {
  return sent.copy().digest('hex').slice(0, 16);
}

function encodeItem(item: PromptItem, sent: Hash, unpaired: ReadonlySet<Fields>): WireMessage {
  switch (item.type) {
    case 'user':
      return { role: 'user', content: item.parts.map(encodePart) };
    case 'results':
      return { role: 'user', content: item.results.map(encodeResult) };
    case 'turn': {
      const samePrefix = item.blocks.length > 0 && (item.binding === undefined || item.binding === digest(sent));
      return { role: 'assistant', content: encodeTurn(item, samePrefix, unpaired) };
    }
  }
}

function encodeResult({ call, text, isError, attachments }: WireResult): Fields {
  // Anthropic refuses an error result that has no content.
  const blank = isError ? [{ type: 'text', text: '(no output)' }] : [];
  const content = [...(text.trim() === '' ? blank : [{ type: 'text', text }]), ...attachments.map(encodePart)];
  return { type: 'tool_result', tool_use_id: call.id, content: nonEmpty(content), is_error: isError || undefined };
}

function encodePart(part: WirePart): Fields {
  switch (part.type) {
    case 'text':
      return { type: 'text', text: part.text };
    case 'imageUrl':
      return { type: 'image', source: { type: 'url', url: part.url } };
    case 'inlineImage':
      return { type: 'image', source: { type: 'base64', media_type: part.mimeType, data: part.data } };
    case 'inlineFile': {
      const source =
        part.mimeType === 'application/pdf'
          ? { type: 'base64', media_type: part.mimeType, data: part.data }
          : { type: 'text', media_type: 'text/plain', data: fileText(part) };
      return { type: 'document', title: part.fileName || undefined, source };
    }
  }
}
