import { describe, expect, test } from '@jest/globals';
import type { Progress } from '../../src/messages/values.js';
import { data, event } from '../support/provider/rules.js';
import { deltas, failure, infer, last, serve, step, user } from './harness.js';

describe('openaiCompatible', () => {
  const delta = (value: object, finish_reason?: string) => data({ choices: [{ delta: value, finish_reason }] });
  const call = (index?: number, id?: string, name?: string, input?: unknown) =>
    delta({ tool_calls: [{ index, id, function: { name, arguments: input } }] });
  const read = async (...raw: (string | Uint8Array)[]) => infer((await serve({ raw })).client('openaiCompatible'));

  test.each([
    [
      'no index',
      [
        call(undefined, 'a', 'f', '{"x"'),
        call(undefined, undefined, undefined, ':1}'),
        call(undefined, 'b', 'g', '{}'),
      ],
    ],
    ['index 0 for all', [call(0, 'a', 'f', '{"x":1}'), call(0, 'b', 'g', '{}')]],
    ['no ids', [call(0, undefined, 'f', '{"x":1}'), call(0, undefined, 'g', '{}')]],
    ['a new id on each fragment', [call(0, 'a', 'f', '{"x"'), call(0, 'z', undefined, ':1}'), call(1, 'b', 'g', '')]],
    ['empty ids and names', [call(1, 'a', 'f', '{"x"'), call(1, '', '', ':1}'), call(2, 'b', 'g', '{}')]],
    ['a repeated name', [call(0, 'a', 'f', '{"x"'), call(0, 'a', 'f', ':1}'), call(1, 'b', 'g', '{}')]],
    [
      'interleaved fragments',
      [call(0, 'a', 'f', '{"x"'), call(1, 'b', 'g', '{}'), call(0, undefined, undefined, ':1}')],
    ],
    ['arguments as an object', [call(0, 'a', 'f', { x: 1 }), call(1, 'b', 'g', {})]],
  ])('reads calls with %s', async (_, frames) => {
    expect(await read(...frames, delta({}, 'stop'))).toMatchObject({
      stop: 'needs_tools',
      turn: {
        calls: [
          { name: 'f', arguments: '{"x":1}' },
          { name: 'g', arguments: '{}' },
        ],
      },
    });
  });

  test('reads a stream with a byte order mark, CRLF and comments, one byte at a time', async () => {
    const stream = `\ufeff${delta({ content: '日本😀' }, '')}: ping\n\n${delta({}, 'eos')}`.replaceAll('\n', '\r\n');
    const provider = await serve({ raw: [...Buffer.from(stream)].map((byte) => Uint8Array.of(byte)), delay: 0 });
    expect(await infer(provider.client('openaiCompatible'))).toMatchObject({
      stop: 'answer',
      turn: { text: '日本😀' },
    });
  });

  test('[DONE] stands in for a finish reason only after the usage, and only if what came before is whole', async () => {
    const done = 'data: [DONE]\n\n';
    const usage = data({ choices: [], usage: { prompt_tokens: 5, completion_tokens: 2 } });
    const hi = delta({ content: 'Hi' });
    expect((await read(hi, usage, done)).stop).toBe('answer');
    for (const cut of [[hi], [usage], [call(0, 'a', 'f', '{"x"'), usage], [call(0, 'a', 'f', ''), usage]]) {
      expect((await failure(read(...cut, done))).kind).toBe('retryable');
    }
  });

  test('an error outranks a finish reason', async () => {
    expect((await failure(read(delta({ content: 'Hi' }, 'stop'), data({ error: 'Lost' })))).message).toContain('Lost');
    expect((await failure(read(delta({ content: 'Hi' }, 'error')))).kind).toBe('retryable');
  });

  test('reads a whole response from a server that does not stream', async () => {
    const body = JSON.stringify({ choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] }, null, 2);
    expect((await read(body)).turn.text).toBe('Hi');
  });

  test('counts reasoning that only the total includes', async () => {
    const usage = { prompt_tokens: 5, completion_tokens: 2, total_tokens: 17, prompt_cache_hit_tokens: 4 };
    const result = await read(delta({ content: 'Hi' }, 'stop'), data({ choices: [], x_groq: { usage } }));
    expect(result.usage).toEqual({ inputTokens: 5, outputTokens: 12, totalTokens: 17, cacheReadTokens: 4 });
  });

  test('echoes what a server wants back, and not `reasoning`', async () => {
    const extra_content = { google: { thought_signature: 'sig' } };
    const detail = (fields: object) => ({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] });
    const provider = await serve({
      raw: [
        delta({ reasoning: 'Hm', reasoning_content: 'Hm', ...detail({ text: 'H', signature: '' }) }),
        delta(detail({ text: 'm' })),
        delta(detail({ signature: 'late' })),
        delta({ tool_calls: [{ id: 'a', function: { name: 'f', arguments: '{ }' }, extra_content }] }, 'tool_calls'),
      ],
    });
    const client = provider.client('openaiCompatible');
    await infer(client, { messages: [user('Hi'), ...step(await infer(client))] });
    expect(provider.requests[1]!.body.messages[2]).toEqual({
      role: 'assistant',
      content: '',
      reasoning_content: 'Hm',
      ...detail({ text: 'Hm', signature: 'late' }),
      tool_calls: [{ id: 'a', type: 'function', function: { name: 'f', arguments: '{ }' }, extra_content }],
    });
  });
});

describe('openai', () => {
  const message = { id: 'm', type: 'message', content: [{ text: 'Hello' }] };

  test('text that the deltas left out is taken from the finished item, and unknown events are reported', async () => {
    const provider = await serve({
      raw: [
        event({ type: 'response.output_text.delta', output_index: 0, delta: 'He' }),
        event({ type: 'response.novelty' }),
        event({ type: 'response.completed', response: { output: [message] } }),
      ],
    });
    const progress: Progress[] = [];
    expect((await infer(provider.client('openai'), {}, progress)).turn.text).toBe('Hello');
    expect(deltas(progress, 'text')).toEqual(['He', 'llo']);
    expect(progress).toContainEqual({ type: 'extension', provider: 'openai', event: 'response.novelty' });
  });

  test.each([
    { type: 'error', code: 'insufficient_quota', message: 'Spent' },
    { type: 'response.failed', response: { error: { code: 'invalid_prompt', message: 'Spent' } } },
  ])('reads the failure in %j', async (value) => {
    const error = await failure(infer((await serve({ raw: [event(value)] })).client('openai')));
    expect(error).toMatchObject({ kind: 'permanent', message: expect.stringContaining('Spent') });
  });
});

describe('anthropic', () => {
  const stop = (stop_reason: string) => event({ type: 'message_delta', delta: { stop_reason } });

  test("a hosted tool's block is no call, and goes back with its input", async () => {
    const hosted = { type: 'server_tool_use', id: 's', name: 'search', input: {} };
    const provider = await serve({
      raw: [
        event({ type: 'content_block_start', index: 0, content_block: hosted }),
        event({ type: 'content_block_delta', index: 0, delta: { type: 'input_json_delta', partial_json: '{"q":1}' } }),
        event({ type: 'content_block_start', index: 1, content_block: { type: 'text', text: 'Found.' } }),
        stop('end_turn'),
      ],
    });
    const result = await infer(provider.client('anthropic'));
    expect(result).toMatchObject({ stop: 'answer', turn: { calls: [] } });
    await infer(provider.client('anthropic'), { messages: [user('Hi'), ...step(result), user('More')] });
    expect(last(provider).body.messages[1].content).toEqual([
      { ...hosted, input: { q: 1 } },
      { type: 'text', text: 'Found.' },
    ]);
  });

  test('a response that failed schema enforcement is discarded', async () => {
    const provider = await serve({ raw: [stop('schema_enforcement_failed')] });
    expect((await failure(infer(provider.client('anthropic')))).kind).toBe('retryable');
  });
});

describe('google', () => {
  const chunk = (text: string, finishReason?: string) =>
    data({ candidates: [{ content: { parts: [{ text }] }, finishReason }] });
  const read = async (...raw: string[]) => infer((await serve({ raw })).client('google'));

  test('reads past a first finish reason, and needs another after more content', async () => {
    expect((await read(chunk('A', 'STOP'), chunk('B', 'STOP').trimEnd())).turn.text).toBe('AB');
    expect((await failure(read(chunk('A', 'STOP'), chunk('B')))).kind).toBe('retryable');
  });

  test('sees an error written outside the framing, even half of one', async () => {
    const bare = JSON.stringify({ error: { code: 503, message: 'Gone', status: 'UNAVAILABLE' } }, null, 2);
    expect((await failure(read(chunk('A', 'STOP'), bare))).message).toContain('Gone');
    expect((await failure(read(chunk('A', 'STOP'), bare.slice(0, 20)))).kind).toBe('retryable');
  });

  test('a blocked prompt is filtered, and a malformed call is tried again', async () => {
    expect((await read(data({ promptFeedback: { blockReason: 'SAFETY' } }))).stop).toBe('content_filter');
    expect((await failure(read(chunk('', 'MALFORMED_FUNCTION_CALL')))).kind).toBe('retryable');
  });
});
