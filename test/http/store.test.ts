import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { build } from 'esbuild';
import { connectSession } from '../../src/browser/index.js';
import { InferenceError, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, toolOf, useWorld } from '../support/world.js';
import { serve, streaming, textsOf } from './serve.js';

const world = useWorld();

function connect(api: string, id = `chat ${randomUUID()}/?#`, fetch?: any) {
  const store = connectSession({ api, id, fetch });
  world.defer(store.close);
  const texts = () => textsOf(store.getSnapshot().messages);
  const until = (state: string, last?: string) =>
    eventually(() => store.getSnapshot().state === state && (last === undefined || texts().at(-1) === last));
  return { ...store, id, texts, until, session: world.sessions.session(id, { loop: 'agent' }) };
}

test('a store shows what anyone does to its session: files, a decision, an answer and a reminder', async () => {
  const tools = [
    toolOf('pay', () => 'paid', { approval: true }),
    toolOf('pick', () => waitFor({ question: 'Which?' })),
    toolOf('remind', () => waitFor({ event: 'due', background: 'set' })),
  ];
  const play = callsThenEchoes({ name: 'pay' }, { name: 'pick' }, { name: 'remind' });
  const script = (request: any) => (JSON.stringify(request.messages.at(-1)).includes('Ring') ? 'Time!' : play(request));
  await world.addWorker(loopOf({ tools, script }));
  const api = await serve(world);
  const one = connect(api.url);
  const other = connect(api.url, one.id);
  expect(one.getSnapshot()).toMatchObject({ state: undefined, messages: [] });
  await one.until('idle');

  const sent = one.send({ text: 'Go.', files: [new File(['hi'], 'a.txt', { type: 'text/plain' })] });
  expect([one.texts(), one.getSnapshot().state]).toEqual([['Go.'], 'running']);
  await sent;
  const find = (kind: string) => eventually(() => other.getSnapshot().requests.find((open) => open.kind === kind));
  const approval = await find('approval');
  const [asked] = other.getSnapshot().messages as any[];
  expect(await (await fetch(api.url + asked.parts[1].url)).text()).toBe('hi');
  await other.decide({ id: approval.id, approved: true });
  expect(other.getSnapshot().requests).not.toContainEqual(approval);
  await expect(one.decide({ id: approval.id, approved: false })).rejects.toMatchObject({ code: 'conflict' });
  await one.answer({ id: (await find('question')).id, answer: 'red' });
  await one.until('idle', 'paid | red | set');

  await one.session.notify({ event: 'due', payload: 'Ring' });
  await Promise.all([one.until('idle', 'Time!'), other.until('idle', 'Time!')]);
  expect(one.texts()).toEqual(['Go.', 'paid | red | set', 'Time!']);
  expect(other.getSnapshot().messages).toEqual((await api.get(`/chat/${encodeURIComponent(one.id)}`)).body);
  expect(other.getSnapshot().messages[0]).toBe(asked);
  expect(other.getSnapshot()).toBe(other.getSnapshot());
  await one.session.close();
  await one.until('closed');
  await expect(one.send('More.')).rejects.toMatchObject({ code: 'session_closed', mayApply: false });
  expect(one.texts()).toHaveLength(3);
});

test('a lost answer, a cut stream and a retried model call double nothing, and a failure shows', async () => {
  const [cut, failed] = [gate(), gate()];
  const client = streaming(
    async (say) => {
      say('Once ');
      await cut.opened;
      say('there ');
      await failed.opened;
      throw new InferenceError('retryable', 'The connection broke.', { retryAfterMs: 1 });
    },
    (say) => say('Long ago.'),
    () => Promise.reject(new InferenceError('permanent', 'PRIVATE')),
  );
  await world.addWorker(loopOf({ client }));
  const api = await serve(world);
  let posts = 0;
  const store = connect(api.url, undefined, async (url: string, init: RequestInit) => {
    const response = await fetch(url, init);
    if (init.method === 'POST' && ++posts === 1) throw new TypeError('The answer was lost.');
    return response;
  });
  const seen = new Set<string | undefined>();
  await store.send('A story.');
  await store.until('running', 'Once ');
  store.subscribe(() => seen.add(store.texts()[1]));
  api.cut();
  await eventually(() => store.getSnapshot().error?.code === 'offline');
  cut.open();
  await store.until('running', 'Once there ');
  expect([...seen]).toEqual(['Once ', 'Once there ']);
  failed.open();
  await store.until('idle', 'Long ago.');
  expect([posts, (await entriesOf(store.session, 'message')).length]).toEqual([2, 1]);

  await store.send('More.');
  await store.until('idle', '');
  const { messages, error } = store.getSnapshot();
  expect([error, messages.at(-1)!.metadata?.error]).toEqual([undefined, expect.stringMatching(/^The reply failed/)]);
});

test('a store loads a long session by pages, and drops what was erased or deleted', async () => {
  await world.addWorker(loopOf());
  const api = await serve(world);
  const session = world.session();
  const past = Array.from({ length: 130 }, (_, index) => `secret-${index}.`);
  await session.start({ messages: past.map((text) => ({ role: 'user', text })) });
  const store = connect(api.url, session.id);
  await store.until('idle');
  expect([store.texts(), store.getSnapshot().hasEarlier]).toEqual([past.slice(30), true]);
  await Promise.all([store.loadEarlier(), store.loadEarlier()]);
  expect([store.texts(), store.getSnapshot().hasEarlier]).toEqual([past, false]);

  await session.erase({ text: 'secret-129' });
  await store.until('idle', '[erased].');
  await session.close();
  await store.until('closed');
  await session.delete();
  await store.send('Anew.');
  await store.until('idle', 'Hello.');
  expect(store.texts()).toEqual(['Anew.', 'Hello.']);
});

test.each([
  ['forbidden', 's', () => Response.json({ error: { code: 'forbidden', message: 'No.' } }, { status: 403 })],
  ['forbidden', 's', () => new Response('Sign in', { headers: { 'content-type': 'text/html' } })],
  ['offline', 's', () => new Response('Bad gateway', { status: 502 })],
  ['invalid_input', '..', () => Response.json({})],
])('a store that cannot load says %s', async (code, id, answer) => {
  const store = connectSession({ api: '/api', id, fetch: async () => answer() });
  world.defer(store.close);
  expect((await eventually(() => store.getSnapshot().error)).code).toBe(code);
  expect(store.getSnapshot().state).toBeUndefined();
});

test('the two entry points bundle for a browser, with nothing but React and an event parser, in under 15 KB', async () => {
  const { outputFiles, metafile } = await build({
    stdin: {
      contents: "export * from './src/browser/index.ts'; export * from './src/react/index.ts';",
      resolveDir: '.',
    },
    ...{ bundle: true, minify: true, write: false, metafile: true, external: ['react'] },
    format: 'esm',
  });
  const packages = Object.keys(metafile.inputs).flatMap((path) => /node_modules\/([^/]+)/.exec(path)?.[1] ?? []);
  expect([...new Set(packages)]).toEqual(['eventsource-parser']);
  expect(gzipSync(outputFiles![0]!.contents).length).toBeLessThan(15_000);
});
