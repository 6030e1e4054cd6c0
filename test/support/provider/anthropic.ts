import { randomUUID } from 'node:crypto';
import { event, halves, repeatedIdFault, seen } from './rules.js';
import type { Dialect, SeenMessage } from './types.js';

const blocksOf = (content: any): any[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []);

const readContent = (blocks: any[]): Partial<SeenMessage> => ({
  text: blocks.map((block) => block.text ?? '').join(''),
  media: blocks.flatMap((block) => block.source?.media_type ?? block.source?.url ?? []),
});

function readMessage({ role, content }: any): SeenMessage[] {
  const blocks = blocksOf(content);
  if (role === 'user') {
    return blocks.map((block) =>
      block.type === 'tool_result'
        ? seen('tool', { callId: block.tool_use_id, ...readContent(blocksOf(block.content)) })
        : seen('user', readContent([block])),
    );
  }
  const calls = blocks
    .filter((block) => block.type === 'tool_use')
    .map(({ id, name, input }) => ({ id, name, arguments: JSON.stringify(input) }));
  const signatures = blocks.flatMap((block) => block.signature ?? block.data ?? []);
  return [seen('assistant', { ...readContent(blocks), calls, signatures })];
}

const STOPS = { output_limit: 'max_tokens', content_filter: 'refusal', refusal: 'refusal', odd: 'something_new' };
const ERRORS: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

export const anthropicDialect: Dialect = {
  path: /\/messages(\?|$)/,
  bindsPrefix: true,

  read: (body) => ({
    model: body.model,
    system: readContent(blocksOf(body.system)).text ?? '',
    messages: body.messages.flatMap(readMessage),
    tools: (body.tools ?? []).map(({ name, description, input_schema }: any) => ({
      name,
      description,
      schema: input_schema,
    })),
    outputSchema: body.output_config?.format?.schema,
  }),

  fault(request) {
    const contents: any[][] = request.body.messages.map((message: any) => blocksOf(message.content));
    const blocks = contents.flat().flatMap((block) => [block, ...(block.content ? blocksOf(block.content) : [])]);
    if (!request.body.max_tokens) return 'max_tokens: Field required';
    if (contents.some((content) => content.length === 0)) return 'messages: all messages must have non-empty content';
    if (blocks.some((block) => block.text?.trim() === ''))
      return 'messages: text blocks must contain non-whitespace text';
    if (blocks.some((block) => block.is_error && !block.content?.length)) return 'messages: an error needs content';
    if (blocks.some((block) => block.type === 'tool_use' && !JSON.stringify(block.input).startsWith('{'))) {
      return 'messages: tool_use.input: Input should be a valid dictionary';
    }
    return repeatedIdFault(request);
  },

  write({ chunks, calls, reasoning, signature, usage, stop }, model) {
    let index = -1;
    const open = (content_block: object) => event({ type: 'content_block_start', index: ++index, content_block });
    const delta = (value: object) => event({ type: 'content_block_delta', index, delta: value });
    const close = () => event({ type: 'content_block_stop', index });

    const input = { input_tokens: usage.input - usage.cached, cache_read_input_tokens: usage.cached, output_tokens: 0 };
    // Claude Code joins the responses that have the same id.
    const message = { id: `msg_${randomUUID()}`, type: 'message', role: 'assistant', model, content: [], usage: input };
    const start = [event({ type: 'message_start', message }), event({ type: 'ping' })];
    if (reasoning ?? signature) {
      start.push(open({ type: 'thinking', thinking: '', signature: '' }));
      if (reasoning) start.push(delta({ type: 'thinking_delta', thinking: reasoning }));
      if (signature) start.push(delta({ type: 'signature_delta', signature }));
      start.push(close());
    }
    if (chunks.length > 0) start.push(open({ type: 'text', text: '' }));
    const text = chunks.map((chunk) => delta({ type: 'text_delta', text: chunk }));
    const end = [
      ...(chunks.length > 0 ? [close()] : []),
      ...calls.flatMap(({ id, name, arguments: json }) => [
        open({ type: 'tool_use', id, name, input: {} }),
        ...halves(json).map((partial_json) => delta({ type: 'input_json_delta', partial_json })),
        close(),
      ]),
      event({
        type: 'message_delta',
        delta: { stop_reason: stop ? STOPS[stop] : calls.length > 0 ? 'tool_use' : 'end_turn' },
        usage: { output_tokens: usage.output, output_tokens_details: { thinking_tokens: usage.thought } },
      }),
      event({ type: 'message_stop' }),
    ];
    return { start, text, end };
  },

  error: (status, message) => ({
    type: 'error',
    error: { type: ERRORS[status] ?? (status < 500 ? 'invalid_request_error' : 'api_error'), message },
  }),

  streamError: (message) => event({ type: 'error', error: { type: 'overloaded_error', message } }),
};
