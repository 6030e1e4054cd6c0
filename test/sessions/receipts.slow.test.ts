import { expect, test } from '@jest/globals';
import pMap from 'p-map';
import { UnknownOutcomeError } from '../../src/index.js';
import { entriesOf, eventually, gate, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();

test('ids are remembered once they are sealed, through an erasure too, and the carried state stays bounded', async () => {
  const bank = gate<string>();
  const tools = [toolOf('pay', () => 'Paid', { approval: true }), toolOf('slow', () => bank.opened, { timeout: 500 })];
  const script = (request: any) =>
    request.messages.length === 1 ? { calls: [{ name: 'pay' }, { name: 'slow' }] } : 'Paid';
  await world.deploy(loopOf({ tools, script }), { testClock: true });
  const session = world.session();
  await session.send('Pay', { id: 'first' });
  const [request] = await pendingOf(session);
  await session.decide({ id: request!.id, approved: true });
  await session.reply('first');
  await session.notify({ event: 'tick', id: 'old', payload: 'the secret word' });

  // An event that nothing waits for gives way to a new one after a week.
  const handle = world.handle(session);
  for (let round = 0; round < 5; round += 1) {
    await handle.executeUpdate('longloop.advance', { args: [{ ms: 8 * 86_400_000 }] });
    await pMap(Array(250).keys(), (n) => handle.signal('notify', { event: 'tick', id: `${round}-${n}` }), {
      concurrency: 5,
    });
    await eventually(async () => (await entriesOf(session, 'notified')).length === 1 + 250 * (round + 1));
  }
  // A run does not roll over until an activity has finished in it.
  await session.ask('Anything new?');
  const { receipts } = await eventually(async () => {
    const [input] = (await handle.fetchHistory()).events![0]!.workflowExecutionStartedEventAttributes!.input!.payloads!;
    const state = JSON.parse(Buffer.from(input!.data!).toString()).carried?.state;
    return state?.sealedReceipts && state;
  });
  expect(Object.keys(receipts).length).toBeLessThanOrEqual(1_000);

  bank.open('receipt 17');
  const late = await eventually(async () => (await entriesOf(session, 'late_result'))[0]);
  expect(late.message.content).toBe('receipt 17');

  await session.erase({ text: 'the secret word' });
  const { length } = await session.status();
  expect((await session.reply('first')).text).toBe('Paid');
  await session.notify({ event: 'tick', id: 'old', payload: 'the secret word' });
  await handle.signal('notify', { event: 'tick', id: '0-1' });
  expect((await session.ask('Pay', { id: 'first' })).text).toBe('Paid');
  await expect(session.send('Other', { id: 'first' })).rejects.toMatchObject({ code: 'conflict' });
  await session.decide({ id: request!.id, approved: true });
  await expect(session.decide({ id: request!.id, approved: false })).rejects.toMatchObject({ code: 'conflict' });
  expect((await session.status()).length).toBe(length);
});

test('a call that repeats one with an unknown outcome runs once a person has approved it', async () => {
  let runs = 0;
  const test = toolOf('test', () => (++runs === 1 ? Promise.reject(new UnknownOutcomeError('Lost.')) : 'Passed'));
  const script = ({ messages }: any) =>
    messages.length < 5 ? { calls: [{ name: 'test' }] } : messages.at(-1).message.content;
  await world.deploy(loopOf({ tools: [test], script }));
  const session = world.session();
  const { id } = await session.send('Run the tests');
  const [request] = await pendingOf(session);
  expect(request).toMatchObject({ kind: 'approval', reason: expect.stringContaining('its outcome is unknown') });
  expect(runs).toBe(1);
  await session.decide({ id: request!.id, approved: true });
  expect((await session.reply(id)).text).toBe('Passed');
});
