import { expect, test } from '@jest/globals';
import pMap from 'p-map';
import { entriesOf, eventually, loopOf, useWorld } from '../support/world.js';

const world = useWorld();

test('repeats that wait in a backlog are known after the first seal of the receipts', async () => {
  await world.deploy(loopOf(), { testClock: true });
  const session = world.session();
  await session.ask('Hi');
  const handle = world.handle(session);
  const notify = (ids: string[]) =>
    pMap(ids, (id) => handle.signal('notify', { event: 'tick', id }), { concurrency: 5 });
  const ids = (round: number, count: number) => [...Array(count).keys()].map((n) => `${round}-${n}`);
  for (let round = 0; round < 4; round += 1) {
    await notify(ids(round, 245));
    await eventually(async () => (await entriesOf(session, 'notified')).length === 245 * (round + 1));
    // An event that nothing waits for gives way to a new one after a week.
    await handle.executeUpdate('longloop.advance', { args: [{ ms: 8 * 86_400_000 }] });
  }
  await session.ask('Again');

  await world.stopWorkers();
  await notify(ids(9, 30));
  await notify(Array(20).fill(ids(0, 100)).flat());
  await handle.signal('send', { id: 'last', text: 'Last' });
  await world.deploy(loopOf(), { testClock: true });
  await eventually(async () => (await entriesOf(session, 'reply')).length === 3, 120_000);
  expect(await entriesOf(session, 'notified')).toHaveLength(1_010);
});
