import { readPages } from '../harness/contenders.js';
import type { Lab } from '../harness/lab.js';
import { LATENCY_HEAD, latencyRow } from '../harness/latency.js';
import { figure, megabytes, type Table } from '../harness/table.js';
import { PAGE_BYTES } from '../workers/reading.js';

export async function takeover(lab: Lab): Promise<Table> {
  const taskQueue = 'takeover';
  const steps = lab.size(1_000, 5);
  const session = lab.sessions(taskQueue).session('takeover', { loop: 'wide-reader' });
  let worker = await lab.worker('longloop', { taskQueue });
  await readPages(session, steps);

  const runs: number[] = [];
  while (runs.length < lab.size(3, 1)) {
    const successor = await lab.worker('longloop', { taskQueue });
    await worker.kill('SIGKILL');
    worker = successor;
    const start = Date.now();
    const [request] = await Promise.all([worker.next('request'), readPages(session, 1, steps + runs.length + 1)]);
    if (request.bytes < steps * PAGE_BYTES) throw new Error(`The model was sent only ${request.bytes} bytes.`);
    runs.push(request.time - start);
  }
  await session.close();
  return {
    title: 'Takeover',
    method: `A session of ${figure(steps)} uncompacted steps is idle, and a second worker that has never seen it is up. Its worker gets \`kill -9\` and a message is sent at once.`,
    head: LATENCY_HEAD,
    rows: [latencyRow(`Message to model request, ${megabytes(steps * PAGE_BYTES, 1)} context`, runs, 3_000)],
  };
}
