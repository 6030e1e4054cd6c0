import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { entriesOf, eventually, loopOf, useWorld } from '../support/world.js';

const world = useWorld();

test('a session reads as its workflow saw it, when interceptors change or drop what it gets', async () => {
  const module = fileURLToPath(new URL('../integration/editing-interceptor.js', import.meta.url));
  const sentence = (card: string) => `The order is to be charged to the card whose number is ${card}.`;
  const loop = loopOf({ script: () => sentence('4111222233334444') });
  await world.deploy(loop, { workflowBundle: undefined, interceptors: { workflowModules: [module] } });
  const session = world.session();
  expect((await session.ask(sentence('4111111111111111'))).text).toBe(sentence('[card]'));
  expect((await session.transcript())[0]).toMatchObject({ text: sentence('[card]') });
  expect((await session.status()).labels).toEqual(['screened']);

  await world.handle(session).signal('notify', { event: 'spam', payload: { text: 'Buy something now' } });
  await world.handle(session).signal('notify', { event: 'paid', payload: { invoice: 'number 12345' } });
  const event = await eventually(async () => (await entriesOf(session, 'notified'))[0]);
  expect(event).toMatchObject({ event: 'paid', payload: { invoice: 'number 12345' } });
});
