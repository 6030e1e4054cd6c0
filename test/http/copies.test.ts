import { createRequire } from 'node:module';
import { expect, jest, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { SessionClient } from '../../src/index.js';
import { callsThenEchoes, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();

test("a client from a second copy of Temporal's packages works, and its errors are recognised", async () => {
  let second!: typeof import('@temporalio/client');
  jest.isolateModules(() => void (second = createRequire(import.meta.url)('@temporalio/client')));
  expect(second.Client).not.toBe(Client);
  const connection = await second.Connection.connect({ address: world.address });
  world.defer(() => connection.close());
  const sessions = new SessionClient(new second.Client({ connection }), {
    taskQueue: world.taskQueue,
    timeoutMs: 30_000,
  });
  const tools = [toolOf('pay', () => 'paid', { approval: true })];
  await world.addWorker(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
  const session = sessions.session(world.session().id, { loop: 'agent' });
  const codeOf = (work: Promise<unknown>) => work.catch(({ code }) => code);

  expect(await codeOf(session.status())).toBe('not_found');
  await session.send('Pay.', { id: 'm' });
  expect(await codeOf(session.send('Other words.', { id: 'm' }))).toBe('conflict');
  const [{ id }] = (await pendingOf(session)) as any;
  await session.decide({ id, approved: true });
  expect(await codeOf(session.decide({ id, approved: false }))).toBe('conflict');
  expect((await session.reply('m')).text).toBe('paid');
  await session.start();
  await session.close();
  expect(await codeOf(session.send('More.'))).toBe('session_closed');
  expect(await codeOf(sessions.session(world.session().id, { loop: 'other' }).start())).toBe('unknown_loop');
});
