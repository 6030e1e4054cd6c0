import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineToolFactory, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, useWorld } from '../support/world.js';

const world = useWorld();

function notebookLoop(before: () => Promise<unknown>, timeout?: number) {
  const disposed: string[] = [];
  const notebook = defineToolFactory({
    tools: { note: { description: 'Notes.', input: z.object({}) } },
    timeout,
    create: async ({ sessionId }) => (
      await before(),
      { tools: { note: () => 'Noted' }, dispose: () => disposed.push(sessionId) }
    ),
  });
  return { disposed, loop: loopOf({ tools: [notebook], script: callsThenEchoes({ name: 'note' }) }) };
}

test("a factory's instance is disposed of when its session is closed or deleted, and no sooner", async () => {
  const { loop, disposed } = notebookLoop(async () => {});
  await world.deploy(loop);
  const [kept, closed, deleted] = [world.session(), world.session(), world.session()];
  for (const session of [kept, closed, deleted]) expect((await session.ask('Go')).text).toBe('Noted');
  await Promise.all([closed.close(), deleted.delete({ timeoutMs: 0 })]);
  await eventually(() => disposed.length === 2);
  expect(disposed.sort()).toEqual([closed.id, deleted.id].sort());
});

test('a factory that takes longer than its timeout fails the call, and what it opens later is disposed of', async () => {
  const opening = gate();
  const { loop, disposed } = notebookLoop(() => opening.opened, 50);
  await world.deploy(loop);
  const session = world.session();
  expect((await session.ask('Go')).text).toMatch(
    /^Not run: the factory of "note" did not finish within 50 ms. Raise its timeout/,
  );
  opening.open();
  await eventually(() => disposed.includes(session.id));
});

test("an onWake that a deploy gives a factory's tool runs for a wait that is open, and none is needed", async () => {
  const deploy = (onWake?: () => string) => {
    const create = () => ({ tools: { note: { run: () => waitFor({ event: 'go' }), onWake } } });
    const notebook = defineToolFactory({ tools: { note: { description: 'Notes.', input: z.object({}) } }, create });
    return world.deploy(loopOf({ tools: [notebook], script: callsThenEchoes({ name: 'note' }) }));
  };
  await deploy();
  const woken = async (meanwhile: () => unknown) => {
    const session = world.session();
    await session.send('Wait');
    await eventually(async () => (await session.status()).waits.length === 1);
    await meanwhile();
    await session.notify({ event: 'go', payload: 'The payload' });
    return (await eventually(async () => (await entriesOf(session, 'result'))[0])).message.content;
  };
  expect(await woken(() => {})).toBe('The payload');
  expect(await woken(() => deploy(() => 'The hook'))).toBe('The hook');
});
