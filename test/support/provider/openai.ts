import { event, halves, mediaOf, repeatedIdFault, seen } from './rules.js';
import type { Dialect, SeenMessage } from './types.js';

function readContent(content: any): Partial<SeenMessage> {
  if (typeof content === 'string') return { text: content };
  return {
    text: content.map((part: any) => part.text ?? part.refusal ?? '').join(''),
    media: content.flatMap((part: any) => part.image_url ?? part.file_data ?? []).map(mediaOf),
  };
}

function readItems(items: any[]): SeenMessage[] {
  const messages: SeenMessage[] = [];
  for (const item of items) {
    if (item.role === 'user') messages.push(seen('user', readContent(item.content)));
    else if (item.type === 'function_call_output') {
      messages.push(seen('tool', { callId: item.call_id, ...readContent(item.output) }));
    } else {
      if (messages.at(-1)?.role !== 'assistant') messages.push(seen('assistant'));
      const turn = messages.at(-1)!;
      if (item.type === 'reasoning') turn.signatures.push(item.encrypted_content ?? '');
      else if (item.type === 'function_call') {
        turn.calls.push({ id: item.call_id, name: item.name, arguments: item.arguments });
      } else if (item.type === 'message') turn.text += readContent(item.content).text;
    }
  }
  return messages;
}

const CODES: Record<number, string> = { 401: 'invalid_api_key', 404: 'model_not_found', 429: 'rate_limit_exceeded' };
const INCOMPLETE = { output_limit: 'max_output_tokens', content_filter: 'content_filter', odd: 'something_new' };

export const openaiDialect: Dialect = {
  path: /\/responses(\?|$)/,

  read: (body) => ({
    model: body.model,
    system: body.instructions ?? '',
    messages: readItems(body.input),
    tools: (body.tools ?? []).map(({ name, description, parameters }: any) => ({
      name,
      description,
      schema: parameters,
    })),
    outputSchema: body.text?.format?.schema,
  }),

  fault(request) {
    const items: any[] = request.body.input;
    const orphan = items.some(
      (item, at) =>
        item.type === 'reasoning' &&
        (items[at + 1]?.role ?? 'user') === 'user' &&
        !items[at + 1]?.type?.match(/^(function_call|reasoning)$/),
    );
    return orphan
      ? "Item of type 'reasoning' was provided without its required following item"
      : repeatedIdFault(request);
  },

  write({ chunks, calls, reasoning, signature, usage, stop }, model) {
    const output: object[] = [];
    const added = (item: object) => event({ type: 'response.output_item.added', output_index: output.length, item });
    const done = (item: object) =>
      event({ type: 'response.output_item.done', output_index: output.push(item) - 1, item });
    const delta = (kind: string, item_id: string, text: string) =>
      event({
        type: `response.${kind}.delta`,
        item_id,
        output_index: output.length,
        content_index: 0,
        summary_index: 0,
        delta: text,
      });

    const start = [event({ type: 'response.created', response: { id: 'resp_1', created_at: 1, model } })];
    if (reasoning ?? signature) {
      const item = { id: 'rs_1', type: 'reasoning' };
      start.push(added({ ...item, summary: [], encrypted_content: signature?.slice(0, 6) }));
      if (reasoning) start.push(delta('reasoning_summary_text', item.id, reasoning));
      const summary = reasoning ? [{ type: 'summary_text', text: reasoning }] : [];
      start.push(done({ ...item, summary, encrypted_content: signature }));
    }
    const message = {
      id: 'msg_1',
      type: 'message',
      role: 'assistant',
      phase: calls.length > 0 ? 'commentary' : 'final_answer',
    };
    if (chunks.length > 0) start.push(added({ ...message, content: [] }));
    const text = chunks.map((chunk) => delta(stop === 'refusal' ? 'refusal' : 'output_text', message.id, chunk));

    const whole = chunks.join('');
    const part = stop === 'refusal' ? { type: 'refusal', refusal: whole } : { type: 'output_text', text: whole };
    const end = chunks.length > 0 ? [done({ ...message, content: [part] })] : [];
    for (const [index, call] of calls.entries()) {
      const item = { id: `fc_${index}`, type: 'function_call', call_id: call.id, name: call.name };
      end.push(
        added({ ...item, arguments: '' }),
        ...halves(call.arguments).map((half) => delta('function_call_arguments', item.id, half)),
        done({ ...item, arguments: call.arguments, status: stop === 'output_limit' ? 'incomplete' : 'completed' }),
      );
    }
    const reason = stop && stop !== 'refusal' ? INCOMPLETE[stop] : undefined;
    const status = reason ? 'incomplete' : 'completed';
    const counts = {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cached },
      output_tokens: usage.output,
      output_tokens_details: { reasoning_tokens: usage.thought },
      total_tokens: usage.input + usage.output,
    };
    const response = { id: 'resp_1', status, incomplete_details: reason ? { reason } : null, output, usage: counts };
    return { start, text, end: [...end, event({ type: `response.${status}`, response })] };
  },

  error: (status, message) => ({
    error: { message, type: status < 500 ? 'invalid_request_error' : 'server_error', code: CODES[status] ?? null },
  }),

  streamError: (message) => event({ type: 'error', error: { type: 'server_error', code: 'server_error', message } }),
};
