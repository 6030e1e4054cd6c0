import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, expect, test } from '@jest/globals';
import { Gateway } from '../../src/acp/gateway/gateway.js';
import { DIALECTS, PROVIDERS, type ProviderName } from '../../src/acp/gateway/protocols.js';
import { scratchFolders } from '../server/probes.js';
import { API_KEY, startProvider, type Reply } from '../support/provider.js';

const scratch = scratchFolders();
const closers: (() => Promise<void>)[] = [];
afterEach(() => Promise.all(closers.splice(0).map((close) => close())));

const REQUESTS = {
  anthropic: (model: string) => [
    '/v1/messages?beta=true',
    { model, max_tokens: 9, stream: true, messages: [{ role: 'user', content: 'Hi' }] },
  ],
  google: (model: string) => [
    `/v1beta/models/${model}:streamGenerateContent?alt=sse`,
    { contents: [{ role: 'user', parts: [{ text: 'Hi' }] }] },
  ],
  openai: (model: string) => ['/v1/responses', { model, stream: true, input: [{ role: 'user', content: 'Hi' }] }],
} as Record<ProviderName, (model: string) => [string, object]>;

async function open(
  name: ProviderName,
  rules: object = {},
  reply: Reply = { text: 'Hello.', usage: { input: 70, output: 30 } },
) {
  const provider = await startProvider(() => reply);
  const model = { provider: name, name: 'main', price: { input: 1e6, output: 2e6 } };
  const pinned = {
    provider: name,
    model,
    helperModels: ['small'],
    hostedTools: [],
    remoteUrls: false,
    needsPrices: false,
    ...rules,
  };
  const waits = new Set<() => void>();
  const gateway = new Gateway({ dialect: DIALECTS[name], baseURL: provider.url, key: API_KEY }, pinned, () =>
    waits.forEach((look) => look()),
  );
  const socketPath = join(scratch(), 'gateway.sock');
  await gateway.listen(socketPath);
  closers.push(() => gateway.close(), provider.close);
  const post = (path: string, body: object, key = gateway.token) =>
    new Promise<{ status?: number; text: string }>((resolve, reject) => {
      request({ socketPath, path, method: 'POST', headers: { 'x-api-key': key } }, async (response) =>
        resolve({ status: response.statusCode, text: await text(response) }),
      )
        .on('error', reject)
        .end(JSON.stringify(body));
    });
  const ask = (asked = 'main', more: object = {}) =>
    post(REQUESTS[name](asked)[0], { ...REQUESTS[name](asked)[1], ...more });
  const until = (isMet: () => boolean) =>
    new Promise<void>((resolve) => (isMet() ? resolve() : waits.add(() => isMet() && resolve())));
  return { provider, gateway, post, ask, until };
}

test.each(PROVIDERS)('for %s it adds the key, counts the usage, and holds the next request', async (name) => {
  const { provider, gateway, ask, until } = await open(name);
  gateway.admit(1);
  expect((await ask()).text).toContain('Hello.');
  await ask('small');
  const next = ask();
  await until(() => gateway.isHolding && !gateway.isBusy);
  expect(gateway.bill.requests).toMatchObject([
    { name: 'main', isTurn: true, usage: { totalTokens: 100, cost: 130 } },
    { name: 'small', isTurn: false, usage: { totalTokens: 100 } },
  ]);
  expect(provider.requests).toHaveLength(2);
  const headers = JSON.stringify(provider.requests[0]!.headers);
  expect([headers.includes(API_KEY), headers.includes(gateway.token)]).toEqual([true, false]);
  gateway.admit(1);
  expect((await next).status).toBe(200);
});

const LINK = 'http://127.0.0.1:9/a.png';
test.each<[ProviderName, object, object, RegExp]>([
  [
    'anthropic',
    { tools: [{ type: 'web_search_20250305', name: 'web_search' }] },
    { hostedTools: ['web_search'] },
    /hosted tool/,
  ],
  ['google', { tools: { googleSearch: {} } }, { hostedTools: ['googleSearch'] }, /hosted tool/],
  ['openai', { tools: [{ type: 'mcp', server_url: LINK }] }, { hostedTools: ['mcp'] }, /hosted tool/],
  [
    'anthropic',
    { messages: [{ role: 'user', content: [{ type: 'image', source: { type: 'url', url: LINK } }] }] },
    { remoteUrls: true },
    /URL/,
  ],
  ['google', { contents: [{ role: 'user', parts: [{ file_data: { file_uri: LINK } }] }] }, { remoteUrls: true }, /URL/],
  [
    'openai',
    { input: [{ role: 'user', content: [{ type: 'input_image', image_url: LINK }] }] },
    { remoteUrls: true },
    /URL/,
  ],
])('for %s it refuses %j unless the pin has %j', async (name, asked, rules, reason) => {
  const [strict, lax] = [await open(name), await open(name, rules)];
  for (const { gateway } of [strict, lax]) gateway.admit(1);
  expect([(await strict.ask('main', asked)).status, (await lax.ask('main', asked)).status]).toEqual([400, 200]);
  expect(strict.gateway.bill.refusals).toEqual([expect.stringMatching(reason)]);
  expect(strict.provider.requests).toEqual([]);
});

test('it sends on no other model, path, key or stored context, and no unpriced model under a budget in dollars', async () => {
  const { provider, gateway, ask, post } = await open('openai', { needsPrices: true });
  gateway.admit(9);
  const answers = [
    await ask('large'),
    await ask('small'),
    await ask('main', { background: true }),
    await ask('main', { previous_response_id: 'resp_1' }),
    await post('/v1/files', {}),
    await post('/v1/responses/../files', {}),
    await post(...REQUESTS.openai('main'), 'another-key'),
  ];
  expect(answers.map(({ status }) => status)).toEqual([400, 400, 400, 400, 404, 404, 401]);
  expect(gateway.bill.refusals.join('\n')).toMatch(
    /"large".*\n.*price of "openai\/small".*\n.*"background".*\n.*"previous_response_id".*\n.*"\/v1\/files"/,
  );
  expect(provider.requests).toEqual([]);
});

test("it keeps the key out of a provider's error, and gives up after three", async () => {
  const { gateway, ask, until } = await open('anthropic', {}, { status: 529, message: `Too busy for ${API_KEY}` });
  gateway.admit(1);
  for (let tries = 0; tries < 3; tries += 1)
    expect(await ask()).toEqual({ status: 529, text: expect.stringContaining('busy for [redacted]') });
  await until(() => gateway.hasGivenUp);
  expect(gateway.failure).toMatchObject({ kind: 'retryable', message: expect.not.stringContaining(API_KEY) });
});

test('it counts a response that is not streamed', async () => {
  const message = {
    id: 'm',
    content: [{ type: 'text', text: 'Hi' }],
    stop_reason: 'end_turn',
    usage: { input_tokens: 7, output_tokens: 2 },
  };
  const { gateway, ask, until } = await open('anthropic', {}, { raw: [JSON.stringify(message)] });
  gateway.admit(1);
  expect(JSON.parse((await ask('main', { stream: false })).text)).toEqual(message);
  await until(() => !gateway.isBusy);
  expect(gateway.bill.requests).toMatchObject([{ usage: { totalTokens: 9 } }]);
});
