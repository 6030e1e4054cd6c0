import { randomUUID } from 'node:crypto';
import { describe, expect, jest, test } from '@jest/globals';
import { Client, WorkflowClient } from '@temporalio/client';
import { z } from 'zod';
import { createHandler } from '../../src/http/index.js';
import { defineToolFactory, SessionClient, waitFor } from '../../src/index.js';
import { STEPS_IN_ONE_TASK } from '../../src/session/frozen/thresholds.js';
import { RunFold } from '../../src/store/history/run-fold.js';
import { RunReader } from '../../src/store/history/run-reader.js';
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
import { readableText } from '../support/history.js';
import { spiedSessions } from './spy.js';

const world = useWorld();

const paying = (options = {}) =>
  loopOf({
    state: z.object({ paid: z.int().default(0) }),
    tools: [
      toolOf('pay', (_, { setState }) => (setState({ paid: 1 }), 'Paid in full'), {
        approval: true,
        writesState: true,
      }),
    ],
    script: callsThenEchoes({ name: 'pay', arguments: { to: 'Aunt Agatha' } }),
    ...options,
  });

async function paid(sessions = world.sessions) {
  const session = sessions.session<any>(randomUUID(), { loop: 'agent' });
  await session.send('Pay my aunt', { id: 'pay' });
  await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true });
  await session.reply('pay');
  return session;
}

/** A client whose codec changes what it reads. */
function clientReadingAs(change: (json: string) => string) {
  const decode = async (payloads: any[]) =>
    payloads.map((payload) => ({ ...payload, data: Buffer.from(change(`${Buffer.from(payload.data ?? '')}`)) }));
  const dataConverter = { payloadCodecs: [{ encode: async (payloads: any[]) => payloads, decode }] };
  return new Client({ connection: world.client.connection, dataConverter });
}

const readingAs = (change: (json: string) => string) => new SessionClient(clientReadingAs(change));
const stallOf = (session: any): Promise<number> =>
  eventually(async () => (await session.status()).stalledSince, 20_000);

test('every read of an open, a closed and a terminated session works with no worker, and makes no query', async () => {
  await world.deploy(paying(), { housekeeping: { rolloverEvents: 20 } });
  const [open, closed, terminated] = await Promise.all([paid(), paid(), paid()]);
  await open.send('Again');
  await pendingOf(open);
  await closed.close({ reason: 'done' });
  await world.handle(terminated).terminate();
  const asked = await world.handle(open).query<any>('status');
  await eventually(async () => (await collect(world.sessions.list({ state: 'waiting' }))).length === 1);
  await world.stopWorkers();

  const { sessions, queries } = await spiedSessions(world);
  const handler = createHandler({ sessions, authorize: () => ({ actor: 'ann' }) });
  expect(await sessions.session(open.id).status()).toMatchObject({
    state: 'waiting',
    length: asked.length,
    usage: asked.usage,
  });
  for (const { id } of [open, closed, terminated]) {
    const session = sessions.session<any>(id);
    const { length, state } = await session.status();
    expect(state).toBe(id === open.id ? 'waiting' : 'closed');
    expect((await session.reply('pay')).text).toBe('Paid in full');
    expect(await session.state()).toEqual({ paid: 1 });
    expect(await collect(session.log())).toHaveLength(length);
    expect(await collect(session.export())).toHaveLength((await session.transcript()).length);
    expect(Object.keys(await session.policy())).toContain('tools.pay.description');
    for (const route of ['', '/log', '/state'])
      expect((await handler(new Request(`http://localhost/sessions/${id}${route}`))).status).toBe(200);
  }
  const watched = await collect(sessions.session(closed.id).watch());
  expect(watched.at(-1)).toMatchObject({ entry: { type: 'closing', reason: 'done' } });
  const { groups } = await sessions.plan({ loops: [paying({ system: 'Changed.' })] });
  expect(groups).toMatchObject([{ action: 'block', sessions: [open.id], texts: [{ now: 'Changed.' }] }]);
  expect(queries()).toEqual([]);
});

test('a status says since when no worker has taken its work, until one does', async () => {
  await world.deploy(loopOf());
  const session = world.session();
  await session.ask('Hi');
  await world.stopWorkers();
  expect(await session.status()).not.toHaveProperty('stalledSince');
  await world.handle(session).signal('send', { id: 'late', text: 'Anyone?' });
  const reply = session.reply('late');
  expect(await stallOf(session)).toBeLessThan(Date.now());
  await world.deploy(loopOf());
  expect((await reply).outcome).toBe('answered');
  expect(await session.status()).not.toHaveProperty('stalledSince');
});

test("a status says so too when the work that no worker takes is that of a delegate's wait", async () => {
  const charge = toolOf('charge', () => waitFor({ activity: { type: 'charge', taskQueue: `nobody-${randomUUID()}` } }));
  const script = callsThenEchoes({ name: 'charge' });
  const helper = loopOf({ name: 'helper', description: 'Helps.', tools: [charge], script });
  await world.deploy(
    loopOf({ delegates: [helper], script: callsThenEchoes({ name: 'helper', arguments: { task: 'Charge' } }) }),
  );
  const session = world.session();
  await session.send('Go');
  expect(await stallOf(session)).toBeLessThan(Date.now());
});

test('a session that has moved on from a lost worker is not stalled by its farewell to that one', async () => {
  const notebook = defineToolFactory({
    tools: { note: { description: 'Notes.', input: z.object({}) } },
    create: () => ({ tools: { note: () => 'Noted' } }),
  });
  const loop = loopOf({ tools: [notebook], script: callsThenEchoes({ name: 'note' }) });
  await world.deploy(loop);
  const session = world.session();
  await session.ask('One');
  // A worker that is killed does not tell its sessions that it has left.
  const told = jest.spyOn(WorkflowClient.prototype as any, '_signalWorkflowHandler').mockResolvedValue(undefined);
  await world.deploy(loop).finally(() => told.mockRestore());
  await session.ask('Two');

  const [farewell] = (await world.handle(session).describe()).raw.pendingActivities!;
  expect(farewell!.activityType!.name).toBe('leaveHome');
  const later = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000);
  expect(await session.status().finally(() => later.mockRestore())).not.toHaveProperty('stalledSince');
});

test('a reply is awaited while its message waits behind more signals than one workflow task takes', async () => {
  await world.deploy(loopOf());
  const session = world.session();
  await session.ask('Hi');
  await world.stopWorkers();
  for (let sent = 0; sent <= STEPS_IN_ONE_TASK; sent += 1)
    await world.handle(session).signal('send', { id: 'first', text: 'Again' });
  await world.handle(session).signal('send', { id: 'last', text: 'At last' });
  const reply = session.reply('last').catch((error) => error);
  await world.deploy(loopOf());

  expect(await reply).toMatchObject({ outcome: 'answered' });
  await expect(session.reply('never')).rejects.toMatchObject({ code: 'not_found' });
});

test('the status that `resume` and `adopt` give has each request whole, as `status` does', async () => {
  const input = { note: 'x'.repeat(140_000) };
  const options = { script: callsThenEchoes({ name: 'pay', arguments: input }) };
  await world.deploy(paying(options));
  const session = world.session();
  await session.send('Pay');
  const before = await pendingOf(session);
  expect(JSON.parse(before[0]!.arguments)).toEqual(input);
  expect((await session.resume()).pending).toEqual(before);

  await world.deploy(paying({ ...options, revision: '2' }));
  const { fingerprint } = await session.resume().catch((drift) => drift);
  const { pending } = await session.adopt({ fingerprint });
  expect(pending).toMatchObject([{ replaces: before[0]!.id }]);
  expect(pending).toEqual((await session.status()).pending);
});

test('history holds a message and a result once, no memo holds text, and a chat exchange needs no marker', async () => {
  const [question, answer] = ['question ', 'answer '].map((word) => word.repeat(20)) as [string, string];
  await world.deploy(loopOf({ script: () => answer }));
  const session = world.session();
  await session.ask('Hi');
  const before = (await world.handle(session).describe()).historyLength;
  await session.ask(question);
  const events = (await world.handle(session).fetchHistory()).events!.slice(before);
  const holders = (text: string) =>
    events.filter((event) => readableText(event).includes(text)).map(({ attributes }: any) => attributes);
  expect(holders(question)).toEqual(['workflowExecutionUpdateAcceptedEventAttributes']);
  expect(holders(answer)).toEqual(['activityTaskCompletedEventAttributes']);
  expect(events.filter((event) => event.markerRecordedEventAttributes)).toEqual([]);
});

describe('a reader', () => {
  test('decodes each payload in the context that it was encoded in', async () => {
    const labelOf = (context: any) =>
      Buffer.from(JSON.stringify([context?.type, context?.workflowId, context?.activityId, context?.isLocal]));
    const codec = {
      encode: async (payloads: any[], context: any) =>
        payloads.map((one) => ({ ...one, metadata: { ...one.metadata, label: labelOf(context) } })),
      decode: async (payloads: any[], context: any) =>
        payloads.map((one) =>
          !one.metadata?.label || labelOf(context).equals(one.metadata.label)
            ? one
            : { ...one, data: Buffer.from('null') },
        ),
    };
    const dataConverter = { payloadCodecs: [codec] };
    await world.deploy(paying(), { dataConverter });
    const client = new Client({ connection: world.client.connection, dataConverter });
    const session = await paid(new SessionClient(client, { taskQueue: world.taskQueue }));
    await session.close({ reason: 'It takes a marker' });
    expect((await entriesOf(session)).at(-1)).toMatchObject({ reason: 'It takes a marker' });
  });

  test('refuses entries that do not match their digest, and a log of a later version', async () => {
    await world.deploy(paying());
    const { id } = await paid();
    const altered = readingAs((json) => json.replace('Paid in full', 'Never paid'));
    await expect(altered.session(id).transcript()).rejects.toMatchObject({
      code: 'log_lost',
      message: expect.stringContaining('digest'),
    });
    const later = readingAs((json) => json.replace('{"v":1,"n":', '{"v":2,"n":'));
    await expect(later.session(id).status()).rejects.toMatchObject({ code: 'upgrade_needed' });
  });

  test('gives copies, so that a caller cannot change what the next one reads', async () => {
    await world.deploy(paying());
    const session = await paid();
    (await session.status()).labels.length = 1 as never;
    (await entriesOf(session, 'result'))[0].state.paid = 9;
    expect([
      (await session.status()).labels,
      await session.state(),
      (await entriesOf(session, 'result'))[0].state,
    ]).toEqual([[], { paid: 1 }, { paid: 1 }]);
  });

  test('misses nothing of a history that passes 4 MB and goes on growing while it is read', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask('Before');
    const flood = async () => {
      for (let n = 0; n < 5; n += 1) await world.handle(session).signal('unheard-of', 'x'.repeat(1_000_000));
      await eventually(async () => (await world.handle(session).describe()).historySize! > 5_000_000);
    };
    let [flooded, added]: Promise<unknown>[] = [];
    const afterRequest = ({ name }: any) =>
      name.includes('History') ? (added ??= session.ask('During', { id: 'm' })) : (flooded ??= flood());
    const late = (await spiedSessions(world, { afterRequest })).sessions.session(session.id);

    await late.status();
    expect((await late.reply('m')).text).toBe('Hello.');
    expect((await late.ask('After')).text).toBe('Hello.');
  });

  test('begins again if the server leaves events out of a page', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask('Before');
    let left: unknown;
    const afterRequest = ({ response }: any) => response.history && (left ??= response.history.events.splice(8, 4));
    const { sessions } = await spiedSessions(world, { afterRequest });

    expect(await sessions.session(session.id).transcript()).toEqual(await session.transcript());
    expect(left).toHaveLength(4);
  });

  test('counts a signal as unread until it has folded all that the task published', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.start();
    await world.handle(session).signal('send', { id: 'one', text: 'Hi' });
    await session.reply('one');
    const events = (await world.handle(session).fetchHistory()).events!;
    const afterSignal = events.findIndex((event) => event.workflowExecutionSignaledEventAttributes) + 1;

    const missed: boolean[] = [];
    const hasMessage = () => fold.tail.records.some(({ type }) => type === 'message');
    const client = clientReadingAs((json) => (missed.push(!fold.hasUnreadInput && !hasMessage()), json));
    const fold: RunFold = new RunFold(client, session.id);
    await fold.add(events.slice(0, afterSignal));
    missed.length = 0;
    await fold.add(events.slice(afterSignal));
    expect(new Set(missed)).toEqual(new Set([false]));
    expect(fold.hasUnreadInput).toBe(false);
  });

  test('that a codec has failed is not handed out again, though a follower still holds it', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask('Hi');
    let isDown = true;
    const client = clientReadingAs((json) => {
      if (isDown) throw new Error('The key service is down');
      return json;
    });
    const run = await world.handle(session).describe();
    const failed = RunReader.of(client, run);
    world.defer(failed.hold());
    await expect(failed.catchUp({ client, timeoutMs: 30_000 }, run.historyLength)).rejects.toThrow();

    isDown = false;
    expect(await new SessionClient(client).session(session.id).transcript()).toHaveLength(2);
  });

  test('notices a reset, and a reused id', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask('One');
    const { events } = await world.handle(session).fetchHistory();
    await session.ask('Two');
    const { length } = await session.status();
    const offsets: number[] = [];
    const watching = (async () => {
      for await (const event of session.watch()) if (event.type === 'entry') offsets.push(event.entry.offset);
    })().catch((error) => error);
    await eventually(() => offsets.length === length);

    await world.client.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: session.id },
      workflowTaskFinishEventId: events!.findLast((event) => event.workflowTaskCompletedEventAttributes)!.eventId,
      resetReapplyExcludeTypes: [2],
      requestId: randomUUID(),
    });
    expect(await watching).toMatchObject({ code: 'log_lost', message: expect.stringContaining('reset') });
    await session.ask('Three');
    const said = async () =>
      (await session.transcript()).flatMap((message: any) => (message.role === 'user' ? message.text : []));
    expect(await said()).toEqual(['One', 'Three']);

    await session.delete();
    await session.ask('Anew');
    expect(await said()).toEqual(['Anew']);
  });
});
