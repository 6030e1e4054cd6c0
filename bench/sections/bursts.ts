import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Lab } from '../harness/lab.js';
import { collect, range } from '../harness/lists.js';
import { figure, seconds, target, times, type Table } from '../harness/table.js';
import type { SenderSettings } from '../workers/sender.js';
import { EVENT } from '../workers/waiting.js';

const TASK_QUEUE = 'bursts';
const SENDER = new URL('../workers/sender.js', import.meta.url);

/** Gives the time until a new session has stored all the events that these processes send to it. */
async function timeEvents(lab: Lab, total: number, processes: number, atOnce: number): Promise<number> {
  const session = lab.sessions(TASK_QUEUE).session(`burst-${processes}`, { loop: 'listener' });
  await session.send('Listen.');
  for await (const event of session.watch()) if (event.type === 'entry' && event.entry.type === 'waiting') break;
  const settings: SenderSettings = {
    address: lab.address,
    session: session.id,
    event: EVENT,
    events: total / processes,
    atOnce,
  };
  const senders = range(processes).map(() => fork(SENDER, [JSON.stringify(settings)]));
  const ended = Promise.all(
    senders.map(async (sender) => {
      const [code] = (await once(sender, 'exit')) as [number | null];
      if (code !== 0) throw new Error('A sender failed.');
    }),
  );
  await Promise.race([ended, Promise.all(senders.map((sender) => once(sender, 'message')))]);

  const began = performance.now();
  for (const sender of senders) sender.send('begin');
  await ended;
  const ms = performance.now() - began;
  const stored = (await collect(session.log())).filter(({ type }) => type === 'notified').length;
  if (stored !== total) throw new Error(`The session has ${stored} events, not ${total}.`);
  await session.close();
  return ms;
}

export async function bursts(lab: Lab): Promise<Table> {
  const total = lab.size(1_000, 20);
  await lab.worker('longloop', { taskQueue: TASK_QUEUE });
  const paced = await timeEvents(lab, total, 5, 1);
  const burst = await timeEvents(lab, total, 4, total);
  return {
    title: 'Bursts',
    method: `${figure(total)} calls of \`notify\` to one session, whose tool wakes for each event and waits again. Until the last is stored.`,
    head: ['Sent', 'Time', 'To five at a time', 'Target', 'Met'],
    rows: [
      ['One at a time from each of five processes', seconds(paced)],
      [
        'All at once from four processes',
        seconds(burst),
        times(burst / paced),
        ...target('at most 2 ×', burst <= 2 * paced),
      ],
    ],
  };
}
