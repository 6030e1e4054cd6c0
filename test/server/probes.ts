import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';

/** Returns a maker of folders that are removed after the file's tests. */
export function scratchFolders(): () => string {
  const root = mkdtempSync(join(tmpdir(), 'longloop-test-'));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return () => mkdtempSync(join(root, 'case-'));
}

export async function withClient<T>(address: string, use: (client: Client) => Promise<T>): Promise<T> {
  const connection = await Connection.connect({ address });
  try {
    return await use(new Client({ connection }));
  } finally {
    await connection.close();
  }
}

export const store = (address: string, workflowId: string) =>
  withClient(address, (client) => client.workflow.start('unserved', { workflowId, taskQueue: 'unserved' }));

export const statusOf = (address: string, workflowId: string) =>
  withClient(address, async (client) => (await client.workflow.getHandle(workflowId).describe()).status.name);

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export async function until(condition: () => boolean | Promise<boolean>, deadlineMs = 60_000): Promise<void> {
  for (const end = Date.now() + deadlineMs; !(await condition()); await sleep(50)) {
    if (Date.now() > end) throw new Error(`Never came true: ${condition.toString()}`);
  }
}
