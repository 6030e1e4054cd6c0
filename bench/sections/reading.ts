import { Client } from '@temporalio/client';
import pMap from 'p-map';
import { createHandler } from '../../src/http/index.js';
import { SessionClient } from '../../src/index.js';
import { actionsOf, counted } from '../harness/actions.js';
import { Lab } from '../harness/lab.js';
import { median, range } from '../harness/lists.js';
import { importPast, LAST_STEPS, readLastPages } from '../harness/long-session.js';
import { figure, milliseconds, seconds, target, type Row, type Table } from '../harness/table.js';
import { ANSWER, task } from '../workers/reading.js';

const QUEUE = 'reading';

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function statusOfLongSession(shared: Lab): Promise<Row[]> {
  const lab = await shared.inNewNamespace('reading');
  await lab.worker('longloop', { taskQueue: QUEUE });
  const session = lab.sessions(QUEUE).session('long', { loop: 'reader' });
  const steps = await importPast(lab, session, 'Read on.');
  const handler = createHandler({ sessions: lab.sessions(QUEUE), authorize: () => ({ actor: 'bench' }) });
  const actions = await actionsOf(lab, async () => {
    await readLastPages(lab, session);
    await session.status();
    for (const route of ['', '/log?last=200', '/state'])
      await handler(new Request(`http://localhost/sessions/long${route}`));
  });
  await lab.stopWorkers();

  const [firsts, laters]: [number[], number[]] = [[], []];
  for (const run of range(5)) {
    const { connection, options } = lab.client;
    const fresh = new SessionClient(new Client({ connection, namespace: options.namespace })).session('long');
    firsts[run] = await timed(() => fresh.status());
    laters[run] = await timed(() => fresh.status());
  }
  const queries = counted(actions, /Query/);
  const { historyLength } = await lab.client.workflow.getHandle('long').describe();
  const timeRow = (name: string, runs: number[], limitMs: number): Row => [
    name,
    `${milliseconds(median(runs))}, slowest of 5 ${milliseconds(Math.max(...runs))}`,
    ...target(`at most ${milliseconds(limitMs)}`, Math.max(...runs) <= limitMs),
  ];
  return [
    [
      "Queries for an `ask`, a `status` and the requests of a console's page",
      figure(queries),
      ...target('0', queries === 0),
    ],
    timeRow(
      `A first \`status()\` after ${figure(steps)} steps, with ${figure(historyLength)} events in the run`,
      firsts,
      500,
    ),
    timeRow('A second', laters, 20),
  ];
}

async function manyFollowed({ options }: Lab): Promise<Row[]> {
  const lab = await Lab.open(options, 'default');
  const ids = range(lab.size(2_000, 10)).map((index) => `followed-${index}`);
  const args = [{ loop: 'reader', message: task(1) }];
  await pMap(ids, (workflowId) => lab.client.workflow.start('loopSession', { workflowId, taskQueue: QUEUE, args }), {
    concurrency: 16,
  });
  const sessions = lab.sessions(QUEUE);
  const replies = Promise.allSettled(ids.map((id) => sessions.session(id).reply('start')));
  await lab.worker('longloop', { taskQueue: QUEUE });
  const ms = await timed(() => replies);
  const outcomes = await replies;
  await lab.close();
  const arrived = outcomes.filter((outcome) => outcome.status === 'fulfilled' && outcome.value.text === ANSWER).length;
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as unknown] : []));
  if (errors.length > 0) console.error('The first error:', errors[0]);
  return [
    [
      `${figure(ids.length)} sessions that one process follows, on a default server`,
      `${figure(arrived)} replies in ${seconds(ms)}, ${figure(errors.length)} errors`,
      ...target('every reply, no error', arrived === ids.length),
    ],
  ];
}

export async function reading(lab: Lab): Promise<Table> {
  return {
    title: 'Reading',
    method:
      `The long session is imported up to its last ${LAST_STEPS} steps, and runs those. Each first read is by a new client, with no worker. ` +
      'The followed sessions each have a job of one step, and their worker starts once all are followed.',
    head: ['Measure', 'Result', 'Target', 'Met'],
    rows: [...(await statusOfLongSession(lab)), ...(await manyFollowed(lab))],
  };
}
