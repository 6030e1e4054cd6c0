import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { directoryStore } from '../../dist/src/files/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';

/** Makes this forked process the worker of a loop with a workspace. It says when it is ready, and ends with its parent. */
export async function serveWithFiles(loop, { address, taskQueue, store, directory }) {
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
}
