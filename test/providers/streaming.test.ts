import { describe, expect, test } from '@jest/globals';
import type { Progress } from '../../src/messages/values.js';
import { PROTOCOLS } from '../support/provider.js';
import { ADAPTERS, clientOf, deltas, failure, infer, last, MODEL, serve, user } from './harness.js';

describe.each(ADAPTERS)('%s', (adapter) => {
  test('streams an answer, its reasoning and its usage', async () => {
    const provider = await serve({
      reasoning: 'Hm.',
      text: ['Hel', 'lo'],
      usage: { input: 30, output: 9, cached: 20 },
    });
    const progress: Progress[] = [];
    const result = await infer(clientOf(adapter, provider), {}, progress);
    expect(result).toMatchObject({ stop: 'answer', model: MODEL, turn: { text: 'Hello', calls: [] } });
    expect(result.usage).toMatchObject({ inputTokens: 30, outputTokens: 9, totalTokens: 39, cacheReadTokens: 20 });
    expect(progress.at(-1)).toEqual({ type: 'usage', usage: result.usage });
    expect(deltas(progress, 'text')).toEqual(['Hel', 'lo']);
    expect(deltas(progress, 'reasoning')).toEqual(['Hm.']);
    expect(last(provider)).toMatchObject({ model: MODEL.name, system: 'Be brief.' });
  });

  test('streams parallel calls, and stores no arguments as an empty object', async () => {
    const calls = [
      { id: 'a', name: 'add', arguments: '{"a":1}' },
      { id: 'b', name: 'add', arguments: adapter === 'google' ? {} : '' },
    ];
    const progress: Progress[] = [];
    const result = await infer(clientOf(adapter, await serve({ calls })), {}, progress);
    expect(result).toMatchObject({ stop: 'needs_tools', turn: { calls: [calls[0], { id: 'b', arguments: '{}' }] } });
    const first = progress.filter((item) => item.type === 'toolArguments' && item.callId === 'a');
    expect(deltas(first, 'toolArguments').join('')).toBe('{"a":1}');
  });

  test('a plain answer has no replay data that would store its text twice', async () => {
    const { turn } = await infer(clientOf(adapter, await serve({ text: 'Hello' })));
    // OpenAI wants the message's phase back.
    expect(turn.providerData !== undefined).toBe(adapter === 'openai');
  });

  test('no delta ends in half an emoji', async () => {
    const progress: Progress[] = [];
    const result = await infer(clientOf(adapter, await serve({ text: ['a\ud83d', '\ude00b'] })), {}, progress);
    expect(deltas(progress, 'text')).toEqual(['a', '😀b']);
    expect(result.turn.text).toBe('a😀b');
  });

  test('whole calls with an odd finish reason are to be run, and a call cut off by the limit is not', async () => {
    const provider = await serve(
      { calls: [{ name: 'add', arguments: { a: 1 } }], stop: 'odd' },
      { calls: [{ name: 'add', arguments: '{"a":' }], stop: 'output_limit' },
    );
    expect((await infer(clientOf(adapter, provider))).stop).toBe('needs_tools');
    expect((await infer(clientOf(adapter, provider))).stop).toBe('output_limit');
  });

  test('reports an empty turn and a filtered one', async () => {
    const client = clientOf(adapter, await serve({}, { text: 'So', stop: 'content_filter' }));
    expect(await infer(client)).toMatchObject({ stop: 'answer', turn: { text: '', calls: [] } });
    expect(await infer(client)).toMatchObject({ stop: 'content_filter', turn: { text: 'So' } });
  });

  test.each(['cut', 'eof', 'error'] as const)('a stream that ends by %s is a retryable failure', async (end) => {
    const provider = await serve({ text: 'Hel', end });
    expect((await failure(infer(clientOf(adapter, provider)))).kind).toBe('retryable');
    expect(provider.requests).toHaveLength(1);
  });

  test('an abort rejects with its reason and closes the connection', async () => {
    const provider = await serve({ text: 'Hel', end: 'hang' });
    const controller = new AbortController();
    const reason = new Error('Interrupted');
    const call = clientOf(adapter, provider).infer(
      { model: MODEL, system: '', messages: [user('Hi')], tools: [] },
      { signal: controller.signal, onProgress: ({ type }) => void (type === 'text' && controller.abort(reason)) },
    );
    await expect(call).rejects.toBe(reason);
    await last(provider).closed;
    expect(last(provider).aborted).toBe(true);
  });

  test.each([
    ['firstTokenMs', { end: 'hang' }],
    ['silenceMs', { text: 'Hel', end: 'hang' }],
    ['callMs', { text: Array(10_000).fill('x'), delay: 20 }],
  ] as const)('passing %s is a retryable failure that closes the connection', async (limit, reply) => {
    const provider = await serve(reply);
    const error = await failure(infer(clientOf(adapter, provider, { [limit]: 300 })));
    expect(error).toMatchObject({ kind: 'retryable', message: expect.stringContaining(limit) });
    await Promise.all(provider.requests.map((request) => request.closed));
    expect(provider.requests.every((request) => request.aborted)).toBe(true);
  });
});

test.each(PROTOCOLS)('%s counts thought tokens as part of the output', async (protocol) => {
  const provider = await serve({ text: 'Hi', usage: { input: 3, output: 9, thought: 7 } });
  expect((await infer(provider.client(protocol))).usage).toMatchObject({ outputTokens: 9, thoughtTokens: 7 });
});

test.each(['openai', 'openaiCompatible'] as const)("%s gives a refusal's wording as the text", async (protocol) => {
  const progress: Progress[] = [];
  const result = await infer((await serve({ text: ['No', '.'], stop: 'refusal' })).client(protocol), {}, progress);
  expect(result).toMatchObject({ stop: 'refusal', turn: { text: 'No.' } });
  expect([deltas(progress, 'refusal'), deltas(progress, 'text')]).toEqual([['No', '.'], []]);
});

test.each(['anthropic', 'google'] as const)('%s reports the input of a call that then fails', async (protocol) => {
  const progress: Progress[] = [];
  await failure(infer((await serve({ text: 'Hel', end: 'error' })).client(protocol), {}, progress));
  expect(progress).toContainEqual({ type: 'usage', usage: expect.objectContaining({ inputTokens: 10 }) });
});

test.each(['openai', 'anthropic', 'google'] as const)(
  '%s does not take text with an unknown finish reason for a whole answer',
  async (protocol) => {
    expect((await infer((await serve({ text: 'So', stop: 'odd' })).client(protocol))).stop).toBe('output_limit');
  },
);

test('a model that is reasoning unseen is limited only by the whole call', async () => {
  const provider = await serve({ signed: true, end: 'hang' });
  const client = provider.client('openai', { timeLimits: { silenceMs: 20, callMs: 500 } });
  expect((await failure(infer(client))).message).toContain('callMs');
});

test('pings keep a stream alive, but are not a first token', async () => {
  const pings = Array(10_000).fill(': ping\n\n');
  const text = 'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n';
  const provider = await serve({ raw: [text, ...pings], delay: 5 }, { raw: pings, delay: 5 });
  const limited = (timeLimits: object) => failure(infer(provider.client('openaiCompatible', { timeLimits })));
  expect((await limited({ silenceMs: 1_000, callMs: 1_500 })).message).toContain('callMs');
  expect((await limited({ firstTokenMs: 200 })).message).toContain('firstTokenMs');
});
