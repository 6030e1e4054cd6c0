// A worker that kills itself at one point on the way from a tool's return to the entry that names its attachment.
import { Buffer } from 'node:buffer';
import { appendFileSync } from 'node:fs';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { z } from 'zod';
import { directoryStore } from '../../dist/src/files/index.js';
import { defineLoop, defineTool, toolContent } from '../../dist/src/index.js';
import { scriptedClient } from '../../dist/src/testing/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';

const { address, taskQueue, directory, ledger, idempotent, dieAt } = JSON.parse(process.argv[2]);
const reach = (point) => point === dieAt && process.kill(process.pid, 'SIGKILL');

const real = directoryStore(directory);
const files = {
  ...real,
  async put(key, bytes) {
    const what = key.endsWith('/owner') ? 'the note' : 'the object';
    reach(`before ${what}`);
    async function* watched() {
      for await (const piece of bytes) {
        yield piece;
        reach(`within ${what}`);
      }
    }
    await real.put(key, watched());
    reach(`after ${what}`);
  },
};

const data = Buffer.alloc(600_000, 'scan').toString('base64');
const scan = defineTool({
  name: 'scan',
  description: 'Scans.',
  input: z.object({}),
  idempotent,
  heartbeatTimeout: '3 s',
  run() {
    appendFileSync(ledger, 'x');
    return toolContent([{ type: 'inlineFile', mimeType: 'application/pdf', fileName: 'scan.pdf', data }]);
  },
});
const client = scriptedClient(({ messages }) => {
  if (messages.length === 1) return { calls: [{ name: 'scan' }] };
  reach('after the entry');
  return messages.at(-1).attachments?.[0].data === data ? 'Seen.' : 'Not seen.';
});

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });
const worker = await createLoopWorker({
  loops: [defineLoop({ name: 'agent', model: { provider: 'test', name: 'a' }, client, tools: [scan] })],
  connection: await NativeConnection.connect({ address }),
  workflowBundle: { codePath: process.env.TEST_WORKFLOW_BUNDLE },
  taskQueue,
  files,
});
process.on('disconnect', () => process.exit(1));
await worker.run();
