import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProvider, type SeenRequest } from '../../test/support/provider.js';
import type { Lab } from '../harness/lab.js';
import { LATENCY_HEAD, latencyRow } from '../harness/latency.js';
import { draws } from '../harness/random.js';
import type { Table } from '../harness/table.js';

export async function interrupt(lab: Lab): Promise<Table> {
  const taskQueue = 'interrupt';
  const arrivals = new EventEmitter<{ request: [SeenRequest] }>();
  const provider = await startProvider((request) => {
    arrivals.emit('request', request);
    return { text: 'Let me think', end: 'hang' };
  });
  await lab.worker('longloop', { taskQueue, providerUrl: provider.url });
  const session = lab.sessions(taskQueue).session('interrupt', { loop: 'remote' });

  const runs: number[] = [];
  for (const chance of draws('interrupt', lab.size(10, 2))) {
    const arrival = once(arrivals, 'request') as Promise<[SeenRequest]>;
    const { id } = await session.send('Think.');
    const [request] = await arrival;
    // An interrupt travels in the answer to a heartbeat, so it is sent at any point between two.
    await sleep(100 + chance * 500);
    const start = performance.now();
    await Promise.all([session.interrupt(), request.closed.then(() => runs.push(performance.now() - start))]);
    const { outcome } = await session.reply(id);
    if (outcome !== 'interrupted') throw new Error(`The exchange ended as ${outcome}.`);
  }
  await provider.close();
  return {
    title: 'Interrupt',
    method: 'The Anthropic adapter reads a stream that has gone silent, from a provider on loopback. Default settings.',
    head: LATENCY_HEAD,
    rows: [latencyRow("`interrupt()` to the provider's connection closing", runs, 1_000)],
  };
}
