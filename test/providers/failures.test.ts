import { describe, expect, test } from '@jest/globals';
import type { ContextMessage } from '../../src/messages/inference.js';
import { API_KEY, PROTOCOLS, type Reply } from '../support/provider.js';
import { ADAPTERS, clientOf, failure, infer, MODEL, PNG, serve, user } from './harness.js';

describe.each(ADAPTERS)('%s', (adapter) => {
  test.each<[Reply, object]>([
    [
      { status: 429, retryAfter: 5 },
      { kind: 'retryable', retryAfterMs: 5_000 },
    ],
    [{ status: 500 }, { kind: 'retryable', retryAfterMs: undefined }],
    [
      { status: 502, body: '<html>Bad gateway</html>' },
      { kind: 'retryable', message: expect.stringContaining('Bad gateway') },
    ],
    [{ status: 401 }, { kind: 'permanent', contentRejected: false }],
    [
      { status: 400, message: 'Could not process image' },
      { kind: 'permanent', contentRejected: true },
    ],
    [{ status: 400, message: 'prompt is too long: 9 tokens > 8 maximum' }, { kind: 'context_overflow' }],
  ])('classes %j after one request', async (reply, expected) => {
    const provider = await serve(reply);
    expect(await failure(infer(clientOf(adapter, provider)))).toMatchObject(expected);
    expect(provider.requests).toHaveLength(1);
  });

  test('a refused connection is retryable, and its text has no address', async () => {
    const provider = await serve({});
    await provider.close();
    const error = await failure(infer(clientOf(adapter, provider)));
    expect([error.kind, error.message]).toEqual(['retryable', 'The connection to the provider failed (ECONNREFUSED).']);
  });
});

test.each(PROTOCOLS)('%s clears error text of the key and the endpoint', async (protocol) => {
  const reply: Reply = { status: 401 };
  const provider = await serve(reply, Object.assign(Object.create(reply), { status: undefined, end: 'error' }));
  reply.message = `Bad key ${API_KEY} or sk-abcd***1234 for ${provider.url}/v1 on ${new URL(provider.url).host} \ud83d`;
  for (let count = 0; count < 2; count++) {
    const error = await failure(infer(provider.client(protocol)));
    expect(error.message).toMatch(/: Bad key \[redacted\] or \[redacted\] for \[address\] on \[address\] \ufffd$/);
    expect(error.cause).toBeUndefined();
  }
});

const classOf = async (reply: Reply) => failure(infer((await serve(reply)).client('openaiCompatible')));
const google = (...details: object[]) => [{ error: { status: 'RESOURCE_EXHAUSTED', message: 'Quota', details } }];

test.each<[Reply, string, number?]>([
  [{ status: 429, body: { error: { code: 'insufficient_quota' } } }, 'permanent'],
  [{ status: 429, body: google({ retryDelay: '1.5s' }) }, 'retryable', 1_500],
  [
    { status: 429, body: google({ retryDelay: '9s' }, { violations: [{ quotaId: 'RequestsPerDayPerProject' }] }) },
    'permanent',
  ],
  [{ status: 429, retryAfter: 9, headers: { 'retry-after-ms': '250' } }, 'retryable', 250],
  [{ status: 503, headers: { 'retry-after': 'Wed, 21 Oct 2015 07:28:00 GMT' } }, 'retryable', 0],
  [{ status: 503, headers: { 'retry-after': 'soon' } }, 'retryable'],
  [{ status: 500, headers: { 'x-should-retry': 'false' } }, 'permanent'],
  [{ status: 501, body: '' }, 'permanent'],
  [{ status: 408 }, 'retryable'],
  [{ status: 503, message: 'Request queue length exceeded the limit' }, 'retryable'],
  [{ status: 429, message: 'Limit exceeded: requests-per-min. Top up to raise it' }, 'retryable'],
  [{ status: 400, body: { error: { code: 'tool_use_failed' } } }, 'retryable'],
  [{ status: 400, body: { error: { type: 'exceed_context_size_error' } } }, 'context_overflow'],
  [
    { status: 400, message: 'The input token count (9) exceeds the maximum number of tokens allowed (8).' },
    'context_overflow',
  ],
  [{ raw: ['data: {"error":{"code":"context_length_exceeded"}}\n\n'] }, 'context_overflow'],
  [{ raw: ['data: {"error":{"type":"insufficient_quota"}}\n\n'] }, 'permanent'],
  [{ raw: ['error: {"code":400,"message":"No"}\n\n'] }, 'permanent'],
  [{ raw: ['event: error\ndata: Out of memory\n\n'] }, 'retryable'],
  [{ raw: ['{\n  "error": {\n    "code": 403\n  }\n}'] }, 'permanent'],
  [{ raw: ['data: {"choices":[{"delta":{"content":"Hel'] }, 'retryable'],
  [{ raw: ['data: {"choices":7}\n\n'] }, 'retryable'],
  [{ raw: ['<html>Sign in</html>'] }, 'retryable'],
  [{ status: 413, body: 'Request Entity Too Large' }, 'context_overflow'],
  [
    { status: 413, message: 'The request needs 9000 tokens per minute (TPM), and the limit is 6000' },
    'context_overflow',
  ],
])('%j is %s', async (reply, kind, ...[retryAfterMs]) => {
  expect(await classOf(reply)).toMatchObject({ kind, retryAfterMs });
});

test.each<[Reply, boolean]>([
  [{ status: 400, message: 'Something is wrong' }, false],
  [{ status: 415 }, true],
  [{ status: 422, body: { detail: [{ loc: ['body', 'messages', 1], msg: 'Bad part' }] } }, true],
  [{ status: 400, message: 'messages.0.content.1: Extra inputs are not permitted' }, true],
  [{ status: 400, message: 'This model does not support images' }, true],
  [{ status: 400, body: { error: { message: 'Invalid value', param: 'input[0].content' } } }, true],
  [{ status: 400, body: { error: { message: 'Invalid value', param: 'seed' } } }, false],
  [{ status: 400, message: 'API key not valid' }, false],
  [{ status: 400, message: 'Your credit balance is too low' }, false],
  [{ status: 400, message: 'temperature: must be at most 1' }, false],
  [{ status: 400, message: "tools.0.input_schema: property 'file' is invalid" }, false],
  [{ status: 400, body: { message: 'Invalid model: x', type: 'invalid_model' } }, false],
  [{ status: 404 }, false],
  [{ status: 400, message: 'GenerateContentRequest.model: unexpected model name format' }, false],
  [{ status: 400, message: "Invalid 'messages[2].tool_calls[0].id': string too long" }, false],
  [{ status: 400, message: 'Your prompt was flagged by our moderation system' }, true],
  [{ status: 400, body: { error: { code: 'content_filter', param: 'prompt', message: 'Filtered' } } }, true],
  [{ status: 400, message: 'The image exceeds the maximum of 5 MB' }, true],
  [{ status: 500, message: 'audio input is not supported by this build' }, true],
  [{ status: 400, message: 'acme/best-image-2 is not a valid model ID' }, false],
  [{ status: 400, message: 'At most 20 tools may be strict' }, false],
  [{ status: 400, body: { error: { message: 'Not with this model', param: 'messages[0].role' } } }, false],
  [{ status: 400, message: 'messages.0.content.0.cache_control: Extra inputs are not permitted' }, false],
  [{ status: 400, message: 'max_tokens must be less than the maximum context_window of this model' }, false],
  [{ status: 400, message: "Invalid 'tools[0].name': too long, the maximum length is 64" }, false],
])('%j blames the content: %s', async (reply, contentRejected) => {
  expect(await classOf(reply)).toMatchObject({ kind: 'permanent', contentRejected });
});

test.each([
  'The prompt has 9000 tokens, which is more than this deployment allows',
  'Input length 9000 exceeds 8000',
  'The combined length of the messages is too long',
  'Range of input length should be [1, 8000]',
  'Context size has been exceeded.',
  'Your request went over the model token limit of 8000',
  '`inputs` tokens + `max_new_tokens` must be <= 8001',
  'max_tokens is too large: the context length is 8000 and the request has 7990 input tokens',
  'Conversation too long',
  'Body too large for this model. Max size: 8000 tokens.',
  'ContextWindowExceededError',
])('"%s" is an overflow', async (message) => {
  expect((await classOf({ status: 400, body: { error: message } })).kind).toBe('context_overflow');
});

test.each<[number, string, string]>([
  [429, 'Insufficient account balance', 'permanent'],
  [429, 'Your credits are exhausted', 'permanent'],
  [429, 'This account is suspended; top up to go on', 'permanent'],
  [429, 'You have run out of credits', 'permanent'],
  [429, 'Too many tokens in the last minute. See your billing page for higher limits.', 'retryable'],
  [500, 'Cannot use a grammar together with a schema', 'permanent'],
  [500, 'Streaming is temporarily not supported', 'retryable'],
  [500, "Cannot read properties of undefined (reading 'id')", 'retryable'],
  [500, 'request failed: context deadline exceeded', 'retryable'],
  [503, 'The load balancer has no capacity', 'retryable'],
])('%i "%s" is %s', async (status, message, kind) => {
  expect(await classOf({ status, message })).toMatchObject({ kind, contentRejected: false });
});

test.each<[Reply, boolean]>([
  [{ status: 402 }, true],
  [{ status: 429, body: { error: { code: 'insufficient_quota' } } }, true],
  [{ status: 400, body: { error: { type: 'billing_error' } } }, true],
  [{ status: 400, message: 'Your credit balance is too low' }, true],
  [{ status: 429, body: google({ violations: [{ quotaId: 'RequestsPerDayPerProject' }] }) }, true],
  [{ status: 400, message: 'The thinking budget is too low' }, false],
  [{ status: 401 }, false],
  [{ status: 404 }, false],
])('%j is a spent quota: %s', async (reply, quotaSpent) => {
  expect(await classOf(reply)).toMatchObject({ kind: 'permanent', quotaSpent });
});

test.each([400, 401, 403, 404])('a general code does not make a %i retryable', async (status) => {
  expect((await classOf({ status, body: { error: { type: 'api_error', message: 'No' } } })).kind).toBe('permanent');
});

test.each(PROTOCOLS)("%s gives a reason that is not in the body's `error`", async (protocol) => {
  const provider = await serve({ status: 401, body: { detail: 'Sign in again' } });
  expect((await failure(infer(provider.client(protocol)))).message).toBe('The provider answered 401: Sign in again');
});

describe('a refusal that gives no reason', () => {
  const model = { ...MODEL, capacity: { contextTokens: 1_000 } };
  const turn: ContextMessage = { message: { role: 'assistant', turn: { text: 'Ok', calls: [] } } };
  const long = user('word '.repeat(700));
  const refused = async (messages: ContextMessage[], reply: Reply = { status: 400, message: 'Bad request' }) =>
    failure(infer((await serve(reply)).client('openai'), { model, messages }));

  test("is an overflow near the window, by the text's size or by the provider's last count", async () => {
    expect((await refused([long])).kind).toBe('context_overflow');
    expect((await refused([long], { status: 413 })).kind).toBe('context_overflow');
    const counted = [user('Hi'), { ...turn, contextTokens: 700 }];
    expect((await refused([...counted, user('word '.repeat(100))])).kind).toBe('context_overflow');
    expect((await refused([...counted, user('More')])).kind).toBe('permanent');
    expect((await refused([long, { ...turn, contextTokens: 50 }, user('More')])).kind).toBe('permanent');
  });

  test('is blamed on an attachment only while that is new', async () => {
    expect((await refused([user([PNG])])).contentRejected).toBe(true);
    expect((await refused([user([PNG]), turn, user('More')])).contentRejected).toBe(false);
  });

  test.each([`We do not serve ${MODEL.name}.`, 'temperature is out of range'])(
    'is not guessed at when the provider says "%s"',
    async (message) => {
      const error = await refused([long, user([PNG])], { status: 400, message });
      expect(error).toMatchObject({ kind: 'permanent', contentRejected: false });
    },
  );
});

test.each(['Content is too long', 'max_tokens must be at least 1, got -1234'])(
  '"%s" is an overflow near the window',
  async (message) => {
    const client = (await serve({ status: 400, message })).client('openaiCompatible');
    expect((await failure(infer(client, { messages: [user('x'.repeat(600_000))] }))).kind).toBe('context_overflow');
  },
);
