// A worker whose loop a real agent runs, to be killed.
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import * as presets from '../../dist/src/acp/index.js';
import { directoryStore } from '../../dist/src/files/index.js';
import { defineLoop } from '../../dist/src/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';
import { bubblewrap } from '../../dist/src/workspace/index.js';

const { address, taskQueue, store, directory, preset, agent, model } = JSON.parse(process.argv[2]);
const loop = defineLoop({ name: 'agent', client: presets[preset](agent), model, workspace: { sandbox: bubblewrap() } });

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });
const worker = await createLoopWorker({
  loops: [loop],
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  files: directoryStore(store),
  workspaces: { directory },
  workflowBundle: { codePath: process.env.TEST_WORKFLOW_BUNDLE },
});
process.on('disconnect', () => process.exit(1));
process.send('ready');
await worker.run();
