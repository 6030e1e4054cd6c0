// These tests reach no session, so their client has no server.
import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, jest, test } from '@jest/globals';
import express from 'express';
import { Hono } from 'hono';
import { eventStream } from '../../src/http/event-stream.js';
import { API_ROUTES } from '../../src/http/handler.js';
import { createHandler, toNodeListener } from '../../src/http/index.js';
import { LongloopError } from '../../src/index.js';
import { listen, postOf } from './serve.js';

function setUp(options: any = {}) {
  const send = jest.fn(async (_content: unknown, { id = 'made-up' }: any) => ({ id }));
  const sessions = { session: jest.fn((..._: unknown[]) => ({ send })), list: jest.fn() };
  const handler = createHandler({ sessions, authorize: () => ({}), console: true, ...options });
  const call = async (path: string, init?: RequestInit) => {
    const response = await handler(new Request(`http://app.test${path}`, init));
    return { status: response.status, ...((await response.json()) as any) };
  };
  return { handler, call, sessions, send };
}

const SAID = { id: 's', messages: [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'Hi' }] }] };
const APPROVED = {
  id: 's',
  messages: [
    {
      id: 'a',
      role: 'assistant',
      parts: [{ type: 'tool-pay', state: 'approval-responded', approval: { id: 'r', approved: true } }],
    },
  ],
};
const VERBS = [
  'decide',
  'answer',
  'settle',
  'notify',
  'cancelWait',
  'interrupt',
  'resume',
  'adopt',
  'close',
  'start',
  'fork',
];
const ROUTES: [method: string, path: string, action: string, body?: unknown][] = [
  ['POST', '/sessions/:id/messages', 'send'],
  ...VERBS.map((verb): [string, string, string] => ['POST', `/sessions/:id/${verb}`, verb]),
  ['GET', '/sessions/:id', 'read'],
  ['GET', '/sessions/:id/replies/:messageId', 'read'],
  ['GET', '/sessions/:id/events', 'read'],
  ['GET', '/sessions/:id/history', 'read'],
  ['GET', '/sessions/:id/attachments', 'read'],
  ['GET', '/sessions/:id/attachments/:attachmentId', 'read'],
  ['GET', '/sessions', 'list'],
  ['GET', '/sessions/:id/log', 'inspect'],
  ['GET', '/sessions/:id/log/events', 'inspect'],
  ['GET', '/sessions/:id/details', 'inspect'],
  ['GET', '/sessions/:id/state', 'inspect'],
  ['GET', '/sessions/:id/policy', 'inspect'],
  ['GET', '/sessions/:id/text-changes', 'inspect'],
  ['GET', '/sessions/:id/files', 'inspect'],
  ['GET', '/sessions/:id/files/content', 'inspect'],
  ['GET', '/sessions/:id/diff', 'inspect'],
  ['GET', '/memory?scope=s', 'readMemory'],
  ['POST', '/memory/set?scope=s', 'writeMemory'],
  ['POST', '/memory/delete?scope=s', 'writeMemory'],
  ['GET', '/sessions/:id/requests/:requestId/diff', 'decide'],
  ['POST', '/chat', 'send', SAID],
  ['POST', '/chat', 'decide', APPROVED],
  ['GET', '/chat/:id', 'read'],
  ['GET', '/chat/:id/stream', 'read'],
  ['POST', '/ag-ui', 'read', { threadId: 's', runId: 'r' }],
  ['GET', '/console', 'console'],
  ['GET', '/console/main.js', 'console'],
  ['GET', '/console/main.css', 'console'],
];

describe('access', () => {
  test('the table of this file has every route', () => {
    const listed = ROUTES.map(([method, path]) => `${method} ${path.split('?')[0]}`);
    expect(listed).toEqual(expect.arrayContaining(API_ROUTES.map(({ method, path }) => `${method} ${path}`)));
  });

  test.each(ROUTES)(
    '%s %s asks for %s, and is denied by anything but a plain object',
    async (...[method, path, action, body]) => {
      for (const verdict of [undefined, null, false, true, 'yes', 1, [], new Response('No'), new Error('No')]) {
        const authorize = jest.fn(async (..._: unknown[]) => verdict);
        const { call, sessions } = setUp({ authorize });
        const answer = await call(path.replace(/:\w+/g, 's'), method === 'POST' ? postOf(body) : {});
        expect(answer).toMatchObject({ status: 403, error: { code: 'forbidden' } });
        const hasSession = !['list', 'console', 'readMemory', 'writeMemory'].includes(action);
        expect(authorize.mock.calls[0]![1]).toMatchObject({ action, ...(hasSession && { sessionId: 's' }) });
        expect(sessions.session).not.toHaveBeenCalled();
        expect(sessions.list).not.toHaveBeenCalled();
      }
    },
  );

  test('authorize is required, and a bad option is named', () => {
    expect(() => setUp({ authorize: undefined })).toThrow(/authorize: must be a function/);
    expect(() => setUp({ basePath: 'api' })).toThrow(/basePath/);
  });

  test('an authorize that throws lets nothing through, and its error goes to onError alone', async () => {
    const onError = jest.fn();
    const { call, send } = setUp({ onError, authorize: () => Promise.reject(new Error('password=hunter2')) });
    const answer = await call('/sessions/s/messages', postOf({ text: 'Hi' }));
    expect(answer.status).toBe(500);
    expect(JSON.stringify(answer)).not.toContain('hunter2');
    expect(onError).toHaveBeenCalledWith(new Error('password=hunter2'));
    expect(send).not.toHaveBeenCalled();
  });

  test('the actor, loop, context and labels come from authorize, which may read the body', async () => {
    const grant = { actor: 'ann', loop: 'support', context: { customer: 1 }, labels: ['eu'] };
    const { call, sessions, send } = setUp({ authorize: async (request: Request) => (await request.text()) && grant });
    for (const key of Object.keys(grant)) {
      const { status, error } = await call('/sessions/s/messages', postOf({ text: 'Hi', [key]: 'mine' }));
      expect([status, error.message]).toEqual([400, expect.stringContaining(key)]);
    }
    expect(await call('/sessions/a%2Fb%20%25/messages', postOf({ id: 'm', text: 'Hi' }))).toEqual({
      status: 202,
      id: 'm',
    });
    const { actor, ...options } = grant;
    expect(sessions.session).toHaveBeenLastCalledWith('a/b %', options);
    expect(send.mock.calls).toEqual([['Hi', expect.objectContaining({ actor })]]);
    expect(await call('/sessions/s/start', postOf({ context: { customer: 2 } }))).toMatchObject({ status: 403 });
  });

  test.each<[Record<string, string>, number]>([
    [{ 'sec-fetch-site': 'cross-site', origin: 'https://other.test' }, 403],
    [{ 'sec-fetch-site': 'same-site', origin: 'https://sub.app.test' }, 403],
    [{ origin: 'http://other.test' }, 403],
    [{ origin: 'null' }, 403],
    [{ 'content-type': 'text/plain' }, 415],
    [{ 'content-type': 'application/x-www-form-urlencoded' }, 415],
    [{ 'sec-fetch-site': 'same-origin', origin: 'https://proxy.test' }, 202],
    [{ origin: 'http://app.test' }, 202],
    [{ 'sec-fetch-site': 'cross-site', origin: 'https://friend.test' }, 202],
  ])('a post with %j is a %i', async (headers, status) => {
    const { call, send } = setUp({ origins: ['https://friend.test/'] });
    expect(await call('/sessions/s/messages', postOf({ text: 'Hi' }, headers))).toMatchObject({ status });
    expect(send).toHaveBeenCalledTimes(status === 202 ? 1 : 0);
  });
});

describe('bodies', () => {
  test.each([
    ['/sessions/s/messages', '{"text":', /not JSON/],
    ['/sessions/s/messages', '{"text":5}', /text/],
    ['/sessions/s/messages', '{}', /either text or parts/],
    ['/sessions/s/messages', '{"text":"a","whenBusy":"later"}', /whenBusy/],
    ['/sessions/s/decide', '{"id":"r","approved":"yes"}', /approved/],
    ['/sessions/s/notify', `{"event":"e","payload":${'['.repeat(9_000)}${']'.repeat(9_000)}}`, /payload/],
    ['/chat', '{"messages":[]}', /id/],
    ['/chat', '{"id":"s","messages":[{"id":"m","role":"system","parts":[]}]}', /role/],
    [
      '/chat',
      '{"id":"s","message":{"id":"m","role":"user","parts":[{"type":"file","mediaType":"a/b","url":"file:///x"}]}}',
      /url/,
    ],
  ])('a bad body for %s is a 400 that names the field (%#)', async (path, body, field) => {
    const { status, error } = await setUp().call(path, { ...postOf(), body });
    expect([status, error.code, error.message]).toEqual([400, 'invalid_input', expect.stringMatching(field)]);
  });

  test('a body with a byte order mark reads like a clean one', async () => {
    const answer = await setUp().call('/sessions/s/messages', { ...postOf(), body: '\ufeff{"text":"Hi"}\r\n' });
    expect(answer.status).toBe(202);
  });

  test.each([
    ['that is announced', 'content-length: 5000000000\r\n\r\n'],
    ['that is chunked', `transfer-encoding: chunked\r\n\r\n800\r\n${'x'.repeat(0x800)}\r\n`],
  ])('a large body %s gets its 413 before it ends', async (_, rest) => {
    const { server, close } = await listen(toNodeListener(setUp({ maxBodyBytes: 1_000 }).handler));
    const socket = connect((server.address() as any).port, '127.0.0.1');
    socket.write(`POST /sessions/s/messages HTTP/1.1\r\nhost: app.test\r\ncontent-type: application/json\r\n${rest}`);
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 413/);
    socket.destroy();
    close();
  });

  test("a session's error keeps its code and what is known of the message", async () => {
    const { call, send } = setUp();
    send.mockRejectedValue(Object.assign(new LongloopError('no_worker', 'None.'), { mayApply: true, messageId: 'm' }));
    expect(await call('/sessions/s/messages', postOf({ text: 'Hi' }))).toEqual({
      status: 503,
      error: { code: 'no_worker', message: 'None.', mayApply: true, messageId: 'm' },
    });
  });
});

describe('mounting', () => {
  test('it mounts in Hono under basePath', async () => {
    const { handler } = setUp({ basePath: '/api/' });
    const app = new Hono().all('/api/*', (context) => handler(context.req.raw));
    expect((await app.request('/api/sessions/s/messages', postOf({ text: 'Hi' }))).status).toBe(202);
    expect(await (await app.request('/api/nothing')).json()).toMatchObject({ error: { code: 'no_route' } });
  });

  test.each([false, true])('it mounts in Express (behind a body parser: %s)', async (parses) => {
    const { handler, send } = setUp();
    const app = express();
    if (parses) app.use(express.json());
    const { url, close } = await listen(app.use('/api', toNodeListener(handler)));
    expect((await fetch(`${url}/api/sessions/s/messages`, postOf({ text: 'Hi' }))).status).toBe(202);
    expect(send.mock.calls[0]![0]).toBe('Hi');
    close();
  });
});

describe('event streams', () => {
  const options = { signal: new AbortController().signal, onError: () => ({ data: 'failed' }) };

  test('a reader that stops reading is dropped, and nothing is made for it meanwhile', async () => {
    let made = 0;
    let dropped!: Promise<unknown>;
    async function* endless(signal: AbortSignal) {
      dropped = once(signal, 'abort');
      for (;;) yield { id: (made += 1), data: 'x'.repeat(100_000) };
    }
    const quiet = jest.spyOn(console, 'error').mockImplementation(() => undefined);
    const { server, close } = await listen(
      toNodeListener(async () => eventStream(endless, { ...options, stallMs: 300 })),
    );
    const connection = once(server, 'connection');
    const socket = connect((server.address() as any).port, '127.0.0.1').on('error', () => undefined);
    socket.pause().write('GET / HTTP/1.1\r\nhost: app.test\r\n\r\n');
    const [served] = await connection;
    await new Promise((resolve) => served.once('close', resolve));
    await dropped;
    // The operating system's socket buffers take a few megabytes.
    expect(made).toBeLessThan(200);
    socket.destroy();
    close();
    quiet.mockRestore();
  });

  test('a quiet stream gets comments, and its source stops when the reader leaves', async () => {
    let left!: Promise<unknown>;
    async function* silent(signal: AbortSignal) {
      await (left = once(signal, 'abort'));
      yield { data: 'unheard' };
    }
    const reader = eventStream(silent, { ...options, keepAliveMs: 5 }).body!.getReader();
    for (let count = 0; count < 3; count++) expect(Buffer.from((await reader.read()).value).toString()).toBe(':\n\n');
    await reader.cancel();
    await left;
  });

  test('a stream whose reader left before it began ends with no error', async () => {
    const response = eventStream(() => [{ data: 'unheard' }], { ...options, signal: AbortSignal.abort() });
    expect(await response.text()).toBe('');
  });
});
