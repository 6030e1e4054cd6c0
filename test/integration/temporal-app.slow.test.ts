import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, jest, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import { msToTs } from '@temporalio/common';
import { SessionClient } from '../../src/index.js';
import { ADDRESS, eventually } from '../support/world.js';

// The worker bundles two sets of workflows before it answers.
const SLOW = 300_000;
jest.setTimeout(SLOW);

// The example's task queues are fixed, so it gets a namespace of its own.
const namespace = `app-${randomUUID()}`;
const env = { PATH: process.env.PATH, TEMPORAL_ADDRESS: ADDRESS, TEMPORAL_NAMESPACE: namespace };

function command(file: string, ...args: string[]): string[] {
  return ['--import', 'tsx', fileURLToPath(new URL(`../../examples/temporal-app/${file}`, import.meta.url)), ...args];
}

async function run(file: string, ...args: string[]): Promise<string> {
  const running = promisify(execFile)(process.execPath, command(file, ...args), { env, timeout: SLOW });
  return (await Promise.race([running, exited.then(() => Promise.reject(new Error(workerLog)))])).stdout;
}

let connection: Connection;
let client: Client;
let worker: ChildProcess;
let exited: Promise<unknown[]>;
let workerLog = '';

beforeAll(async () => {
  connection = await Connection.connect({ address: ADDRESS });
  await connection.workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: msToTs('1 day') });
  client = new Client({ connection, namespace });
  worker = spawn(process.execPath, command('worker.ts'), { env, stdio: ['ignore', 'ignore', 'pipe'] });
  worker.stderr!.on('data', (text) => (workerLog += text));
  exited = once(worker, 'exit');
});

afterAll(async () => {
  worker.kill('SIGKILL');
  await connection.close();
});

describe('examples/temporal-app', () => {
  test("runs a session as a child of the application's workflow", async () => {
    expect(await run('route.ts', '7')).toBe('Ticket 7 went to billing.\n');

    expect(await client.workflow.getHandle('triage-7').describe()).toMatchObject({
      type: 'loopSession',
      taskQueue: 'longloop',
      parentExecution: { workflowId: 'route-7' },
      status: { name: 'COMPLETED' },
    });
    const transcript = JSON.stringify(await new SessionClient(client).session('triage-7').transcript());
    expect(transcript).toContain('Ticket 7: I was charged twice.');
    expect(transcript).toContain('The customer is c_17.');
  });

  test('runs a fresh session from one Schedule, and sends to a lasting one from another, by the local time', async () => {
    expect(await run('schedule.ts')).toBe('Created the Schedules morning-triage and morning-reminder.\n');

    /** Runs a Schedule for a Friday and the Monday after it, between which Berlin's clocks went forward. */
    const runsOf = async (id: string) => {
      const schedule = client.schedule.getHandle(id);
      const [start, end] = [new Date('2025-03-28T00:00:00Z'), new Date('2025-04-01T00:00:00Z')];
      await schedule.backfill({ start, end, overlap: 'ALLOW_ALL' });
      const actions = await eventually(async () => {
        const { recentActions } = (await schedule.describe()).info;
        return recentActions.length >= 3 && recentActions;
      });
      await schedule.delete();
      const ids = actions.map(({ action }) => action.workflow.workflowId).sort();
      expect(ids.slice(0, 2)).toEqual(['03-28T07', '03-31T06'].map((time) => `${id}-workflow-2025-${time}:00:00Z`));
      return { ids, results: await Promise.all(ids.map((one) => client.workflow.getHandle(one).result())) };
    };

    const [fresh, lasting] = await Promise.all([runsOf('morning-triage'), runsOf('morning-reminder')]);
    for (const reply of fresh.results) expect(reply).toMatchObject({ outcome: 'answered', output: { urgent: false } });

    const again = { taskQueue: 'tickets', workflowId: lasting.ids[0]!, args: ['c_17', 'What is new?'] };
    await client.workflow.execute('remindDesk', again);
    const desk = new SessionClient(client).session('desk-c_17');
    for (const id of lasting.ids) expect(await desk.reply(id)).toMatchObject({ outcome: 'answered' });
    expect(JSON.stringify(await desk.transcript()).match(/What is new/g)).toHaveLength(lasting.ids.length);
  });

  test('stops both workers on SIGTERM', async () => {
    await eventually(() => workerLog.match(/RUNNING/g)?.length === 2);
    worker.kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
  });
});
