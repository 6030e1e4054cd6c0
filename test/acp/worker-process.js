// A worker whose loop an agent runs, to be killed or frozen.
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import * as presets from '../../dist/src/acp/index.js';
import { directoryStore } from '../../dist/src/files/index.js';
import { defineLoop } from '../../dist/src/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';
import { bubblewrap } from '../../dist/src/workspace/index.js';

const { address, taskQueue, store, directory, preset, agent, model, readOnly } = JSON.parse(process.argv[2]);
const workspace = { sandbox: bubblewrap({ readOnly }) };
const loop = defineLoop({ name: 'agent', client: presets[preset](agent), model, workspace });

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
