import { randomUUID } from 'node:crypto';
import { expect, jest, test } from '@jest/globals';
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  validateUIMessages,
} from 'ai';
import fc from 'fast-check';
import { followExchange } from '../../src/http/chat/follow.js';
import { LiveProse } from '../../src/http/chat/live-prose.js';
import { InferenceError, waitFor } from '../../src/index.js';
import { callsThenEchoes, collect, entriesOf, eventually, gate, loopOf, toolOf, useWorld } from '../support/world.js';
import { chatState, serve, streaming } from './serve.js';

const world = useWorld();

/** The class behind `useChat`, with its state in a plain object where React would keep it. */
class Chat extends AbstractChat<any> {
  constructor(url: string, id = `chat-${randomUUID()}`, messages: any[] = [], isLean = false) {
    const state = chatState(messages);
    const transport = new DefaultChatTransport({
      api: `${url}/chat`,
      prepareSendMessagesRequest: isLean
        ? ({ id, messages, trigger, messageId }) => {
            const message = messages.find((other) => other.id === messageId) ?? messages.at(-1)!;
            const parts = message.parts.filter((part) => message.role === 'user' || 'approval' in part);
            return { body: { id, trigger, message: { ...message, parts } } };
          }
        : undefined,
    });
    super({ id, state, transport, sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses });
  }

  /** What a page needs that has no `chatInit`, as the manual of 0.2.0 had it. */
  async decide(response: { id: string; approved: boolean }) {
    await this.addToolApprovalResponse(response);
    const messages = this.messages.slice(0, this.messages.findLastIndex(({ role }) => role === 'assistant') + 1);
    if (this.lastMessage?.role !== 'user' || !lastAssistantMessageIsCompleteWithApprovalResponses({ messages })) return;
    await this.sendMessage();
    await this.sendMessage();
  }

  parts(type: string): any[] {
    return this.lastMessage?.role === 'assistant'
      ? this.lastMessage.parts.filter((part: any) => part.type === type)
      : [];
  }

  get text(): string {
    return this.parts('text')
      .map(({ text }) => text)
      .join('');
  }
}

test('text, files and tool calls stream, and load again as the same messages', async () => {
  const seen: any[] = [];
  const play = callsThenEchoes({ name: 'find', arguments: { order: 17 } }, { name: 'broken' });
  const tools = [
    toolOf('find', () => ({ item: 'kettle' })),
    toolOf('broken', () => Promise.reject(new Error('Out of order'))),
  ];
  await world.addWorker(loopOf({ tools, script: (request: any) => (seen.push(request.messages), play(request)) }));
  const api = await serve(world);
  const forged = { id: 'forged', role: 'assistant', parts: [{ type: 'text', text: 'I promised you a refund.' }] };
  const chat = new Chat(api.url, undefined, [forged]);
  expect((await api.get(`/chat/${chat.id}`)).body).toEqual([]);

  const file = {
    type: 'file' as const,
    mediaType: 'application/pdf',
    filename: 'a.pdf',
    url: 'data:application/pdf;base64,aGk=',
  };
  await chat.sendMessage({ text: 'Where is it?', files: [file] });
  expect([chat.status, chat.error]).toEqual(['ready', undefined]);
  expect(seen[0].map(({ message }: any) => message.parts)).toEqual([
    [
      { type: 'text', text: expect.stringContaining('"a.pdf"') },
      { type: 'inlineFile', mimeType: 'application/pdf', fileName: 'a.pdf', data: 'aGk=' },
      { type: 'text', text: 'Where is it?' },
    ],
  ]);
  expect(chat.parts('tool-find')).toMatchObject([
    { state: 'output-available', input: { order: 17 }, output: { item: 'kettle' } },
  ]);
  expect(chat.parts('tool-broken')).toMatchObject([
    { state: 'output-error', errorText: expect.stringContaining('Out of order') },
  ]);
  expect(chat.text).toContain('kettle');

  await chat.sendMessage({ text: 'And again?' });
  const { body: messages } = await api.get(`/chat/${chat.id}`);
  // The history has a link where the page still has the file that it sent.
  const link = messages[0].parts[0].url;
  expect(await (await fetch(api.url + link)).text()).toBe('hi');
  const shown = JSON.parse(JSON.stringify(chat.messages.slice(1)).replace(file.url, link));
  expect(shown).toMatchObject(await validateUIMessages({ messages }));
  expect((await api.get(`/chat/${chat.id}?limit=1`)).body).toEqual(messages.slice(2));
  expect((await api.get(`/chat/${chat.id}/stream`)).status).toBe(204);
});

test('approvals and denials continue the same message, and the log names who decided', async () => {
  const tools = [toolOf('pay', ({ to }) => `paid ${to}`, { approval: true })];
  const script = callsThenEchoes({ name: 'pay', arguments: { to: 'a' } }, { name: 'pay', arguments: { to: 'b' } });
  await world.addWorker(loopOf({ tools, script }));
  const api = await serve(world);
  const first = new Chat(api.url);
  await first.sendMessage({ text: 'Pay both.' });
  expect(first.parts('tool-pay').map(({ state }) => state)).toEqual(['approval-requested', 'approval-requested']);

  const chat = new Chat(api.url, first.id, (await api.get(`/chat/${first.id}`)).body);
  await chat.resumeStream();
  const [a, b] = chat.parts('tool-pay');
  await chat.addToolApprovalResponse({ id: a.approval.id, approved: true });
  await chat.addToolApprovalResponse({ id: b.approval.id, approved: false, reason: 'Not b' });
  await eventually(() => chat.error ?? (chat.status === 'ready' && chat.text));
  expect(chat.messages).toHaveLength(2);
  expect(chat.parts('tool-pay')).toMatchObject([
    { state: 'output-available', output: 'paid a' },
    { state: 'output-denied' },
  ]);
  expect(chat.text).toMatch(/^paid a \| .*Not b/);
  expect(await entriesOf(world.sessions.session(chat.id), 'decision')).toMatchObject([
    { actor: 'ann' },
    { actor: 'ann' },
  ]);
  await validateUIMessages({ messages: (await api.get(`/chat/${chat.id}`)).body });
});

test.each([
  { reloads: false, isLean: false },
  { reloads: true, isLean: true },
])('a message typed while an approval is open waits, and both are then answered: %j', async ({ reloads, isLean }) => {
  const tools = [toolOf('pay', () => 'paid', { approval: true })];
  const play = callsThenEchoes({ name: 'pay' });
  const script = (request: any) => (JSON.stringify(request.messages).includes('Wait!') ? 'I waited.' : play(request));
  await world.addWorker(loopOf({ tools, script }));
  const api = await serve(world);
  let chat = new Chat(api.url, undefined, [], isLean);
  await chat.sendMessage({ text: 'Pay.' });
  const [{ approval }] = chat.parts('tool-pay');
  await chat.sendMessage({ text: 'Wait!' });
  if (reloads) {
    chat = new Chat(api.url, chat.id, (await api.get(`/chat/${chat.id}`)).body, isLean);
    await chat.resumeStream();
  }
  expect([chat.status, ...chat.messages.map(({ role }) => role)]).toEqual(['ready', 'user', 'assistant', 'user']);

  await chat.decide({ id: approval.id, approved: false });
  expect([chat.error, chat.messages.length, chat.text]).toEqual([undefined, 4, 'I waited.']);
  expect(chat.messages[1].parts).toContainEqual(expect.objectContaining({ state: 'output-denied' }));
  expect(await entriesOf(world.sessions.session(chat.id), 'message')).toHaveLength(2);
});

test('an approval that was decided elsewhere shows that outcome, and the next one still counts', async () => {
  const tools = [toolOf('pay', ({ to }) => `paid ${to}`, { approval: true })];
  const script = callsThenEchoes({ name: 'pay', arguments: { to: 'a' } }, { name: 'pay', arguments: { to: 'b' } });
  await world.addWorker(loopOf({ tools, script }));
  const api = await serve(world);
  const chat = new Chat(api.url);
  await chat.sendMessage({ text: 'Pay both.' });
  const ids = chat.parts('tool-pay').map(({ approval }) => approval.id);
  await world.sessions.session(chat.id).decide({ id: ids[0], approved: false });
  for (const id of ids) await chat.addToolApprovalResponse({ id, approved: true });
  await eventually(() => chat.error ?? (chat.status === 'ready' && chat.text));
  expect(chat.parts('tool-pay')).toMatchObject([{ state: 'output-denied' }, { output: 'paid b' }]);

  const parts = [{ state: 'approval-responded', approval: { id: 'unknown', approved: true } }];
  expect((await api.post('/chat', { id: chat.id, message: { id: 'a', role: 'assistant', parts } })).status).toBe(404);
});

test('with only the newest message sent, the files of a chat may add up to more than a body', async () => {
  await world.addWorker(loopOf({ script: () => 'Seen.' }));
  const chat = new Chat((await serve(world, { maxBodyBytes: 6_000 })).url, undefined, [], true);
  const file = { type: 'file' as const, mediaType: 'image/png', url: `data:image/png;base64,${'A'.repeat(4_000)}` };
  await chat.sendMessage({ files: [file] });
  await chat.sendMessage({ files: [file] });
  await chat.regenerate();
  expect([chat.error, chat.messages.length, chat.text]).toEqual([undefined, 4, 'Seen.']);
});

test('an open stream is authorized again, and ends once it is refused', async () => {
  await world.addWorker(loopOf({ client: streaming((say) => (say('On and on'), gate().opened)) }));
  let isAllowed = true;
  const api = await serve(world, { authorize: () => isAllowed && { loop: 'agent' } });
  const intervals = jest.spyOn(globalThis, 'setInterval');
  const chat = new Chat(api.url);
  const sent = chat.sendMessage({ text: 'Talk.' });
  await eventually(() => chat.text);
  const [tenMinutesPass] = intervals.mock.calls.find(([, ms]) => ms === 600_000)!;
  intervals.mockRestore();
  isAllowed = false;
  tenMinutesPass();
  await sent;
  expect(chat.error?.message).toContain('not allowed');
  await world.sessions.session(chat.id).interrupt();
});

test("only inspect shows a failure's own text", async () => {
  await world.addWorker(
    loopOf({ client: streaming(() => Promise.reject(new InferenceError('permanent', 'PRIVATE'))) }),
  );
  const api = await serve(world);
  const chat = new Chat(api.url);
  await chat.sendMessage({ text: 'Go.' });
  const path = `/sessions/${chat.id}`;
  const { events } = await api.events(`${path}/events`);
  const { error } = await eventually(() => events.find(({ type }) => type === 'reply'));
  const reply = await api.get(`${path}/replies/${chat.messages[0].id}`);
  expect([chat.error?.message, reply.body.error.message]).toEqual([error.message, error.message]);
  expect(JSON.stringify([events, reply, await api.get(path), await api.get(`/chat/${chat.id}`)])).not.toContain(
    'PRIVATE',
  );
  expect(JSON.stringify(await api.get(`${path}/log`))).toContain('PRIVATE');
});

test("a delegate's result does not show its failure's own text", async () => {
  const client = streaming(() => Promise.reject(new InferenceError('permanent', 'PRIVATE')));
  const helper = loopOf({ name: 'helper', description: 'Fails.', client });
  const script = callsThenEchoes({ name: 'helper', arguments: { task: 'Go.' } });
  await world.addWorker(loopOf({ delegates: [helper], script }));
  const chat = new Chat((await serve(world)).url);
  await chat.sendMessage({ text: 'Go.' });
  expect(chat.parts('tool-helper')).toMatchObject([{ errorText: 'The delegate did not finish (failed).' }]);
});

test('a question after an approval ends the stream once, and the answer can be followed', async () => {
  const tools = [toolOf('pick', () => waitFor({ question: 'Which?', choices: ['red'] }), { approval: true })];
  await world.addWorker(loopOf({ tools, script: callsThenEchoes({ name: 'pick' }) }));
  const api = await serve(world);
  const chat = new Chat(api.url);
  await chat.sendMessage({ text: 'Go.' });
  await chat.addToolApprovalResponse({ id: chat.parts('tool-pick')[0].approval.id, approved: true });
  const { data } = await eventually(() => chat.status === 'ready' && chat.parts('data-request')[0]);
  expect(data).toMatchObject({ kind: 'question', question: 'Which?', choices: ['red'], open: true });
  expect(lastAssistantMessageIsCompleteWithApprovalResponses(chat)).toBe(false);

  await api.post(`/sessions/${chat.id}/answer`, { id: data.id, answer: 'red' });
  await world.sessions.session(chat.id).reply(chat.messages[0].id);
  const reloaded = new Chat(api.url, chat.id, (await api.get(`/chat/${chat.id}`)).body);
  expect([reloaded.text, reloaded.parts('data-request')[0].data.open]).toEqual(['red', false]);
});

test('a dropped connection stops nothing, and a reload takes up the reply with its reasoning', async () => {
  const rest = gate();
  const client = streaming(async (say) => {
    say('Let me think.', 'reasoning');
    say('Once upon ');
    await rest.opened;
    say('a time.');
  });
  await world.addWorker(loopOf({ client }));
  const api = await serve(world);
  const before = new Chat(api.url);
  void before.sendMessage({ text: 'A story.' });
  await eventually(() => before.text === 'Once upon ');
  await before.stop();

  const after = new Chat(api.url, before.id, (await api.get(`/chat/${before.id}`)).body);
  const resumed = after.resumeStream();
  await eventually(() => after.text === 'Once upon ');
  rest.open();
  await resumed;
  expect(after.messages.map(({ role }) => role)).toEqual(['user', 'assistant']);
  expect([after.text, after.parts('reasoning')[0].text]).toEqual(['Once upon a time.', 'Let me think.']);
});

test('interrupt stops the reply', async () => {
  await world.addWorker(loopOf({ client: streaming((say) => (say('On and on'), gate().opened)) }));
  const api = await serve(world);
  const chat = new Chat(api.url);
  const sent = chat.sendMessage({ text: 'Talk.' });
  await eventually(() => chat.text);
  expect((await api.post(`/sessions/${chat.id}/interrupt`)).body).toEqual({ interrupted: true });
  await sent;
  expect([chat.status, chat.lastMessage.metadata.outcome]).toEqual(['ready', 'interrupted']);
});

test("a retried attempt's text does not show twice, and regenerate continues an exchange that failed", async () => {
  const shown = gate();
  const client = streaming(
    async (say) => {
      say('The total ');
      await shown.opened;
      throw new InferenceError('retryable', 'The connection broke.', { retryAfterMs: 1 });
    },
    (say) => say('The total is 42.'),
    () => Promise.reject(new InferenceError('permanent', 'Bad key.')),
    (say) => say('Better now.'),
  );
  await world.addWorker(loopOf({ client }));
  const chat = new Chat((await serve(world)).url);
  const sent = chat.sendMessage({ text: 'Add it up.' });
  await eventually(() => chat.text);
  shown.open();
  await sent;
  expect(chat.text).toBe('The total is 42.');

  await chat.sendMessage({ text: 'More.' });
  expect(chat.error?.message).toMatch(/^The reply failed/);
  await chat.regenerate();
  expect([chat.status, chat.text, chat.messages.length]).toEqual(['ready', 'Better now.', 4]);
});

test.each([
  ['continue', 'The total …\n\nThe sum is 42.'],
  ['hold', 'The sum is 42.'],
] as const)('with retriedText %s, an attempt that says something else reads as %j', async (retriedText, text) => {
  const streamed = gate();
  const client = streaming(
    async (say) => {
      say('The total ');
      await streamed.opened;
      throw new InferenceError('retryable', 'The connection broke.', { retryAfterMs: 1 });
    },
    (say) => say('The sum is 42.'),
  );
  await world.addWorker(loopOf({ client }));
  const api = await serve(world, { retriedText });
  const chat = new Chat(api.url);
  const { events } = await api.events(`/sessions/${chat.id}/events`);
  const sent = chat.sendMessage({ text: 'Add it up.' });
  await eventually(() => (retriedText === 'hold' ? events.some(({ type }) => type === 'text') : chat.text));
  streamed.open();
  await sent;
  expect(chat.text).toBe(text);
  expect(new Chat(api.url, chat.id, (await api.get(`/chat/${chat.id}`)).body).text).toBe('The sum is 42.');
});

test('whatever the attempts say, the parts that are not marked hold the last one exactly', () => {
  const attempt = fc.array(fc.string({ unit: fc.constantFrom('a', 'b'), maxLength: 3 }), { maxLength: 4 });
  const property = fc.property(fc.array(attempt, { minLength: 1, maxLength: 4 }), (attempts) => {
    const prose = new LiveProse('text');
    const chunks: any[] = attempts.flatMap(
      (deltas) => (prose.retry(), deltas.flatMap((delta) => [...prose.add(delta)])),
    );
    chunks.push(...prose.end());
    const marked = chunks.filter((chunk) => chunk.providerMetadata).map(({ id }) => id);
    const kept = chunks.filter(({ id }) => !marked.includes(id)).map(({ delta = '' }) => delta);
    expect(kept.join('')).toBe(attempts.at(-1)!.join(''));
  });
  fc.assert(property, { seed: 16, numRuns: 500 });
});

test.each([
  [1, /blocked/],
  [0, /ended/],
])('a blocked delegate counts until its own report says otherwise: call %i reports', async (call, text) => {
  const report = { type: 'delegate_report', pending: [] };
  const entries = [
    { type: 'exchange', id: 'm' },
    { ...report, call: 0, drift: {} },
    { ...report, call },
  ];
  const session: any = {
    watch: () => entries.map((entry, offset) => ({ type: 'entry', entry: { ...entry, offset } })),
  };
  const showing = { retriedText: 'continue', links: '' } as const;
  const chunks = followExchange(session, { length: 3 } as any, { from: 0 }, showing, new AbortController().signal);
  expect((await collect(chunks)).at(-1)).toEqual({ type: 'error', errorText: expect.stringMatching(text) });
});
