import { randomUUID } from 'node:crypto';
import { expect, jest, test } from '@jest/globals';
import { z } from 'zod';
import { LongloopError, UnknownOutcomeError, waitFor } from '../../src/index.js';
import {
  callsThenEchoes,
  collect,
  entriesOf,
  eventually,
  loopOf,
  pendingOf,
  toolOf,
  useWorld,
} from '../support/world.js';
import { serve } from './serve.js';

const world = useWorld();
const newPath = () => `/sessions/s-${randomUUID()}`;
const sessionAt = (path: string) => world.sessions.session(path.split('/')[2]!);

test('a message, its events from any point, its reply, and nothing private', async () => {
  const tools = [
    toolOf('pay', (_, { setState }) => (setState({ note: 'PRIVATE' }), 'paid'), { approval: true, writesState: true }),
  ];
  const play = callsThenEchoes({ name: 'pay', arguments: { cents: 5 } });
  const options = {
    tools,
    system: 'PRIVATE',
    briefing: () => 'PRIVATE',
    context: z.object({ key: z.string() }),
    state: z.object({ note: z.string().default('') }),
  };
  const { client } = loopOf({ script: play }).definition as any;
  const signing = {
    async infer(...args: unknown[]) {
      const result = await client.infer(...args);
      return { ...result, turn: { ...result.turn, providerData: '"PRIVATE"' } };
    },
  };
  await world.addWorker(loopOf({ ...options, client: signing }));
  const api = await serve(world, { authorize: () => ({ actor: 'ann', loop: 'agent', context: { key: 'PRIVATE' } }) });
  const path = newPath();
  expect((await api.get(path)).status).toBe(404);
  const stream = await api.events(`${path}/events`);

  expect(await api.post(`${path}/messages`, { id: 'm', text: 'Pay.' })).toEqual({ status: 202, body: { id: 'm' } });
  const request = await eventually(() => stream.events.find(({ type }) => type === 'request'));
  expect((await api.get(`${path}/replies/m`)).status).toBe(204);
  expect((await api.get(`${path}/replies/other`)).status).toBe(404);
  const status = await api.get(path);
  expect(status.body).toMatchObject({ state: 'waiting', pending: [{ id: request.id, input: { cents: 5 } }] });

  await api.post(`${path}/messages`, { id: 'late', text: 'Stop, it is fraud.', whenBusy: 'steer' });
  const details = await api.get(`${path}/details`);
  expect(details.body).toMatchObject({ context: { key: 'PRIVATE' }, unread: [{ id: 'late', actor: 'ann' }] });
  await api.post(`${path}/interrupt`);
  await api.post(`${path}/decide`, {
    id: (await eventually(() => stream.events.filter(({ type }) => type === 'request')[1])).id,
    approved: true,
  });
  await eventually(() => stream.events.filter(({ type }) => type === 'reply').length === 2);
  const reply = await api.get(`${path}/replies/late`);
  expect(reply.body).toMatchObject({ id: 'late', outcome: 'answered', text: 'paid' });
  expect((await api.get(`${path}/state`)).body).toEqual({ state: { note: 'PRIVATE' } });

  await api.post(`${path}/close`);
  await stream.ended;
  const chat = await api.get(`/chat/${sessionAt(path).id}`);
  expect(JSON.stringify([stream.events, status, reply, chat])).not.toContain('PRIVATE');

  const resumed = await api.events(`${path}/events`, { 'last-event-id': request.eventId });
  await resumed.ended;
  const logged = (events: any[]) => events.filter(({ eventId }) => Number(eventId) > request.offset);
  expect(logged(resumed.events)).toEqual(logged(stream.events));
  expect(resumed.events.filter(({ offset }) => offset <= request.offset)).toEqual([]);
  expect(resumed.events.at(-1).type).toBe('closed');
  expect((await api.events(`${path}/events`, { 'last-event-id': resumed.events.at(-1).eventId })).status).toBe(204);
  expect((await api.post(`${path}/messages`, { text: 'Hello?' })).body.error.code).toBe('session_closed');
});

test("one user cannot reach another's session, delegate or request", async () => {
  const context = z.object({ user: z.string() });
  const tools = [toolOf('pay', () => 'paid', { approval: true })];
  const helper = loopOf({
    name: 'helper',
    description: 'Pays.',
    context,
    tools,
    script: callsThenEchoes({ name: 'pay' }),
  });
  const script = callsThenEchoes({ name: 'helper', arguments: { task: 'Pay.' } });
  await world.addWorker(loopOf({ context, delegates: [helper], script }));
  // This is careless about ids, so the grant's context alone must keep the users apart.
  const authorize = (request: Request) => {
    const user = request.headers.get('user')!;
    return { context: { user } };
  };
  const api = await serve(world, { authorize });
  const [anns, bobs] = ['ann', 'bob'].map((user) => world.session({ context: { user }, labels: [user] }));
  await Promise.all([anns!.send('Pay.', { id: 'm' }), bobs!.start()]);
  const [request] = await pendingOf(anns!);
  const [bob, decision] = [{ user: 'bob' }, { id: request!.id, approved: true }];

  for (const id of [anns!.id, request!.delegate!]) {
    const reads = [
      '',
      '/events',
      '/replies/m',
      '/log',
      '/log/events',
      '/details',
      '/state',
      '/policy',
      '/text-changes',
    ].map((to) => `/sessions/${id}${to}`);
    const posts = Object.entries({
      messages: { text: 'Mine now.' },
      decide: decision,
      answer: { id: request!.id, answer: 'Yes' },
      settle: { id: request!.id, result: 'done' },
      notify: { event: 'e' },
      cancelWait: { id: 'w' },
      adopt: { fingerprint: '0'.repeat(64) },
      fork: { id: `copy-${randomUUID()}` },
      interrupt: {},
      resume: {},
      close: {},
    });
    const statuses: Record<string, number> = {};
    for (const to of [...reads, `/chat/${id}`, `/chat/${id}/stream`]) statuses[to] = (await api.get(to, bob)).status;
    for (const [verb, body] of posts) statuses[verb] = (await api.post(`/sessions/${id}/${verb}`, body, bob)).status;
    expect(Object.entries(statuses).filter(([, status]) => status !== 403)).toEqual([]);
  }
  expect((await api.post(`/sessions/${bobs!.id}/decide`, decision, bob)).status).toBe(404);
  const listed = await eventually(
    async () => (await api.get('/sessions', bob)).body.sessions[0] && api.get('/sessions', bob),
  );
  expect(listed.body.sessions.map(({ id }: any) => id)).toEqual([bobs!.id]);
  expect(await pendingOf(anns!)).toEqual([request]);

  const parts = (await api.get(`/chat/${anns!.id}`, { user: 'ann' })).body.at(-1).parts;
  expect(parts.at(-1)).toMatchObject({ type: 'tool-pay', state: 'approval-requested', approval: { id: request!.id } });
  expect((await api.post(`/sessions/${anns!.id}/decide`, decision, { user: 'ann' })).status).toBe(200);
  expect((await anns!.reply('m')).text).toContain('paid');
});

test('an operator starts, settles, notifies, forks and adopts', async () => {
  const tools = [
    toolOf('wire', () => Promise.reject(new UnknownOutcomeError('Timed out.')), { onUnknownOutcome: 'hold' }),
    toolOf('listen', () => waitFor({ event: 'ping' })),
  ];
  const script = callsThenEchoes({ name: 'wire' }, { name: 'listen' });
  await world.addWorker(loopOf({ tools, script }));
  const api = await serve(world, { authorize: (_, { requested }) => ({ actor: 'olga', ...requested }) });
  const path = newPath();
  const session = sessionAt(path);
  expect((await api.post(`${path}/start`, { loop: 'agent', labels: ['vip'] })).status).toBe(200);
  await api.post(`${path}/messages`, { id: 'm', text: 'Go.' });
  await api.post(`${path}/settle`, { id: (await pendingOf(session))[0]!.id, result: 'wired' });
  await api.post(`${path}/notify`, { event: 'ping', payload: 'pong' });
  expect((await session.reply('m')).text).toBe('wired | pong');

  const copy = newPath();
  await api.post(`${path}/fork`, { id: sessionAt(copy).id });
  expect((await api.get(`${copy}/log?from=1&to=3`)).body.entries.map(({ offset }: any) => offset)).toEqual([1, 2]);

  const whole = (await api.get(`${path}/log`)).body.entries;
  expect((await api.get(`${path}/log?last=3`)).body.entries).toEqual(whole.slice(-3));
  expect((await api.get(`${path}/log?last=999`)).body.entries).toEqual(whole);
  expect(await collect(world.sessions.session(session.id, { loop: 'agent' }).log({ last: 3 }))).toEqual(
    whole.slice(-3),
  );
  expect((await api.get(`${path}/log?last=3&from=1`)).status).toBe(400);

  await world.deploy(loopOf({ tools, script, model: { provider: 'test', name: 'PRIVATE' } }));
  const refused = await api.post(`${path}/resume`);
  expect(refused).toMatchObject({ status: 409, body: { error: { code: 'drift' } } });
  expect(JSON.stringify([refused, await api.get(path)])).not.toContain('PRIVATE');
  const { fingerprint } = (await api.get(`${path}/details`)).body.drift;
  expect((await api.post(`${path}/adopt`, { fingerprint, reason: 'Reviewed' })).body.state).toBe('idle');
  expect(await entriesOf(session, 'adopted')).toMatchObject([{ actor: 'olga', reason: 'Reviewed' }]);
});

test('a list that is too long is refused before its items are read', async () => {
  const api = await serve(world);
  const parts = Array(300_000).fill(0);
  const approvals = Array(1_001).fill({ state: 'approval-responded' });
  for (const [path, body] of [
    ['/chat', { id: 's', message: { id: 'm', role: 'user', parts } }],
    ['/chat', { id: 's', message: { id: 'm', role: 'assistant', parts: approvals } }],
    ['/sessions/s/messages', { parts }],
    ['/sessions/s/start', { labels: parts }],
  ] as const) {
    const message = expect.stringMatching(/^[\w :]*must hold at most 1000 items$/);
    expect(await api.post(path, body)).toMatchObject({ status: 400, body: { error: { message } } });
  }
});

test('in an outage an EventSource gets a stream that ends, so that it tries again', async () => {
  const session = world.sessions.session('s');
  jest.spyOn(session, 'status').mockRejectedValue(new LongloopError('no_worker', 'None.'));
  const opened = jest.spyOn(world.sessions, 'session').mockReturnValue(session);
  world.defer(() => opened.mockRestore());
  const api = await serve(world);
  for (const header of [
    ['last-event-id', '3'],
    ['accept', 'text/event-stream'],
  ]) {
    const { status, events, ended } = await api.events('/sessions/s/events', Object.fromEntries([header]));
    await ended;
    expect([status, events]).toMatchObject([200, [{ type: 'error', error: { code: 'no_worker' } }]]);
  }
  expect((await api.get('/sessions/s/events')).status).toBe(503);
});
