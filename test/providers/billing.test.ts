import { describe, expect, test } from '@jest/globals';
import { Meter } from '../../src/definition/policy/meter.js';
import { priced } from '../../src/definition/policy/prices.js';
import type { InferenceRequest, Model } from '../../src/messages/inference.js';
import { addUsage, markCost, NO_USAGE, type Progress, type Usage } from '../../src/messages/values.js';
import { fromAiSdk } from '../../src/providers/index.js';
import type { Reply } from '../support/provider.js';
import { anthropicReply, text } from '../support/provider/frames.js';
import { data, event } from '../support/provider/rules.js';
import { ADAPTERS, clientOf, infer, MODEL, serve, user, type Adapter } from './harness.js';

const QUESTION = { system: '', tools: [], messages: [user('x'.repeat(3_000))] };

/** What a session would count for one request, whether it succeeds or fails. */
async function metered(adapter: Adapter, model: Model, reply: Reply): Promise<Usage | undefined> {
  const request: InferenceRequest = { ...QUESTION, model };
  const progress: Progress[] = [];
  const result = await infer(clientOf(adapter, await serve(reply)), request, progress).catch(() => undefined);
  const meter = new Meter(request);
  for (const item of progress) meter.add(item);
  return result ? meter.total(result) : meter.soFar;
}

const shown = (usage: Usage | undefined) => markCost(String(usage?.cost), usage ?? {});

describe.each(ADAPTERS)('%s', (adapter) => {
  const model = { ...MODEL, price: { input: 1_000, output: 10_000 } };
  const answer = 'y'.repeat(300);

  test.each([
    [0, 0, 1_106],
    [1_006, 0, 100],
    [0, 100, 1_006],
    [1_006, 100, undefined],
  ])('estimates what is missing from %i in and %i out', async (input, output, estimatedTokens) => {
    const usage = await metered(adapter, model, { text: answer, usage: { input, output } });
    expect([usage?.totalTokens, usage?.cost, usage?.estimatedTokens]).toEqual([1_106, 2.006, estimatedTokens]);
  });

  test('estimates a stream that was cut, and counts nothing for a refused request', async () => {
    const usage = await metered(adapter, model, { text: answer, usage: { input: 1_006, output: 100 }, end: 'eof' });
    expect([usage?.inputTokens, shown(usage)]).toEqual([1_006, expect.stringMatching(/^~2\.0/)]);
    expect(await metered(adapter, model, { status: 503 })).toBeUndefined();
  });
});

describe('Chat Completions', () => {
  const reply = (usage: object | undefined, chunk?: object): Reply => ({
    raw: [
      data({ choices: [{ delta: { content: 'Hi.' }, finish_reason: 'stop' }], ...chunk }),
      data({ choices: [], usage }),
    ],
  });
  const model = { provider: 'openai', name: 'gpt-5' };
  const tokens = { prompt_tokens: 80_000, completion_tokens: 10_000 };

  test.each<[object, object, string]>([
    [{}, {}, '0.2'],
    [{ cost: 0.7, is_byok: false, cost_details: { upstream_inference_cost: 0.7 } }, {}, '0.7'],
    [{ cost: 0.05, is_byok: true, cost_details: { upstream_inference_cost: 1 } }, {}, '1.05'],
    [{ cost: 0, is_byok: false }, {}, '0'],
    [{ cost: 0 }, {}, '0.2'],
    [{ cost: 'n/a' }, {}, '0.2'],
    [{ cost: { total_cost: 0.3 } }, {}, '0.3'],
    [{ cost_in_usd_ticks: 4e9 }, {}, '0.4'],
    [{}, { service_tier: 'priority' }, '0.4'],
    [{}, { service_tier: 'flex' }, '0.1'],
    [{}, { service_tier: 'scale' }, '0.2+'],
    [{}, { model: 'gpt-5-mini-2025-08-07' }, '0.04'],
    [{}, { model: 'an-alias' }, '0.2'],
  ])('prices usage with %j and %j', async (usage, chunk, cost) => {
    expect(shown(await metered('openaiCompatible', model, reply({ ...tokens, ...usage }, chunk)))).toBe(cost);
  });

  test('goes by the tier that was asked for, unless the response names another', async () => {
    const hasty = { ...model, options: { service_tier: 'priority' } };
    expect(shown(await metered('openaiCompatible', hasty, reply(tokens)))).toBe('0.4');
    expect(shown(await metered('openaiCompatible', hasty, reply(tokens, { service_tier: 'default' })))).toBe('0.2');
  });

  test.each([undefined, {}, { prompt_tokens: -1, completion_tokens: -1 }])('estimates usage of %j', async (usage) => {
    expect(await metered('openaiCompatible', MODEL, reply(usage))).toMatchObject({ estimatedTokens: 1_007 });
  });
});

const search = (type: string) => ({ type: 'web_search_call', action: { type } });

test.each<[object, string]>([
  [{}, '0.8'],
  [{ service_tier: 'priority' }, '2'],
  [{ output: [search('search'), search('open_page'), search('search'), { type: 'file_search_call' }] }, '0.8225'],
  [{ output: [search('search')], tool_usage: { web_search: { num_requests: 3 } } }, '0.83'],
  [{ output: [{ type: 'code_interpreter_call' }] }, '0.8+'],
  [{ usage: { input_tokens: 300_000, output_tokens: 10_000 } }, '3.45'],
])("prices OpenAI's response with %j", async (more, cost) => {
  const response = { usage: { input_tokens: 100_000, output_tokens: 10_000 }, ...more };
  const raw = [event({ type: 'response.completed', response })];
  expect(shown(await metered('openai', { provider: 'openai', name: 'gpt-5.5' }, { raw }))).toBe(cost);
});

describe.each(['anthropic', 'fromAiSdk'] as const)("Anthropic's prices through %s", (adapter) => {
  const model = { provider: 'anthropic', name: MODEL.name };
  const tokens = { input_tokens: 50_000, output_tokens: 10_000 };
  const own = { ...tokens, type: 'message' };
  const advisor = (name: string) => ({ ...tokens, type: 'advisor_message', model: name });
  const written = { cache_creation_input_tokens: 100_000 };
  const forHour = { ...written, cache_creation: { ephemeral_1h_input_tokens: 100_000, ephemeral_5m_input_tokens: 0 } };

  test.each<[object, Partial<Model>, string]>([
    [{ service_tier: 'standard', inference_geo: 'global' }, {}, '0.3'],
    [{ inference_geo: 'us', server_tool_use: { web_search_requests: 2 } }, {}, '0.35'],
    [{ speed: 'fast' }, {}, '0.6+'],
    [{ service_tier: 'priority' }, {}, '0.3+'],
    [written, {}, '0.675'],
    [forHour, {}, '0.9'],
    [forHour, { price: { input: 3, output: 15 } }, '0.9'],
    [written, { options: { cache_control: { ttl: '1h' } } }, '0.9'],
    [{ iterations: [own, advisor('claude-opus-4-8')] }, {}, '0.8'],
    [{ iterations: [own, advisor('claude-opus-4-8')] }, { provider: 'proxy', price: { input: 0, output: 0 } }, '0.5'],
    [{ iterations: [own, advisor('unheard-of')] }, {}, '0.6+'],
    // Together these would pass the length from which a context costs more.
    [{ iterations: Array(5).fill(own) }, {}, '1.5'],
  ])('%j for %j', async (more, settings, cost) => {
    const usage = { ...tokens, ...more };
    const reply = anthropicReply([text('Hi.')], { stop_reason: 'end_turn' }, usage, usage);
    const raw = [...reply.raw!, event({ type: 'message_stop' })];
    expect(shown(await metered(adapter, { ...model, ...settings }, { raw }))).toBe(cost);
  });
});

const searched = { groundingMetadata: { webSearchQueries: ['a', 'b'] } };

test.each<[string, object, object, string]>([
  ['gemini-2.5-flash', { serviceTier: 'standard' }, {}, '0.055'],
  ['gemini-2.5-flash', { serviceTier: 'flex' }, {}, '0.0275'],
  ['gemini-2.5-flash', { trafficType: 'ON_DEMAND_PRIORITY' }, {}, '0.099+'],
  ['gemini-2.5-flash', { promptTokensDetails: [{ modality: 'AUDIO', tokenCount: 100_000 }] }, {}, '0.125'],
  ['gemini-2.5-flash', { promptTokensDetails: [{ modality: 'AUDIO', tokenCount: 900_000 }] }, {}, '0.055+'],
  ['gemini-2.5-flash', {}, searched, '0.09'],
  ['gemini-3.5-flash', {}, searched, '0.268'],
])('prices %s with %j and %j', async (name, more, candidate, cost) => {
  const usageMetadata = { promptTokenCount: 100_000, candidatesTokenCount: 10_000, ...more };
  const raw = [data({ usageMetadata }), data({ candidates: [{ finishReason: 'STOP', ...candidate }] })];
  expect(shown(await metered('google', { provider: 'google', name }, { raw }))).toBe(cost);
});

test.each<[object, object]>([
  [{ gateway: { cost: '0.25' } }, { cost: 0.25 }],
  [{ openrouter: { usage: { cost: 0.5 } } }, { cost: 0.5 }],
  [{ openai: { serviceTier: 'priority' } }, { cost: 0.25 }],
  [{ anthropic: { cacheCreationInputTokens: 7 } }, { inputTokens: 100_007 }],
])("reads an AI SDK model's metadata %j", async (providerMetadata, expected) => {
  const finish = { type: 'finish', finishReason: 'stop', usage: { inputTokens: 100_000 }, providerMetadata };
  const doStream = async () => ({ stream: ReadableStream.from([finish]) });
  const client = fromAiSdk({
    specificationVersion: 'v2',
    provider: 'p',
    modelId: 'gpt-5',
    supportedUrls: {},
    doStream,
  });
  const model = { provider: 'openai', name: 'gpt-5' };
  expect(priced((await infer(client, { model })).usage!, model)).toMatchObject(expected);
});

test('the marks of a usage add up, and go when it is taken away', () => {
  const marked = { ...NO_USAGE, estimatedTokens: 5, unpricedCharges: 1 };
  expect(addUsage(marked, marked)).toEqual({ ...NO_USAGE, estimatedTokens: 10, unpricedCharges: 2 });
  expect(JSON.stringify(addUsage(marked, marked, -1))).toBe(JSON.stringify(NO_USAGE));
});

test.each([
  ['claude-opus-4-6', '3'],
  ['claude-opus-4-8', '1'],
  ['claude-opus-5', '1'],
])('fast mode has a known price on %s', (name, cost) => {
  const usage = { inputTokens: 100_000, outputTokens: 0, totalTokens: 100_000, billing: { tier: 'fast' } };
  expect(shown(priced(usage, { provider: 'anthropic', name }))).toBe(cost);
});
