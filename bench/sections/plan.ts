import { setTimeout as sleep } from 'node:timers/promises';
import { defineLoop } from '../../src/index.js';
import type { Lab } from '../harness/lab.js';
import { LATENCY_HEAD, latencyRow } from '../harness/latency.js';
import { LISTING_LAG_MS } from '../harness/stored.js';
import { figure, type Table } from '../harness/table.js';
import { readerOptions } from '../workers/loops.js';
import { idleSessions } from './idle-sessions.js';

export async function plan(lab: Lab): Promise<Table> {
  const { taskQueue, count } = await idleSessions(lab);
  await lab.worker('longloop', { taskQueue });
  await sleep(LISTING_LAG_MS);
  const changed = defineLoop({ ...readerOptions, system: 'You skim.' });

  const runs: number[] = [];
  while (runs.length < lab.size(5, 2)) {
    const start = performance.now();
    const { totals } = await lab.sessions(taskQueue).plan({ loops: [changed] });
    runs.push(performance.now() - start);
    if (totals.block !== count) throw new Error(`The plan blocks ${totals.block} of ${count} sessions.`);
  }
  return {
    title: 'Plan',
    method: '`sessions.plan` for a build with another system text, which would block every session. The worker is new.',
    head: LATENCY_HEAD,
    rows: [latencyRow(`${figure(count)} open sessions`, runs, 5_000)],
  };
}
