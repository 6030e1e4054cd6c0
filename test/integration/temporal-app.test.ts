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

  test('runs a session from a Schedule', async () => {
    expect(await run('schedule.ts')).toBe('Created the Schedule morning-triage.\n');

    const schedule = client.schedule.getHandle('morning-triage');
    const { action } = await eventually(async () => (await schedule.describe()).info.recentActions[0]);
    expect(await client.workflow.getHandle(action.workflow.workflowId).result()).toMatchObject({
      outcome: 'answered',
      output: { team: 'support', urgent: false },
    });
    await schedule.delete();
  });

  test('stops both workers on SIGTERM', async () => {
    await eventually(() => workerLog.match(/RUNNING/g)?.length === 2);
    worker.kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
  });
});
