import { expect, test } from '@jest/globals';
import { SessionClient, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, eventually, gate, heldModel, loopOf, toolOf, useWorld } from '../support/world.js';
import { spiedSessions } from './spy.js';

const world = useWorld();
const count = (length: number) => Array.from({ length }, (_, n) => n);

test('a burst of messages stays under the limit on updates in flight, and an interrupt does not wait behind it', async () => {
  const model = heldModel();
  await world.deploy(loopOf({ script: model.script }));
  world.defer(model.finish);
  const spy = await spiedSessions(world);
  const session = spy.sessions.session(world.session().id, { loop: 'agent' });
  await session.send('First');
  await model.asked;

  let [stored, mostInFlight] = [0, 0];
  const burst = count(30).map(async (n) => {
    await session.send(`Message ${n}`);
    stored += 1;
    mostInFlight = Math.max(mostInFlight, spy.named('executeMultiOperation').length - 1 - stored);
  });
  const impatient = new AbortController();
  const withdrawn = session.send('Never mind', { signal: impatient.signal });
  impatient.abort(new Error('Withdrawn'));
  await expect(withdrawn).rejects.toThrow('Withdrawn');
  expect(await session.interrupt()).toEqual({ interrupted: true });
  expect(stored).toBeLessThan(30);
  await Promise.all(burst);

  expect(mostInFlight).toBeLessThanOrEqual(2);
  expect(await entriesOf(session, 'message')).toHaveLength(31);
});

test('with no worker, the callers of a burst fail together, and not one after another', async () => {
  await world.deploy(loopOf());
  const { id } = world.session();
  await world.sessions.session(id, { loop: 'agent' }).start();
  await world.stopWorkers();
  const spy = await spiedSessions(world, { timeoutMs: 2_000 });

  const codes = count(20).map(() =>
    spy.sessions
      .session(id)
      .notify({ event: 'mail' })
      .catch(({ code }) => code),
  );
  expect(await Promise.all(codes)).toEqual(Array(20).fill('no_worker'));
  const sent = new Set(spy.named('updateWorkflowExecution').map(({ request }) => request.request.meta.updateId));
  expect([sent.size, spy.named('signalWorkflowExecution').length]).toEqual([2, 0]);
});

test('events that outrun their listener wait for room, unless it takes none', async () => {
  const [heard, awake] = [[] as number[], gate()];
  const listen = () => waitFor({ event: 'invoice' });
  const onWake = async (_: unknown, { value }: any) => (await awake.opened, heard.push(value.n), listen());
  await world.deploy(
    loopOf({ tools: [toolOf('listen', listen, { onWake })], script: callsThenEchoes({ name: 'listen' }) }),
  );
  const session = world.session();
  await session.send('Listen');
  await eventually(async () => (await session.status()).waits.length === 1);
  // The session keeps four events of this size.
  const invoice = (n: number) => ({ event: 'invoice', payload: { n, text: 'x'.repeat(60_000) } });
  for (const n of count(5)) await session.notify(invoice(n));

  const hasty = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 2_000 }).session(session.id);
  const burst = Promise.all([5, 6, 7].map((n) => session.notify(invoice(n))));
  await expect(hasty.notify(invoice(-1))).rejects.toMatchObject({
    code: 'queue_full',
    message: expect.stringContaining('faster than the session takes them'),
  });
  awake.open();
  await burst;
  await eventually(() => heard.length === 8);
  expect(heard.sort()).toEqual(count(8));
});

test('an interrupt that is sent again after a rollover stops no second exchange', async () => {
  const tools = [toolOf('hold', () => waitFor({ event: 'never' }))];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'hold' }) }));
  const session = world.session();
  const interrupt = () => world.handle(session).executeUpdate('interrupt', { args: [{}, { id: 'once' }] });
  for (const id of ['first', 'second']) {
    await session.send('Wait', { id });
    await eventually(async () => (await session.status()).waits.length === 1);
    expect(await interrupt()).toEqual({ interrupted: true });
    await session.reply('first');
  }
  expect(await entriesOf(session, 'stopping')).toHaveLength(1);
});
