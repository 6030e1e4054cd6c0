import { openaiDialect } from './openai.js';
import { data, halves, mediaOf, seen } from './rules.js';
import type { Dialect, SeenMessage } from './types.js';

function readMessage(message: any): SeenMessage {
  const parts = Array.isArray(message.content) ? message.content : [{ text: message.content }];
  return seen(message.role, {
    text: parts.map((part: any) => part.text ?? '').join(''),
    media: parts.flatMap((part: any) => part.image_url?.url ?? part.file?.file_data ?? []).map(mediaOf),
    calls: (message.tool_calls ?? []).map((call: any) => ({ id: call.id, ...call.function })),
    signatures: (message.reasoning_details ?? []).map((detail: any) => detail.data ?? detail.signature),
    ...(message.role === 'tool' && { callId: message.tool_call_id }),
  });
}

const FINISH = { output_limit: 'length', content_filter: 'content_filter', refusal: 'stop', odd: 'something_new' };

export const chatDialect: Dialect = {
  path: /\/chat\/completions(\?|$)/,

  read: (body) => ({
    model: body.model,
    system: body.messages.find((message: any) => message.role === 'system')?.content ?? '',
    messages: body.messages.filter((message: any) => message.role !== 'system').map(readMessage),
    tools: (body.tools ?? []).map(({ function: { name, description, parameters } }: any) => ({
      name,
      description,
      schema: parameters,
    })),
    outputSchema: body.response_format?.json_schema?.schema,
  }),

  fault({ body, messages }) {
    if (body.tools?.length === 0) return "Invalid 'tools': empty array";
    if (body.messages.slice(1).some((message: any) => message.role === 'system')) return 'System message must be first';
    if (messages.some(({ calls }) => calls.some((call) => call.id.length > 40))) return 'A call id is too long';
    const empty = messages.some(({ role, text, calls }) => role === 'assistant' && !text && calls.length === 0);
    return empty ? 'An assistant message must have content or tool_calls' : undefined;
  },

  write({ chunks, calls, reasoning, signature, usage, stop }, model) {
    const chunk = (delta: object, finish_reason: string | null = null) =>
      data({ id: 'chatcmpl-1', model, choices: [{ index: 0, delta, finish_reason }] });
    const counts = {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      prompt_tokens_details: { cached_tokens: usage.cached },
      completion_tokens_details: { reasoning_tokens: usage.thought },
    };
    return {
      start: [
        chunk({ role: 'assistant', content: '' }),
        ...(reasoning ? [chunk({ reasoning_content: reasoning })] : []),
        ...(signature
          ? [chunk({ reasoning_details: [{ type: 'reasoning.encrypted', data: signature, index: 0 }] })]
          : []),
      ],
      text: chunks.map((text) => chunk(stop === 'refusal' ? { refusal: text } : { content: text })),
      end: [
        ...calls.flatMap(({ id, name, arguments: input }, index) => [
          chunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] }),
          ...halves(input).map((half) => chunk({ tool_calls: [{ index, function: { arguments: half } }] })),
        ]),
        chunk({}, stop ? FINISH[stop] : calls.length > 0 ? 'tool_calls' : 'stop'),
        data({ id: 'chatcmpl-1', choices: [], usage: counts }),
        'data: [DONE]\n\n',
      ],
    };
  },

  error: (status, message) => openaiDialect.error(status, message),

  streamError: (message) => data({ error: { code: 502, message } }),
};
