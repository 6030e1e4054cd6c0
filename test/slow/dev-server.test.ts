import { execFile } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterEach, expect, jest, test } from '@jest/globals';
import type { Connection } from '@temporalio/client';
import { startDevServer, type DevServer, type DevServerOptions } from '../../src/server/dev-server.js';
import { findTemporalCli } from '../../src/server/find-cli.js';
import { SEARCH_ATTRIBUTES } from '../../src/session/views/search-attributes.js';
import { isRunning, scratchFolders, statusOf, store, until, withClient } from '../server/probes.js';

const folder = scratchFolders();
const started: DevServer[] = [];
afterEach(() => Promise.all(started.splice(0).map((server) => server.stop())));

async function start(options?: DevServerOptions) {
  const server = await startDevServer(options);
  started.push(server);
  return { ...server, port: Number(server.address.split(':')[1]) };
}

const retentionDays = (address: string) =>
  withClient(address, async ({ workflowService }) => {
    const { config } = await workflowService.describeNamespace({ namespace: 'default' });
    return Number(config?.workflowExecutionRetentionTtl?.seconds) / 86_400;
  });

test('is ready on return, with its UI and a ten-year retention, and gone after stop', async () => {
  const server = await start({ ui: true });
  await store(server.address, 'first');
  expect(await retentionDays(server.address)).toBe(3650);
  expect((await fetch(server.uiUrl!)).status).toBe(200);
  await server.stop();
  expect(isRunning(server.pid)).toBe(false);
});

test('comes back from kill -9 on the same port and file', async () => {
  const dbFile = join(folder(), 'not there yet', 'temporal.db');
  const first = await start({ dbFile, tuned: false });
  await store(first.address, 'kept');
  process.kill(first.pid, 'SIGKILL');
  await first.exited;

  const second = await start({ dbFile, port: first.port });
  expect(second.address).toBe(first.address);
  expect(await statusOf(second.address, 'kept')).toBe('RUNNING');
  expect(await retentionDays(second.address)).toBe(3650);
});

test('registers the search attributes, also in a database that lacks them, and the Compose job can run twice', async () => {
  const dbFile = join(folder(), 'temporal.db');
  const names = Object.values(SEARCH_ATTRIBUTES).map(({ name }) => name);
  const query = names.map((name) => `${name} = 'any'`).join(' AND ');
  const forget = (address: string) =>
    withClient(address, ({ connection }) =>
      (connection as Connection).operatorService.removeSearchAttributes({
        namespace: 'default',
        searchAttributes: names,
      }),
    );
  const types = (address: string) =>
    withClient(address, async ({ connection, workflow }) => {
      await workflow.count(query);
      const { operatorService } = connection as Connection;
      return (await operatorService.listSearchAttributes({ namespace: 'default' })).customAttributes;
    });

  const old = await start({ dbFile });
  await forget(old.address);
  await old.stop();
  const { address } = await start({ dbFile });
  const registered = await types(address);
  expect(Object.keys(registered).sort()).toEqual(names.toSorted());

  await forget(address);
  const script = fileURLToPath(new URL('../../docker/set-up-namespace.sh', import.meta.url));
  const bin = folder();
  symlinkSync(await findTemporalCli(), join(bin, 'temporal'));
  const env = { HOME: bin, PATH: `${bin}:${process.env.PATH}`, TEMPORAL_ADDRESS: address };
  for (let runs = 0; runs < 2; runs++) await promisify(execFile)('sh', [script], { env });
  expect(await types(address)).toEqual(registered);
});

test('deletes a workflow that has just closed, from listings too', async () => {
  // With the acknowledgement an hour away, a deletion that waited for it would never be seen.
  const { address } = await start({ dynamicConfig: { 'history.transferProcessorUpdateAckInterval': '1h' } });
  await store(address, 'doomed');
  await withClient(address, async ({ workflow, workflowService }) => {
    await until(async () => (await workflow.count("WorkflowId = 'doomed'")).count === 1);
    await workflow.getHandle('doomed').terminate();
    await workflowService.deleteWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: 'doomed' },
    });
    await until(async () => (await workflow.count("WorkflowId = 'doomed'")).count === 0);
  });
  await until(() =>
    statusOf(address, 'doomed')
      .catch((error) => error.name)
      .then((name) => name === 'WorkflowNotFoundError'),
  );
});

test('does not take another server on its port for its own', async () => {
  const { port } = await start();
  await expect(start({ port })).rejects.toMatchObject({
    code: 'no_server',
    message: expect.stringContaining('address already in use'),
  });
});

test("tries again when the web UI's port was taken, which is told on stdout", async () => {
  const cli = join(folder(), 'temporal');
  const once = `mkdir "$0.tried" 2>/dev/null && echo 'bind: address already in use' && exit 1`;
  writeFileSync(cli, `#!/bin/sh\n${once}\nexec '${await findTemporalCli()}' "$@"\n`, { mode: 0o755 });
  const env = jest.replaceProperty(process, 'env', { ...process.env, TEMPORAL_CLI_PATH: cli });
  const server = await start().finally(() => env.restore());
  expect([existsSync(`${cli}.tried`), isRunning(server.pid)]).toEqual([true, true]);
});

test('names a file that is no database, and leaves it alone', async () => {
  const dbFile = join(folder(), 'notes.txt');
  writeFileSync(dbFile, 'Dear diary, this is not a database.');
  await expect(start({ dbFile })).rejects.toMatchObject({
    code: 'no_server',
    message: expect.stringContaining(dbFile),
  });
  expect(readFileSync(dbFile, 'utf8')).toBe('Dear diary, this is not a database.');
});
