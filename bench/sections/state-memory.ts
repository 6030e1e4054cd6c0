import type { Lab } from '../harness/lab.js';
import { at, range } from '../harness/lists.js';
import { figure, megabytes, target, times, type Table } from '../harness/table.js';
import { STATE_BYTES } from '../workers/waiting.js';

const BATCHES = 10;

export async function stateMemory(lab: Lab): Promise<Table> {
  const taskQueue = 'state-memory';
  const changes = lab.size(500, 3);
  const worker = await lab.worker('longloop', { taskQueue });
  const session = lab.sessions(taskQueue).session(taskQueue, { loop: 'rewriter' });
  const memories: number[] = [];
  for (const batch of range(BATCHES)) {
    await session.ask(String((batch + 1) * changes));
    memories.push(await worker.memory());
    console.error(`${figure((batch + 1) * changes)} changes: ${megabytes(at(memories, -1), 0)}`);
  }
  const { count } = (await session.state()) as { count: number };
  if (count !== BATCHES * changes) throw new Error(`The state was changed ${count} times.`);
  await session.close();
  const growth = at(memories, -1) / at(memories, BATCHES / 2 - 1);
  return {
    title: 'Memory under a changing state',
    method: `One session rewrites the whole of a state of ${STATE_BYTES / 1_000} KB at each step. The figures are the worker's resident set after each ${changes} changes.`,
    head: ['Changes', 'Memory', 'Last to the middle', 'Target', 'Met'],
    rows: [
      [
        figure(count),
        `${memories.map((bytes) => figure(bytes / 1e6)).join(', ')} MB`,
        times(growth),
        ...target('at most 1.1 ×', growth <= 1.1),
      ],
    ],
  };
}
