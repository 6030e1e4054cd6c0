// What a session does to tell `onReply` and `onRequest`.
import { hooks, waitingLoop } from '../parts.js';
import { calling, delegating, script, times, until, waiting } from '../stage.js';

const handedOver = (stage) =>
  until(async () =>
    (await stage.runs()).some(({ type, status }) => type === 'loopDeliveries' && status.name === 'COMPLETED'),
  );

export async function delivered(stage) {
  const { session } = stage;
  const told = [];
  stage.released = true;
  await stage.deploy({ ...waitingLoop(stage), ...hooks(stage, told), helper: {} });
  const turn = calling('pay', 'wire', waiting({ question: 'Which?' }), delegating(calling('pay')));
  await stage.during([turn], async () => {
    await until(() => told.length === 4);
    await session.send('Steered.', { whenBusy: 'steer' });
    for (const { id, kind } of await stage.pending(4)) {
      if (kind === 'approval') await session.decide({ id, approved: true, arguments: { edited: true } });
      else if (kind === 'question') await session.answer({ id, answer: 'That one.' });
      else await session.settle({ id, result: 'sent' });
    }
  });
  await session.send(script(calling('pay')));
  await until(() => told.length === 6);
  for (const text of ['Queued.', 'Queued too.']) await session.send(text);
  await session.close();
  await until(() => told.length >= 9);
}

export async function deliveryFailures(stage) {
  const told = [];
  await stage.deploy(hooks(stage, told), { housekeeping: { deliveryMs: 2_500 } });
  await stage.ask();
  await stage.entries('delivery_failed');
  await stage.ask();
  await stage.ask();
  stage.released = true;
  await until(() => told.length > 0);
  stage.released = false;
  await stage.ask();
  await stage.session.close();
  await handedOver(stage);
}

export async function onceDelivered(stage) {
  await stage.deploy(hooks(stage));
  await stage.start(stage.name, { loop: 'agent', once: true, message: 'Hello.' });
  await stage.handle.result();
  stage.released = true;
  await handedOver(stage);
}

/** A close waits 5 s for an attempt in flight, and then leaves it to a child. */
export async function closedMidDelivery(stage) {
  await stage.deploy(hooks(stage));
  await Promise.all([stage.hang('deliver'), stage.ask()]);
  await stage.session.close();
}

/** The outbox holds 192 KB of questions, so the oldest of these are given up. */
export async function fullOutbox(stage) {
  await stage.deploy({ ...waitingLoop(stage), ...hooks(stage), compaction: false });
  const turn = calling(...times(24, () => waiting({ question: 'x'.repeat(4_000) })));
  for (const asked of [24, 48]) {
    await stage.during([turn], () => stage.entries('waiting', asked).then(() => stage.session.interrupt()));
  }
  await stage.entries('delivery_failed');
}
