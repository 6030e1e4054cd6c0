/** `npm start -- --console`: puts sessions in every state, and serves the console until Ctrl-C. */
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Session, SessionClient, Status } from 'longloop';
import { withConsole } from '../../src/cli/hosting/console-server.js';
import { openStage } from './stage.js';

const SHOP = fileURLToPath(new URL('shop.ts', import.meta.url));
const GIVE_UP_MS = 100_000;
const CUSTOMER = { actor: 'customer' };

async function reach(session: Session, state: Status['state']): Promise<void> {
  const deadline = Date.now() + GIVE_UP_MS;
  while ((await session.status()).state !== state) {
    if (Date.now() > deadline) throw new Error(`The session ${session.id} never became ${state}.`);
    await sleep(100);
  }
}

async function openTickets(sessions: SessionClient): Promise<void> {
  async function ticket(number: number, labels: string[], text: string, state: Status['state']): Promise<Session> {
    const context = { customer: `c-${number}` };
    const session = sessions.session(`ticket-${number}`, { loop: 'support', context, labels });
    await session.send(text, CUSTOMER);
    await reach(session, state);
    return session;
  }
  const disputed = await ticket(101, ['eu', 'vip'], 'Please refund order 42.', 'waiting');
  await Promise.all([
    disputed.send('Stop, it is fraud. I never asked for a refund.', CUSTOMER),
    // The address has a zero-width space in it, which the inbox shows.
    ticket(102, ['us'], 'Refund order 42 to billing@shop\u200b.example', 'waiting'),
    ticket(103, ['eu'], 'Can you replace order 17?', 'waiting'),
    ticket(104, ['us'], 'Please collect order 42 from my office.', 'waiting'),
    ticket(105, ['eu'], 'When will order 42 arrive?', 'running'),
    ticket(106, ['us'], 'Is there an outage?', 'idle'),
    ticket(107, ['eu', 'vip'], 'My kettle leaks. Is order 17 under warranty?', 'idle').then((session) =>
      session.ask('A refund of order 17, please.', CUSTOMER),
    ),
    ticket(108, ['us'], 'Refund order 17.', 'idle').then((session) => session.close({ reason: 'Solved' })),
  ]);
}

export async function showConsole(): Promise<void> {
  console.log('Putting sessions in every state, on a real Temporal server. The model is scripted.');
  const { sessions, startWorker } = await openStage();
  const invoices = [1, 2, 3].map((number) => sessions.session(`invoice-${number}`, { loop: 'billing' }));
  const first = await startWorker({ SHOP_RELEASE: '1' }, SHOP);
  await Promise.all(invoices.map((session) => session.ask('When is my invoice due?', CUSTOMER)));
  await first.stop('SIGTERM');

  await startWorker({ SHOP_RELEASE: '2' }, SHOP);
  const blocking = invoices.map(async (session) => {
    await session.send('Could I have more time?', CUSTOMER);
    await reach(session, 'blocked');
  });
  await Promise.all([openTickets(sessions), ...blocking]);
  await withConsole(sessions, { actor: 'operator' }, (url) => {
    console.log(`\nConsole  ${url}\n\nCtrl-C ends the demo, and removes its sessions.`);
    return new Promise<never>(() => undefined);
  });
}
