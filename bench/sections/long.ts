import { readPages } from '../harness/contenders.js';
import { shared, type Lab } from '../harness/lab.js';
import { at, range } from '../harness/lists.js';
import { executions, totalBytes } from '../harness/stored.js';
import { figure, megabytes, milliseconds, target, times, type Row, type Table } from '../harness/table.js';
import { WINDOW_TOKENS } from '../workers/loops.js';
import { PAGE_BYTES } from '../workers/reading.js';

interface Milestone {
  readonly steps: number;
  /** Of the exchange that ended here. */
  readonly msPerStep: number;
  readonly memory: number;
  readonly stored: number;
}

/** One session on one worker, measured after each of ten equal exchanges. */
export const longRun = shared(async (lab) => {
  const taskQueue = 'long';
  const steps = lab.size(1_000, 3);
  const worker = await lab.worker('longloop', { taskQueue });
  const sessions = lab.sessions(taskQueue);
  const warmUp = sessions.session('long-warm-up', { loop: 'reader' });
  await readPages(warmUp, lab.size(200, 1));
  await warmUp.close();
  const storedBefore = totalBytes(await executions(lab.client, taskQueue));

  const session = sessions.session('long', { loop: 'reader' });
  const milestones: Milestone[] = [];
  for (const exchange of range(lab.size(10, 2))) {
    const start = performance.now();
    await readPages(session, steps, exchange * steps + 1);
    const msPerStep = (performance.now() - start) / steps;
    const memory = await worker.memory();
    const stored = totalBytes(await executions(lab.client, taskQueue)) - storedBefore;
    milestones.push({ steps: (exchange + 1) * steps, msPerStep, memory, stored });
    console.error(
      `${figure((exchange + 1) * steps)} steps: ${milliseconds(msPerStep, 1)} a step, ${megabytes(memory, 0)}`,
    );
  }

  const logged = { results: 0, compactions: 0 };
  for await (const entry of session.log()) {
    if (entry.type === 'result' && entry.status === 'ok') logged.results += 1;
    if (entry.type === 'compaction') logged.compactions += 1;
  }
  await session.close();
  await lab.stopWorkers();
  return { first: at(milestones, 0), last: at(milestones, -1), ...logged };
});

export async function long(lab: Lab): Promise<Table> {
  const { first, last, results, compactions } = await longRun(lab);
  const slowdown = last.msPerStep / first.msPerStep;
  const storedRow = ({ steps, stored }: Milestone): Row => {
    const ratio = stored / (steps * PAGE_BYTES);
    return [
      `Bytes in all runs and segments, ${figure(steps)} steps`,
      `${megabytes(stored)}, ${times(ratio)} the tool text`,
      ...target('at most 2.6 ×', ratio <= 2.6),
    ];
  };
  return {
    title: 'A long session',
    method: `Exchanges of ${figure(first.steps)} steps on a warm worker. The model has a window of ${figure(WINDOW_TOKENS)} tokens and reports one for every four characters.`,
    head: ['Measure', 'Result', 'Target', 'Met'],
    rows: [
      ['Tool results read back from the log', figure(results), ...target(figure(last.steps), results === last.steps)],
      ['Compactions', figure(compactions)],
      [`Time per step, first ${figure(first.steps)}`, milliseconds(first.msPerStep, 1)],
      [
        `Time per step, last ${figure(first.steps)}`,
        `${milliseconds(last.msPerStep, 1)}, ${times(slowdown)} the first`,
        ...target('at most 1.2 ×', slowdown <= 1.2),
      ],
      storedRow(first),
      storedRow(last),
    ],
  };
}
