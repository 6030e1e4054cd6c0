import { randomUUID } from 'node:crypto';
import type { WatchEvent } from '../../src/index.js';
import type { Lab } from '../harness/lab.js';
import { median, quantile, range, sum } from '../harness/lists.js';
import { figure, milliseconds, target, type Row, type Table } from '../harness/table.js';
import { CHUNK_MS } from '../workers/loops.js';

const FAST_PACE_MS = 50;

interface Watched {
  readonly text: string;
  /** For each chunk, the milliseconds from the model to the watcher. */
  readonly delays: readonly number[];
}

async function follow(events: AsyncIterable<WatchEvent>): Promise<Watched> {
  let text = '';
  const delays: number[] = [];
  for await (const event of events) {
    if (event.type === 'entry' && event.entry.type === 'reply') break;
    if (event.type === 'reset') text = '';
    if (event.type !== 'progress' || event.progress.type !== 'text') continue;
    text += event.progress.text;
    for (const [, made] of event.progress.text.matchAll(/<(\d+)>/g)) delays.push(Date.now() - Number(made));
  }
  return { text, delays };
}

async function stream(
  lab: Lab,
  taskQueue: string,
  chunks: number,
  watchers: number,
): Promise<{ events: number; lost: number; delays: number[] }> {
  const session = lab.sessions(taskQueue).session(randomUUID(), { loop: 'streamer' });
  const historyLength = async (): Promise<number> =>
    (await lab.client.workflow.getHandle(session.id).describe()).historyLength;
  await session.start();
  const before = await historyLength();
  const watching = range(watchers).map(() => follow(session.watch()));
  const [reply, ...watched] = await Promise.all([session.ask(String(chunks)), ...watching]);
  if (reply.outcome !== 'answered') throw new Error(`The exchange ended as ${reply.outcome}.`);
  if (watched.some(({ text }) => text.length >= reply.text.length && text !== reply.text)) {
    throw new Error('A watcher was shown text that is not the answer.');
  }
  return {
    events: (await historyLength()) - before,
    lost: sum(watched.map(({ text }) => reply.text.length - text.length)),
    delays: watched.flatMap(({ delays }) => delays),
  };
}

export async function streaming(lab: Lab): Promise<Table> {
  const chunks = lab.size(500, 50);
  const rows: Row[] = [];
  for (const progressPaceMs of [FAST_PACE_MS, undefined]) {
    const taskQueue = `streaming-${progressPaceMs ?? 'default'}`;
    await lab.worker('longloop', { taskQueue, progressPaceMs });
    const baseline = await stream(lab, taskQueue, 1, 0);
    for (const watchers of [0, 1, 3]) {
      const { events, lost, delays } = await stream(lab, taskQueue, chunks, watchers);
      const added = events - baseline.events;
      const isFree = added <= 0 && lost === 0;
      rows.push([
        progressPaceMs ? milliseconds(progressPaceMs) : 'default',
        String(watchers),
        figure(added),
        ...(watchers > 0
          ? [figure(lost), milliseconds(median(delays)), milliseconds(quantile(delays, 0.95))]
          : ['', '', '']),
        ...(progressPaceMs && watchers > 0
          ? target('no events, no loss, median at most 100 ms', isFree && median(delays) <= 100)
          : target('no events, no loss', isFree)),
      ]);
    }
  }
  return {
    title: 'Streaming',
    method: `An answer of ${chunks} chunks, ${CHUNK_MS} ms apart, watched from another process than the worker's. Added events are those beyond an unwatched answer of one chunk.`,
    head: ['Pace', 'Watchers', 'Added events', 'Lost characters', 'Median delay', 'p95', 'Target', 'Met'],
    rows,
  };
}
