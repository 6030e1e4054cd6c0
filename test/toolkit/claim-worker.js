// A worker whose tool claims one key and counts itself. It may kill itself just before or after its nth write of memory.
import { S3Client } from '@aws-sdk/client-s3';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { z } from 'zod';
import { directoryStore, s3Store } from '../../dist/src/files/index.js';
import { defineLoop, defineTool } from '../../dist/src/index.js';
import { scriptedClient } from '../../dist/src/testing/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';

const { address, taskQueue, directory, bucket, dieAt } = JSON.parse(process.argv[2]);
const reach = (point) => point === dieAt && process.kill(process.pid, 'SIGKILL');

const real = bucket ? s3Store({ client: new S3Client({ forcePathStyle: true }), bucket }) : directoryStore(directory);
let writes = 0;
const files = {
  ...real,
  async putIfAbsent(key, bytes) {
    if (!key.startsWith('memory/')) return real.putIfAbsent(key, bytes);
    reach(`before ${writes + 1}`);
    const isMine = await real.putIfAbsent(key, bytes);
    if (isMine) reach(`after ${(writes += 1)}`);
    return isMine;
  },
};

const claim = defineTool({
  name: 'claim',
  description: 'Claims the invoice.',
  input: z.object({}),
  idempotent: true,
  attempts: 10,
  async run(_, { memory, sessionId }) {
    const owner = await memory.update('invoice', (current) => current ?? sessionId);
    return { owner, place: await memory.update('claims', (count = 0) => count + 1) };
  },
});
const client = scriptedClient(({ messages }) => messages[2]?.message.content ?? { calls: [{ name: 'claim' }] });
const model = { provider: 'test', name: 'a' };

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });
const worker = await createLoopWorker({
  loops: [defineLoop({ name: 'agent', model, client, tools: [claim], memory: { scope: () => 'acme' } })],
  connection: await NativeConnection.connect({ address }),
  workflowBundle: { codePath: process.env.TEST_WORKFLOW_BUNDLE },
  taskQueue,
  files,
});
process.on('disconnect', () => process.exit(1));
process.send('ready');
await worker.run();
