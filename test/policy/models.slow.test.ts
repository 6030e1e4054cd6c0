import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineCheck } from '../../src/index.js';
import { anthropic } from '../../src/providers/index.js';
import { readableText, variedText } from '../support/history.js';
import {
  startProvider,
  type LoopbackProvider,
  type Protocol,
  type Reply,
  type SeenRequest,
} from '../support/provider.js';
import { collect, entriesOf, eventually, loopOf, toolOf } from '../support/world.js';
import { useSharedWorker } from './shared-worker.js';

// Each session has a loopback provider of its own, which the loops reach through real adapters and a client function.
// The tests run one at a time: an adapter imports its SDK late, which jest forbids once a concurrent test has ended.

const providers = new Map<string, LoopbackProvider>();
const via = (protocol: Protocol) => (facts: any) => providers.get(facts.sessionId)!.client(protocol);
const target = (protocol: Protocol, name: string, more = {}) => ({
  client: via(protocol),
  model: { provider: protocol, name, ...more },
});
const tools = [toolOf('look', () => 'Found.')];
const SIGNING = ['anthropic', 'openai', 'google'] as const;
const PAIRS = SIGNING.flatMap((from) => SIGNING.filter((to) => to !== from).map((to) => [from, to] as const));
const SPENT: Reply = { status: 402, message: 'The balance is spent.' };
const DOWN: Reply = { status: 503, headers: { 'retry-after-ms': '1' } };

const lookups: string[] = [];
const keys = new Map<string, string>();
function tenantClient({ sessionId, context }: any) {
  lookups.push(sessionId);
  if (context.tenant === 'broken') throw new Error('The vault could not parse sk-tenant-broken');
  return anthropic({ baseURL: providers.get(sessionId)!.url, apiKey: keys.get(context.tenant) });
}

const shout = defineCheck({ name: 'shout', on: 'answer', run: ({ text }) => ({ replace: text.toUpperCase() }) });
const shared = useSharedWorker(() => [
  ...PAIRS.map(([from, to]) =>
    loopOf({
      name: `${from}-${to}`,
      tools,
      ...target(from, 'first'),
      fallbacks: [target(to, 'second')],
      limits: { attempts: 4 },
    }),
  ),
  ...SIGNING.map((protocol) =>
    loopOf({ name: `checked-${protocol}`, tools, ...target(protocol, 'first'), checks: [shout] }),
  ),
  loopOf({
    name: 'narrow',
    ...target('anthropic', 'first'),
    fallbacks: [target('openai', 'second', { capacity: { contextTokens: 4_000 } })],
  }),
  loopOf({
    name: 'keyless-fallback',
    ...target('anthropic', 'first'),
    fallbacks: [
      { ...target('openai', 'second'), client: () => Promise.reject(new Error('No key.')) },
      target('openai', 'third'),
    ],
    limits: { attempts: 3 },
  }),
  loopOf({ name: 'patient', ...target('anthropic', 'first'), limits: { attempts: 1, patience: '6 hours' } }),
  loopOf({
    name: 'patient-tenants',
    client: tenantClient,
    context: z.object({ tenant: z.string() }),
    limits: { attempts: 1, patience: '6 hours' },
  }),
  loopOf({ name: 'hasty', ...target('anthropic', 'first'), limits: { attempts: 1, patience: '1 s' } }),
  loopOf({ name: 'tenants', client: tenantClient, context: z.object({ tenant: z.string() }), limits: { attempts: 1 } }),
]);
// Loading an SDK blocks the event loop, which on a busy machine would cost the attempts in flight their heartbeats.
beforeAll(async () => {
  for (const sdk of ['openai', '@anthropic-ai/sdk', '@google/genai']) await import(sdk);
});
afterAll(() => Promise.all([...providers.values()].map((provider) => provider.close())));

async function start(loop: string, script: (request: SeenRequest) => Reply, options = {}) {
  const session = shared.session(loop, options);
  const provider = await startProvider(script);
  providers.set(session.id, provider);
  const { requests } = provider;
  return { session, requests, models: () => requests.map(({ model }) => model) };
}

const signedCall: Reply = { text: 'Looking.', reasoning: 'Hm.', signed: true, calls: [{ name: 'look' }] };
const said = ({ text, error }: any) => error?.message ?? text;
const rejections = (requests: SeenRequest[]) => requests.flatMap(({ rejected }) => rejected ?? []);

describe('fallbacks', () => {
  test.each(PAIRS)('%s gives way to %s within a tool exchange, and has the next one', async (from, to) => {
    const replies = [signedCall, DOWN, DOWN, signedCall, { text: 'Done.', signed: true }, { text: 'Back.' }];
    const { session, requests, models } = await start(`${from}-${to}`, ({ index }) => replies[index]!);
    expect([(await session.ask('Go')).text, (await session.ask('Again')).text]).toEqual(['Done.', 'Back.']);

    expect(models()).toEqual(['first', 'first', 'first', 'second', 'second', 'first']);
    expect(rejections(requests)).toEqual([]);
    const turns = await entriesOf(session, 'turn');
    expect(turns.map(({ model, fallback }) => [model.provider, fallback])).toEqual([
      [from, undefined],
      [to, 1],
      [to, 1],
      [from, undefined],
    ]);
  });

  test.each<[string, Reply]>([
    ['spent quota', SPENT],
    ['a model that is gone', { status: 404 }],
    ['a long delay', { status: 429, retryAfter: 120 }],
  ])('one failure is enough for %s', async (_title, failure) => {
    const { session, models } = await start('anthropic-openai', ({ index }) =>
      index === 0 ? failure : { text: 'Hi.' },
    );
    expect([said(await session.ask('Go')), models()]).toEqual(['Hi.', ['first', 'second']]);
  });

  test.each<[string, Reply, string[]]>([
    ['a bad key, which is not an outage', { status: 401 }, ['first']],
    ['the spent quota of every model', SPENT, ['first', 'second']],
    ['the loss of every model', { status: 404 }, ['first', 'second']],
  ])('the exchange fails on %s', async (_title, failure, tried) => {
    const { session, models } = await start('anthropic-openai', () => failure);
    expect([(await session.ask('Go')).error?.code, models()]).toEqual(['provider_error', tried]);
  });

  test('one whose client function throws gives way to the next', async () => {
    const { session, models } = await start('keyless-fallback', ({ index }) => (index === 0 ? DOWN : { text: 'Hi.' }));
    expect([said(await session.ask('Go')), models()]).toEqual(['Hi.', ['first', 'third']]);
  });

  test('one with a smaller window compacts before it is asked', async () => {
    const { session, requests } = await start('narrow', ({ index, model, system }) => {
      if (index < 2) return { text: 'Noted.', usage: { input: 5_000 * (index + 1), output: 5 } };
      return model === 'first' ? SPENT : { text: system.includes('summarise') ? 'A summary.' : 'Done.' };
    });
    for (const seed of [1, 2]) await session.ask(variedText(15_000, seed));
    expect(said(await session.ask('Go'))).toBe('Done.');

    const sizes = requests
      .filter(({ model }) => model === 'second')
      .map(({ messages }) => readableText(messages).length);
    expect(Math.max(...sizes)).toBeLessThan(4_000 * 3);
    expect(readableText(requests.at(-1)!.messages)).toContain('A summary.');
  });
});

describe('a turn whose text a check replaced', () => {
  test.each(SIGNING)('goes back to %s without its signed original', async (protocol) => {
    const { session, requests } = await start(`checked-${protocol}`, ({ messages }) =>
      messages.length === 1 ? signedCall : { text: 'Done.' },
    );
    expect(said(await session.ask('Go'))).toBe('DONE.');
    expect(rejections(requests)).toEqual([]);
    expect(readableText(requests.at(-1)!.body) + (await shared.historyOf(session))).not.toContain('Looking.');
  });
});

describe('patience', () => {
  test('pauses an exchange until the provider is back, and status and listings show it', async () => {
    let isDown = true;
    const { session } = await start('patient', () => (isDown ? DOWN : { text: 'Back.' }));
    const { id } = await session.send('Go');
    const paused = await eventually(async () => (await session.status()).paused);
    expect([paused.until - paused.since, paused.error.code]).toEqual([6 * 3_600_000, 'provider_unavailable']);
    await eventually(
      async () => (await collect(shared.list('patient'))).find((one) => one.id === session.id)?.pausedSince,
    );
    isDown = false;
    expect([(await session.reply(id)).text, (await session.status()).paused]).toEqual(['Back.', undefined]);
  });

  test('an interrupt ends a pause', async () => {
    const { session, requests } = await start('patient', () => ({ status: 429, retryAfter: 280 }));
    const { id } = await session.send('Go');
    await eventually(async () => (await session.status()).paused);
    await session.interrupt();
    expect([(await session.reply(id)).outcome, requests.length]).toEqual(['interrupted', 1]);
  });

  test('an outage that outlasts it fails the exchange, which can be resumed', async () => {
    let isDown = true;
    const { session } = await start('hasty', () => (isDown ? DOWN : { text: 'Back.' }));
    const { id, error } = await session.ask('Go');
    expect(error).toMatchObject({ code: 'provider_unavailable', message: expect.stringContaining('limits.patience') });
    isDown = false;
    await session.resume();
    expect((await session.reply(id)).text).toBe('Back.');
  });

  test('does not wait out a failure that will not pass', async () => {
    const { session } = await start('patient', () => ({ status: 401 }));
    expect([(await session.ask('Go')).outcome, await entriesOf(session, 'paused')]).toEqual(['failed', []]);
  });
});

describe('a client for each tenant', () => {
  const startFor = (tenant: string, script: (request: SeenRequest) => Reply) => {
    keys.set(tenant, `sk-tenant-${tenant}`);
    return start('tenants', script, { context: { tenant } });
  };
  const keysIn = (requests: SeenRequest[]) =>
    requests.map(({ headers }) => headers.authorization?.replace('Bearer ', ''));

  test("sends each session's own key, is asked once, and changes no fingerprint", async () => {
    const fingerprints = [];
    for (const tenant of ['acme', 'globex']) {
      const { session, requests } = await startFor(tenant, () => ({ text: 'Hi.' }));
      for (const text of ['One', 'Two']) await session.ask(text);
      expect(keysIn(requests)).toEqual([keys.get(tenant), keys.get(tenant)]);
      expect(lookups.filter((id) => id === session.id)).toHaveLength(1);
      expect(await shared.historyOf(session)).not.toContain('sk-tenant');
      fingerprints.push((await session.status()).fingerprints);
    }
    expect(fingerprints[0]).toEqual(fingerprints[1]);
  });

  test('is asked again once the provider has turned its key down', async () => {
    const { session, requests } = await startFor('initech', ({ index, headers }) =>
      index === 0 ? { status: 401, message: `Bad key ${headers.authorization}` } : { text: 'Hi.' },
    );
    expect((await session.ask('One')).outcome).toBe('failed');
    keys.set('initech', 'sk-tenant-rotated');
    expect(said(await session.ask('Two'))).toBe('Hi.');
    expect(keysIn(requests)).toEqual(['sk-tenant-initech', 'sk-tenant-rotated']);
    expect(await shared.historyOf(session)).not.toContain('sk-tenant');
  });

  test('that throws is waited for, by a loop with patience', async () => {
    const { session } = await start('patient-tenants', () => ({ text: 'Hi.' }), { context: { tenant: 'broken' } });
    await session.send('One');
    await eventually(async () => (await entriesOf(session, 'paused')).length > 1);
    expect((await session.status()).paused?.error.message).toContain("The loop's client function threw");
    await session.interrupt();
  });

  test('that throws fails the exchange, and its message is not stored', async () => {
    const { session } = await startFor('broken', () => ({ text: 'Hi.' }));
    expect((await session.ask('One')).error?.message).toContain("The loop's client function threw");
    expect(await shared.historyOf(session)).not.toContain('sk-tenant');
  });
});
