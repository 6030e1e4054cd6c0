import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { MEMO_KEY, readMemo } from '../../src/session/views/memo.js';
import { actionsOf, counted } from '../harness/actions.js';
import { Lab } from '../harness/lab.js';
import { at, median, range, sum } from '../harness/lists.js';
import { executions, totalBytes } from '../harness/stored.js';
import { figure, MB, megabytes, milliseconds, target, times, type Row, type Table } from '../harness/table.js';
import { EVENT, STATE_BYTES, WAKER_WINDOW_TOKENS } from '../workers/waiting.js';

const LOOK_MS = 100;
/** Lets the server and the worker finish one request before the next is timed. */
const SETTLE_MS = 50;
const BATCHES = 10;

/** Resolves once the session waits, with the number of activities that it has open then. It asks only the server. */
async function activitiesWhenWaiting(lab: Lab, id: string): Promise<number> {
  for (;;) {
    const { memo, raw } = await lab.client.workflow.getHandle(id).describe();
    if (readMemo(memo?.[MEMO_KEY])?.waits?.length) return raw.pendingActivities?.length ?? 0;
    await sleep(LOOK_MS);
  }
}

async function manyWaiting(shared: Lab): Promise<Row[]> {
  const lab = await shared.inNewNamespace('waiting');
  const taskQueue = 'waiting';
  const worker = await lab.worker('longloop', { taskQueue });
  const sessions = lab.sessions(taskQueue);
  const ids = range(lab.options.waitingSessions).map((index) => `waiting-${index}`);
  await pMap(ids, (id) => sessions.session(id, { loop: 'waiter' }).send('Wait.', { id: 'first' }), { concurrency: 16 });
  const activities = sum(await pMap(ids, (id) => activitiesWhenWaiting(lab, id), { concurrency: 16 }));
  const quietSeconds = lab.size(60, 1);
  const actions = counted(await actionsOf(lab, () => sleep(quietSeconds * 1_000)));
  const memory = await worker.memory();

  // The oldest has long left the worker's cache.
  const oldest = sessions.session(at(ids, 0));
  await oldest.notify({ event: EVENT });
  const { outcome } = await oldest.reply('first');
  if (outcome !== 'answered') throw new Error(`A session that was woken ended its exchange as ${outcome}.`);
  await lab.stopWorkers();
  const name = `${figure(ids.length)} waiting sessions`;
  return [
    [`${name}: open activities`, figure(activities), ...target('0', activities === 0)],
    [`${name}: actions in ${quietSeconds} s`, figure(actions), ...target('0', actions === 0)],
    [`${name}: the worker's memory`, megabytes(memory, 0)],
  ];
}

async function latency(lab: Lab): Promise<Row[]> {
  const taskQueue = 'notify';
  const worker = await lab.worker('longloop', { taskQueue });
  const session = lab.sessions(taskQueue).session('notify', { loop: 'timed-waiter' });
  const untilRequest = async (cause: () => Promise<unknown>): Promise<number> => {
    await sleep(SETTLE_MS);
    const start = performance.now();
    const [end] = await Promise.all([worker.next('request').then(() => performance.now()), cause()]);
    return end - start;
  };
  const [sends, notifies]: [number[], number[]] = [[], []];
  for (const round of range(lab.size(50, 3))) {
    sends.push(await untilRequest(() => session.send('Wait.', { id: `m${round}` })));
    await activitiesWhenWaiting(lab, session.id);
    notifies.push(await untilRequest(() => session.notify({ event: EVENT })));
    await session.reply(`m${round}`);
  }
  await lab.stopWorkers();
  const ratio = median(notifies) / median(sends);
  return [
    [`\`send\` to the next model request, median of ${sends.length}`, milliseconds(median(sends), 1)],
    [
      '`notify` to the next model request',
      `${milliseconds(median(notifies), 1)}, ${times(ratio)}`,
      ...target('under 1.5 ×', ratio < 1.5),
    ],
  ];
}

async function selfWaking({ options }: Lab): Promise<Row[]> {
  // By default the server fires no timer sooner than a second after it is set, and this would measure only that.
  const lab = await Lab.open(options, 'tuned', { 'history.timerProcessorMaxTimeShift': '5ms' });
  const taskQueue = 'waking';
  const worker = await lab.worker('longloop', { taskQueue });
  const session = lab.sessions(taskQueue).session('waking', { loop: 'waker' });
  const wakes = Math.ceil(options.wakes / BATCHES);
  const batches: { ms: number; memory: number }[] = [];
  for (const batch of range(BATCHES)) {
    const start = performance.now();
    await Promise.all([worker.next('request'), session.send(String(wakes))]);
    const [ms, memory] = [(performance.now() - start) / wakes, await worker.memory()];
    batches.push({ ms, memory });
    console.error(`${figure((batch + 1) * wakes)} wakes: ${milliseconds(ms, 1)} each, ${megabytes(memory, 0)}`);
  }
  await lab.close();
  // In the first batch the worker is cold, and the context is not full yet.
  const [early, late] = [at(batches, 1), at(batches, -1)];
  const [slowdown, growth] = [late.ms / early.ms, late.memory / early.memory];
  const name = `${figure(wakes * BATCHES)} wakes of one session, second and last tenth`;
  return [
    [
      `${name}: time per wake`,
      `${milliseconds(early.ms, 1)} and ${milliseconds(late.ms, 1)}, ${times(slowdown)}`,
      ...target('at most 1.2 ×', slowdown <= 1.2),
    ],
    [
      `${name}: the worker's memory`,
      `${megabytes(early.memory, 0)} and ${megabytes(late.memory, 0)}, ${times(growth)}`,
      ...target('at most 1.3 ×', growth <= 1.3),
    ],
  ];
}

async function stateChanges(lab: Lab): Promise<Row[]> {
  const changes = lab.options.stateChanges;
  const storedBy = async (writes: boolean): Promise<number> => {
    const taskQueue = `state-${String(writes)}`;
    await lab.worker('longloop', { taskQueue });
    const session = lab.sessions(taskQueue).session(taskQueue, { loop: 'counter', context: { writes } });
    await session.ask(String(changes + 1));
    const { count } = (await session.state()) as { count: number };
    if (count !== (writes ? changes : 0)) throw new Error(`The state was changed ${count} times.`);
    await session.close();
    return totalBytes(await executions(lab.client, taskQueue));
  };
  const [withState, without] = await Promise.all([storedBy(true), storedBy(false)]);
  await lab.stopWorkers();
  const added = withState - without;
  return [
    [`Bytes stored by ${figure(changes + 1)} steps that leave the state empty`, megabytes(without)],
    [
      `Added by a state of ${STATE_BYTES / 1_000} KB and ${figure(changes)} changes to one small key`,
      megabytes(added),
      ...target('under 1 MB', added < MB),
    ],
  ];
}

export async function waits(lab: Lab): Promise<Table> {
  const rows: Row[] = [];
  for (const measure of [latency, stateChanges, selfWaking, manyWaiting]) rows.push(...(await measure(lab)));
  return {
    title: 'Waits and state',
    method:
      'A waiting session has a call that waits for an event, with a timeout of 30 days. A wake is a whole exchange: a ' +
      'background timer of 1 ms ends, and the model sets the next and answers. That model has a window of ' +
      `${figure(WAKER_WINDOW_TOKENS)} tokens, and its server is set to fire short timers at once.`,
    head: ['Measure', 'Result', 'Target', 'Met'],
    rows,
  };
}
