// A worker to be killed. Its model is the test's loopback provider, and each tool call is a request to the test.
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { z } from 'zod';
import { defineLoop, defineTool } from '../../dist/src/index.js';
import * as providers from '../../dist/src/providers/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';

const {
  taskQueue,
  protocol = 'openaiCompatible',
  modelUrl,
  toolsUrl,
  limits,
  housekeeping,
  options,
} = JSON.parse(process.argv[2]);

function remoteTool(name, options) {
  const run = async (input, { idempotencyKey }) => {
    const body = JSON.stringify({ name, input, idempotencyKey, pid: process.pid });
    return (await globalThis.fetch(toolsUrl, { method: 'POST', body })).text();
  };
  return defineTool({ name, description: name, input: z.looseObject({}), run, ...options });
}

const common = {
  client: providers[protocol]({ baseURL: modelUrl, apiKey: 'loopback-secret-4f9a1c' }),
  model: { provider: 'test', name: 'model-a' },
  tools: [
    remoteTool('pay'),
    remoteTool('charge', { idempotent: true }),
    remoteTool('ask', { approval: true, approvalTimeout: '4s' }),
  ],
  limits,
};
const helper = defineLoop({ ...common, name: 'helper', description: 'Helps.', system: 'helper' });

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });
const connection = await NativeConnection.connect({ address: process.env.TEST_TEMPORAL_ADDRESS });
const worker = await createLoopWorker({
  loops: [defineLoop({ ...common, name: 'agent', delegates: [helper] })],
  connection,
  taskQueue,
  housekeeping,
  workflowBundle: { codePath: process.env.TEST_WORKFLOW_BUNDLE },
  ...options,
});
process.on('disconnect', () => process.exit(1));
process.send('ready');
await worker.run();
process.exit(0);
