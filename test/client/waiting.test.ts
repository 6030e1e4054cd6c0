import { describe, expect, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { InferenceError, SessionClient, type WatchEvent } from '../../src/index.js';
import { callsThenEchoes, eventually, gate, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { spiedSessions } from './spy.js';

const world = useWorld();

/** A model that streams what the test tells it to, and answers with all of it. */
function dictated() {
  const [asked, done] = [gate(), gate()];
  let text = '';
  let report = (_: unknown) => {};
  const client = {
    async infer(_request: unknown, { onProgress }: any) {
      report = onProgress;
      asked.open();
      await done.opened;
      return { stop: 'answer', turn: { text, calls: [] } };
    },
  };
  const say = (more: string) => ((text += more), report({ type: 'text', blockId: '0', text: more }));
  return { client, say, asked: asked.opened, finish: done.open };
}

/** Follows a watch up to the first reply. */
function follow(events: AsyncIterable<WatchEvent>) {
  const seen = { text: '', offsets: [] as number[] };
  const ended = (async () => {
    for await (const event of events) {
      if (event.type === 'reset') seen.text = '';
      if (event.type === 'progress' && event.progress.type === 'text') seen.text += event.progress.text;
      if (event.type === 'entry') seen.offsets.push(event.entry.offset);
      if (event.type === 'entry' && event.entry.type === 'reply') return;
    }
  })();
  return { seen, ended };
}

describe('a waiter', () => {
  test('makes no query, and reads no event twice', async () => {
    const tools = [toolOf('pay', () => 'Paid', { approval: true })];
    await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
    const spy = await spiedSessions(world);
    const session = world.session();
    const reply = spy.sessions.session(session.id, { loop: 'agent' }).ask('Pay');
    await eventually(() => spy.named('describeWorkflowExecution').length);
    const [request] = await pendingOf(session);
    await eventually(spy.isListening);
    expect(spy.queries()).toEqual([]);

    await session.decide({ id: request!.id, approved: true });
    expect((await reply).text).toBe('Paid');
    expect(spy.queries()).toEqual([]);
    const events = spy.named('getWorkflowExecutionHistory').flatMap(({ response }) => response?.history?.events ?? []);
    expect(events.length).toBeGreaterThan(0);
    expect(new Set(events.map(({ eventId }) => `${eventId}`)).size).toBe(events.length);
  });

  test('shares its requests with the others, which go on when it gives up', async () => {
    const model = dictated();
    await world.deploy(loopOf({ client: model.client }));
    const spy = await spiedSessions(world);
    const session = world.session();
    const { id } = await session.send('Hi');
    await model.asked;
    const first = new AbortController();
    const wait = (signal?: AbortSignal) => spy.sessions.session(session.id).reply(id, { signal });
    const [quitter, ...others] = [wait(first.signal), ...Array.from({ length: 50 }, () => wait())];
    await eventually(spy.isListening);
    first.abort(new Error('gave up'));
    await expect(quitter).rejects.toThrow('gave up');

    model.say('Hello');
    model.finish();
    expect(new Set((await Promise.all(others)).map(({ text }) => text))).toEqual(new Set(['Hello']));
    expect(spy.queries()).toEqual([]);
  });
});

describe('watchers', () => {
  test('of one session share their requests, and each gets every entry and all the text', async () => {
    const model = dictated();
    await world.deploy(loopOf({ client: model.client }));
    const session = world.session();
    await session.send('Hi');
    await model.asked;
    const [one, many] = [await spiedSessions(world), await spiedSessions(world)];
    const watchers = [one, ...Array(100).fill(many)].map(({ sessions }) =>
      follow(sessions.session(session.id).watch()),
    );
    for (const word of ['One ', 'two ', 'three']) {
      model.say(word);
      await eventually(() => watchers.every(({ seen }) => seen.text.endsWith(word)));
    }
    model.finish();
    await Promise.all(watchers.map(({ ended }) => ended));

    const offsets = Array.from({ length: (await session.status()).length }, (_, offset) => offset);
    for (const { seen } of watchers) expect(seen).toEqual({ text: 'One two three', offsets });
    expect(many.requests.length).toBeLessThanOrEqual(2 * one.requests.length);
  });

  test('that fall behind the shared buffer hold nobody up, and miss nothing', async () => {
    const script = callsThenEchoes(...Array(8).fill({ name: 'big' }));
    const tools = [toolOf('big', () => 'x'.repeat(100_000))];
    await world.deploy(loopOf({ tools, script, limits: { resultBytes: 1_000 } }));
    const session = world.session();
    await session.start();
    const resumed = gate();
    const slowly = async function* () {
      for await (const event of session.watch()) yield (await resumed.opened, event);
    };
    const [slow, quick] = [follow(slowly()), follow(session.watch())];
    await session.ask('Go');
    await quick.ended;
    resumed.open();
    await slow.ended;
    expect(slow.seen).toEqual(quick.seen);
    expect(slow.seen.offsets).toHaveLength((await session.status()).length);
  });

  test('that name the loop wait for the first message, and make its model call send progress often', async () => {
    const model = dictated();
    await world.deploy(loopOf({ client: model.client }));
    const spy = await spiedSessions(world);
    const session = spy.sessions.session(world.session().id, { loop: 'agent' });
    await expect(world.sessions.session(session.id).watch().next()).rejects.toMatchObject({ code: 'not_found' });
    const watcher = follow(session.watch());
    await eventually(() => spy.named('describeWorkflowExecution').length > 2);

    await session.send('Hi');
    await model.asked;
    model.say('Hello');
    await eventually(() => watcher.seen.text === 'Hello');
    const { raw } = await world.handle(session).describe();
    expect(JSON.parse(`${raw.pendingActivities![0]!.heartbeatDetails!.payloads![0]!.data}`).paceMs).toBe(50);
    model.finish();
    await watcher.ended;
  });

  test('are told to upgrade by a heartbeat of an unknown version', async () => {
    const model = dictated();
    await world.deploy(loopOf({ client: model.client }));
    const session = world.session();
    await session.send('Hi');
    await model.asked;
    model.say('Hello');
    const decode = async (payloads: any[]) =>
      payloads.map((payload) => ({
        ...payload,
        data: Buffer.from(`${payload.data}`.replace('{"v":1,"attempt"', '{"v":2,"attempt"')),
      }));
    const dataConverter = { payloadCodecs: [{ encode: async (payloads: any[]) => payloads, decode }] };
    const client = new Client({ connection: world.client.connection, dataConverter });
    const { ended } = follow(new SessionClient(client).session(session.id).watch());
    await expect(ended).rejects.toMatchObject({ code: 'upgrade_needed', message: expect.stringContaining('upgrade') });
    model.finish();
  });
});

test('a repeated message adds nothing to history, and the same id with other text is a conflict', async () => {
  const model = dictated();
  await world.deploy(loopOf({ client: model.client }));
  const session = world.session();
  const text = 'x'.repeat(100_000);
  await session.send(text, { id: 'm' });
  await model.asked;
  const { historyLength } = await world.handle(session).describe();
  for (let n = 0; n < 5; n += 1) await session.send(text, { id: 'm' });
  await expect(session.send('Other', { id: 'm' })).rejects.toMatchObject({ code: 'conflict' });
  expect((await world.handle(session).describe()).historyLength).toBe(historyLength);

  model.finish();
  expect((await session.ask(text, { id: 'm' })).outcome).toBe('answered');
  expect(await session.transcript()).toHaveLength(2);
});

test('a repeated message gets past a refusal or a drift that has been mended since', async () => {
  const ask = (id: string) => session.ask('Hi', { id });
  const session = world.session();
  await world.deploy(loopOf({ name: 'other' }));
  await expect(ask('first')).rejects.toMatchObject({ code: 'unknown_loop', stored: false });
  await world.deploy(loopOf());
  expect((await ask('first')).outcome).toBe('answered');

  await world.deploy(loopOf({ system: 'Changed.' }));
  await expect(ask('second')).rejects.toMatchObject({ code: 'drift', stored: true, changes: expect.any(Array) });
  await world.deploy(loopOf());
  expect((await ask('second')).outcome).toBe('answered');
});

test('the status says when a model call is being retried, and why', async () => {
  const script = () => Promise.reject(new InferenceError('retryable', 'Overloaded', { retryAfterMs: 200_000 }));
  await world.deploy(loopOf({ script }));
  const session = world.session({ context: { customer: 'c1' } });
  await session.send('Hi');
  const retry = await eventually(async () => (await session.status()).retry);
  expect(retry).toMatchObject({ attempt: 1, error: { code: 'provider_unavailable', message: 'Overloaded' } });
  expect(retry.nextAt).toBeGreaterThan(Date.now());

  await session.interrupt();
  const status = await eventually(() => session.status().then((now) => now.state === 'idle' && now));
  expect(status).toMatchObject({ context: { customer: 'c1' }, lastReply: { outcome: 'interrupted' } });
  expect(status).not.toHaveProperty('retry');
});
