import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { SessionClient } from '../../src/index.js';
import {
  callsThenEchoes,
  concurrentTest,
  eventually,
  gate,
  heldModel,
  loopOf,
  toolOf,
  useWorld,
  type World,
} from '../support/world.js';

const STICKY_TIMEOUT_MS = 1_000;

const shared = useWorld();
const withTimeout = ({ client, taskQueue }: World, timeoutMs?: number) =>
  new SessionClient(client, { taskQueue, timeoutMs });

test('300 asks at once on new sessions are all answered', async () => {
  const provider = await shared.provider(() => ({ text: 'Ok' }));
  await shared.spawnWorker({ modelUrl: provider.url });
  const sessions = withTimeout(shared);
  const asks = Array.from({ length: 300 }, () => sessions.session(shared.session().id, { loop: 'agent' }).ask('Hi'));
  const outcomes = await Promise.all(asks.map((ask) => ask.then(({ outcome }) => outcome, String)));
  expect(new Set(outcomes)).toEqual(new Set(['answered']));
}, 400_000);

describe('side by side', () => {
  concurrentTest('120 running tools do not keep a new session from starting', async (world) => {
    const done = gate<string>();
    let running = 0;
    const tools = [toolOf('slow', () => ((running += 1), done.opened))];
    const work = callsThenEchoes(...Array(30).fill({ name: 'slow' }));
    const script = (request: any) => (request.messages[0].message.text === 'Work' ? work(request) : 'Hello');
    await world.deploy(loopOf({ tools, script, limits: { parallel: 30 } }));
    world.defer(() => done.open('done'));
    for (let n = 0; n < 4; n += 1) await world.session().send('Work');
    await eventually(() => running === 120);

    expect((await world.session().ask('Hi')).text).toBe('Hello');
  });

  concurrentTest('a worker that was just killed counts as none, though the server still lists it', async (world) => {
    const provider = await world.provider(() => ({ text: 'Ok' }));
    const worker = await world.spawnWorker({ modelUrl: provider.url });
    const { id } = world.session();
    await world.sessions.session(id, { loop: 'agent' }).ask('Hi');
    await worker.kill();

    const sessions = withTimeout(world, 3_000);
    const calls = [sessions.session(id).interrupt(), sessions.session(`${id}-new`, { loop: 'agent' }).send('Hi')];
    await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject({ code: 'no_worker' })));
  });

  concurrentTest('a query is answered though its worker is busy for longer than the sticky timeout', async (world) => {
    const provider = await world.provider(() => ({ text: 'Ok' }));
    const worker = await world.spawnWorker({ modelUrl: provider.url });
    const session = world.session();
    await session.ask('Hi');

    const free = await worker.block();
    const status = session.status();
    await sleep(3 * STICKY_TIMEOUT_MS);
    free();
    expect((await status).state).toBe('idle');
  });

  concurrentTest(
    'a message waits for a worker whose slots are all taken, and is known to be stored if that worker goes',
    async (world) => {
      const model = heldModel();
      const options = { maxConcurrentActivityTaskExecutions: 1, maxConcurrentActivityTaskPolls: 1 };
      await world.deploy(loopOf({ script: model.script }), options);
      await world.session().send('Take the slot');
      await model.asked;

      const timeoutMs = 3_000;
      const session = withTimeout(world, timeoutMs).session(world.session().id, { loop: 'agent' });
      const sending = session.send('Hi', { id: 'm' }).catch((error) => error);
      expect(await Promise.race([sending, sleep(3 * timeoutMs, 'waiting')])).toBe('waiting');
      await world.stopWorkers();
      expect(await sending).toMatchObject({ code: 'no_worker', stored: true, messageId: 'm' });
    },
  );

  concurrentTest('a waiter gets its reply behind more history than one response can hold', async (world) => {
    const model = heldModel();
    await world.deploy(loopOf({ script: model.script }));
    const session = world.session();
    const { id } = await session.send('Hi');
    await model.asked;
    const early = session.reply(id);
    for (let n = 0; n < 45; n += 1) await session.send(`${n}`.padEnd(120_000));
    expect((await world.handle(session).describe()).historySize).toBeGreaterThan(5_000_000);

    const other = new SessionClient(new Client({ connection: world.client.connection }));
    const late = other.session(session.id).reply(id);
    model.finish();
    expect(await Promise.all([early, late])).toMatchObject([{ text: 'At last' }, { text: 'At last' }]);
  });
});
