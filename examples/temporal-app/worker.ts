// Runs the application's worker and longloop's in one process: npx tsx examples/temporal-app/worker.ts
import { fileURLToPath } from 'node:url';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection, Worker } from '@temporalio/worker';
import { createLoopWorker } from 'longloop/worker';
import * as activities from './activities.js';
import { triage } from './triage.js';

const { connectionOptions, namespace } = loadClientConnectConfig();
const connection = await NativeConnection.connect(connectionOptions);
const workflowsPath = fileURLToPath(new URL('workflows.ts', import.meta.url));

const workers = await Promise.all([
  Worker.create({ connection, namespace, taskQueue: 'tickets', workflowsPath, activities }),
  createLoopWorker({ connection, namespace, loops: [triage] }),
]);

// SIGINT and SIGTERM stop both.
await Promise.all(workers.map((worker) => worker.run()));
await connection.close();
