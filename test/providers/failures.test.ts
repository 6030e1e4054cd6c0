import { describe, expect, test } from '@jest/globals';
import { API_KEY, PROTOCOLS, type Reply } from '../support/provider.js';
import { ADAPTERS, clientOf, failure, infer, serve } from './harness.js';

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
])('%j is %s', async (reply, kind, ...[retryAfterMs]) => {
  expect(await classOf(reply)).toMatchObject({ kind, retryAfterMs });
});

test.each<[Reply, boolean]>([
  [{ status: 400, message: 'Something is wrong' }, true],
  [{ status: 413, body: 'Request Entity Too Large' }, true],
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
])('%j blames the content: %s', async (reply, contentRejected) => {
  expect(await classOf(reply)).toMatchObject({ kind: 'permanent', contentRejected });
});
