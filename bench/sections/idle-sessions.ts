import pMap from 'p-map';
import { readPages } from '../harness/contenders.js';
import { shared } from '../harness/lab.js';
import { range } from '../harness/lists.js';

/** Open sessions that have each had one exchange of one step, and the memory of the worker that served them all. */
export const idleSessions = shared(async (lab) => {
  const taskQueue = 'idle';
  const count = lab.size(1_000, 10);
  const worker = await lab.worker('longloop', { taskQueue });
  const sessions = lab.sessions(taskQueue);
  const open = (index: number): Promise<void> =>
    readPages(sessions.session(`idle-${index}`, { loop: 'reader' }), 1, index + 1);

  await open(0);
  const memoryWithOne = await worker.memory();
  await pMap(range(count).slice(1), open, { concurrency: 16 });
  const memoryWithAll = await worker.memory();
  await lab.stopWorkers();
  return { taskQueue, count, memoryWithOne, memoryWithAll };
});
