import { createHash, type Hash } from 'node:crypto';
import { InferenceError } from '../../messages/inference.js';
import type { Content } from '../../messages/values.js';
import type { Conversation, Item, Media, ToolResult, TurnItem } from '../pipeline/conversation.js';
import { nonEmpty, type Fields } from '../pipeline/json.js';
import { withModelOptions } from '../pipeline/options.js';
import { withSchemaInstruction } from '../pipeline/output-schema.js';
import type { Encoded } from '../pipeline/protocol.js';
import { turnBlocks, type BlockFormat } from '../pipeline/replay.js';
import { enforceableSchema } from './output-format.js';

/** The API has no default. */
const MAX_OUTPUT_TOKENS = 32_000;

export function accepts(part: Media): boolean {
  if (part.type === 'imageUrl') return false;
  return (part.type === 'inlineImage' ? /^image\/(jpeg|png|gif|webp)$/ : /^(application\/(pdf|json)$|text\/)/).test(
    part.mimeType,
  );
}

export function encode({ model, system, items, tools, outputSchema }: Conversation): Encoded {
  const { effort, sampling = {} } = model;
  if (effort === 'minimal') throw new InferenceError('permanent', 'Anthropic has no effort "minimal". Use "low".');
  const schema = outputSchema && enforceableSchema(outputSchema);
  const start = {
    system: (outputSchema && !schema ? withSchemaInstruction(system, outputSchema) : system) || undefined,
    tools: nonEmpty(
      tools.map(({ name, description, inputSchema }) => ({ name, description, input_schema: inputSchema })),
    ),
  };

  // Thinking is bound to all that was sent before it, earlier thinking included.
  const sent = createHash('sha256').update(JSON.stringify(start));
  const messages = items.map((item) => {
    const message = encodeItem(item, sent);
    sent.update(JSON.stringify(message));
    return message;
  });

  const body = {
    model: model.name,
    stream: true,
    max_tokens: sampling.maxOutputTokens ?? MAX_OUTPUT_TOKENS,
    // At the top level this marks the last block, so no message changes as the conversation grows.
    cache_control: { type: 'ephemeral' },
    ...start,
    thinking: effort && { type: 'adaptive' },
    output_config: (effort ?? schema) && { effort, format: schema && { type: 'json_schema', schema } },
    temperature: sampling.temperature,
    top_p: sampling.topP,
    stop_sequences: nonEmpty(sampling.stop ?? []),
    messages,
  };
  return { body: withModelOptions(body, model), binding: digest(sent) };
}

function digest(sent: Hash): string {
  return sent.copy().digest('hex').slice(0, 16);
}

function encodeItem(item: Item, sent: Hash): Fields {
  switch (item.type) {
    case 'user':
      return { role: 'user', content: item.parts.map(encodePart) };
    case 'results':
      return { role: 'user', content: item.results.map(encodeResult) };
    case 'turn':
      return { role: 'assistant', content: encodeTurn(item, sent) };
  }
}

const isThinking = ({ type }: Fields): boolean => type === 'thinking' || type === 'redacted_thinking';

/** Blank text, unsigned thinking, and thinking as the last block are each a 400. */
function encodeTurn(turn: TurnItem, sent: Hash): Fields[] {
  const stillBound = turn.blocks.length > 0 && (turn.binding === undefined || turn.binding === digest(sent));
  const blocks = turnBlocks(turn, format).filter((block) => {
    if (isThinking(block)) return stillBound && Boolean(block.signature ?? block.data);
    return typeof block.text !== 'string' || block.text.trim() !== '';
  });
  return blocks.slice(0, blocks.findLastIndex((block) => !isThinking(block)) + 1);
}

const format: BlockFormat = {
  roleOf(block) {
    if (block.type === 'text' && typeof block.text === 'string') return { text: block.text };
    return isThinking(block) ? 'reasoning' : block.type === 'tool_use' ? 'call' : 'hosted';
  },
  text: (text) => ({ type: 'text', text }),
  call: ({ id, name, input }) => ({ type: 'tool_use', id, name, input }),
};

function encodeResult({ call, text, isError, attachments }: ToolResult): Fields {
  // An error must have content.
  const blank = isError ? [{ type: 'text', text: '(no output)' }] : [];
  const content = [...(text.trim() === '' ? blank : [{ type: 'text', text }]), ...attachments.map(encodePart)];
  return { type: 'tool_result', tool_use_id: call.id, content: nonEmpty(content), is_error: isError || undefined };
}

function encodePart(part: Content): Fields {
  switch (part.type) {
    case 'text':
      return { type: 'text', text: part.text };
    case 'imageUrl':
      throw new Error('An image URL got past accepts()');
    case 'inlineImage':
      return { type: 'image', source: { type: 'base64', media_type: part.mimeType, data: part.data } };
    case 'inlineFile': {
      const source =
        part.mimeType === 'application/pdf'
          ? { type: 'base64', media_type: part.mimeType, data: part.data }
          : { type: 'text', media_type: 'text/plain', data: Buffer.from(part.data, 'base64').toString() };
      return { type: 'document', title: part.fileName || undefined, source };
    }
  }
}
