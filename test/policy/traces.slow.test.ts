import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { afterAll, expect, test } from '@jest/globals';
import { trace } from '@opentelemetry/api';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import {
  BatchSpanProcessor,
  NodeTracerProvider,
  ParentBasedSampler,
  AlwaysOnSampler,
} from '@opentelemetry/sdk-trace-node';
import { defineCheck, InferenceError } from '../../src/index.js';
import { eventually, loopOf, MODEL, pendingOf, toolOf, useWorld } from '../support/world.js';

/** In every message, argument, result and error. */
const PRIVATE = 'zebra-private';

const received: any[] = [];
const receiver = createServer(async (request, response) => {
  const { resourceSpans } = (await json(request)) as any;
  for (const span of resourceSpans.flatMap((one: any) => one.scopeSpans).flatMap((one: any) => one.spans)) {
    const values = span.attributes.map(({ key, value }: any) => [key, Object.values(value)[0]]);
    received.push({ ...span, attributes: Object.fromEntries(values) });
  }
  response.end('{}');
});
await once(receiver.listen(0, '127.0.0.1'), 'listening');
const url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/v1/traces`;
const root = {
  shouldSample: (...args: any[]) => (args[2] === 'unsampled' ? { decision: 0 } : new AlwaysOnSampler().shouldSample()),
};
const sdk = new NodeTracerProvider({
  sampler: new ParentBasedSampler({ root }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url }))],
});
sdk.register();
const tracer = trace.getTracer('application');

const world = useWorld();
afterAll(async () => {
  await sdk.shutdown();
  receiver.close().closeAllConnections();
});

/** Every span of the traces of a session, once it has this many spans of exchanges. */
function spansOf(session: { id: string }, exchanges: number) {
  return eventually(async () => {
    await sdk.forceFlush();
    const own = received.filter(({ attributes }) => attributes['gen_ai.conversation.id'] === session.id);
    const isWhole = own.filter(({ name }) => name.startsWith('invoke_agent')).length >= exchanges;
    return isWhole ? received.filter((span) => own.some(({ traceId }) => traceId === span.traceId)) : undefined;
  });
}

/** The names on the way from the root to each span. A parent that was never exported reads `missing`. */
function paths(spans: any[]): string[] {
  const pathTo = (span: any): string =>
    span?.parentSpanId
      ? `${pathTo(spans.find(({ spanId }) => spanId === span.parentSpanId))} > ${span.name}`
      : (span?.name ?? 'missing');
  return spans.map(pathTo).sort();
}

const usage = {
  inputTokens: 1_000,
  outputTokens: 100,
  totalTokens: 1_100,
  cacheReadTokens: 400,
  cacheWriteTokens: 100,
};
const script =
  (...names: string[]) =>
  ({ messages }: any) =>
    messages.length === 1
      ? { calls: names.map((name) => ({ name, arguments: { task: PRIVATE } })), usage }
      : { text: PRIVATE, usage };

test('an exchange is one trace, through a retry, a rollover, a new worker and a delegate, and holds no text', async () => {
  let requests = 0;
  const loop = loopOf({
    model: { ...MODEL, price: { input: 10, output: 100 } },
    tools: [toolOf('pay', () => (tracer.startSpan('bank').end(), PRIVATE), { approval: true })],
    delegates: [loopOf({ name: 'helper', description: 'Helps.', script: () => PRIVATE })],
    script(request: any) {
      if (requests++ === 0) throw new InferenceError('retryable', PRIVATE, { retryAfterMs: 1 });
      return script('pay', 'helper')(request);
    },
  });
  await world.deploy(loop, { housekeeping: { rolloverEvents: 30 } });
  const session = world.session();
  const { id, caller } = await tracer.startActiveSpan('request', async (span) => ({
    ...(await session.send(PRIVATE).finally(() => span.end())),
    caller: span.spanContext(),
  }));
  const [request] = await pendingOf(session);
  await spansOf(session, 1);
  await world.deploy(loop);
  await session.decide({ id: request!.id, approved: true });
  await session.reply(id);
  expect((await world.runsOf(session)).length).toBeGreaterThan(1);

  // This worker replays the exchange, which must not be recorded again.
  await spansOf(session, 2);
  await world.deploy(loop);
  await session.ask('Again');
  const all = await spansOf(session, 3);
  const exchange = all.find(({ links }) => links.length > 0);
  const spans = all.filter(({ traceId }) => traceId === exchange.traceId);
  expect(paths(spans)).toEqual([
    'invoke_agent agent',
    ...Array(3).fill('invoke_agent agent > chat model-a'),
    'invoke_agent agent > execute_tool pay',
    'invoke_agent agent > execute_tool pay > bank',
    'invoke_agent agent > invoke_agent helper',
    'invoke_agent agent > invoke_agent helper > chat model-a',
  ]);
  expect(paths(all.filter((span) => !spans.includes(span)))).toEqual([
    'invoke_agent agent',
    'invoke_agent agent > chat model-a',
  ]);
  expect(exchange.links).toMatchObject([{ traceId: caller.traceId, spanId: caller.spanId }]);
  expect(exchange.attributes).toMatchObject({ 'longloop.outcome': 'answered', 'longloop.usage.cost': 0.04 });

  const [failed, retried] = spans.filter(({ name }) => name === 'chat model-a');
  expect([failed.status.code, failed.attributes['error.type']]).toEqual([2, 'provider_unavailable']);
  expect(retried.attributes).toMatchObject({
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': 'test',
    'gen_ai.request.model': 'model-a',
    'gen_ai.usage.input_tokens': 1_000,
    'gen_ai.usage.output_tokens': 100,
    'gen_ai.usage.cache_read.input_tokens': 400,
    'gen_ai.usage.cache_write.input_tokens': 100,
    'longloop.attempt': 2,
  });
  expect(JSON.stringify(all)).not.toContain(PRIVATE);
});

test("traceContent records text, but none that a check took out; an unsampled caller's exchange has no spans", async () => {
  const checks = (['message', 'result', 'answer'] as const).map((on) =>
    defineCheck({ name: on, on, run: ({ text }) => ({ replace: text.replace('secret', `[${on}]`) }) }),
  );
  const play = ({ messages }: any) => (messages.length === 1 ? script('pay')({ messages }) : 'secret');
  await world.deploy(loopOf({ checks, tools: [toolOf('pay', () => 'secret')], script: play }), { traceContent: true });
  const [unsampled, session] = [world.session(), world.session()];
  await tracer.startActiveSpan('unsampled', () => unsampled.ask('Hi'));
  await session.ask('secret');

  const spans = await spansOf(session, 1);
  expect(spans.find(({ name }) => name === 'execute_tool pay').attributes).toMatchObject({
    'gen_ai.tool.call.arguments': JSON.stringify({ task: PRIVATE }),
    'gen_ai.tool.call.result': '[result]',
  });
  expect(JSON.parse(spans[0].attributes['gen_ai.input.messages'])).toEqual([
    { role: 'user', parts: [{ type: 'text', content: '[message]' }] },
  ]);
  expect(JSON.stringify(spans)).not.toContain('secret');
  expect(await spansOf(unsampled, 0)).toEqual([]);
});

test("no span of a delegate, at any depth, holds what a parent's check of results takes out", async () => {
  const callsThenSays = (name: string) => (request: any) =>
    request.messages.length === 1 ? script(name)(request) : request.messages.at(-1).message.content;
  const below = (name: string, more: object) => loopOf({ name, description: 'Helps.', ...more });
  const clerk = below('clerk', { tools: [toolOf('pay', () => 'secret')], script: callsThenSays('pay') });
  const helper = below('helper', { delegates: [clerk], script: callsThenSays('clerk') });
  const run = ({ text }: any) => ({ replace: text.replace('secret', '[gone]') });
  const checks = [defineCheck({ name: 'mask', on: 'result', run })];
  await world.deploy(loopOf({ checks, delegates: [helper], script: callsThenSays('helper') }), { traceContent: true });
  const session = world.session();
  expect((await session.ask('Go')).text).toBe('[gone]');

  const spans = JSON.stringify(await spansOf(session, 3));
  expect([spans.includes('execute_tool pay'), spans.includes('[gone]'), spans.includes('secret')]).toEqual([
    true,
    true,
    false,
  ]);
});
