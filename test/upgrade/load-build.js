import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

/** Loads a built checkout of longloop with its own copy of Temporal's SDK, since two copies in one process crash. */
export async function loadBuild(directory) {
  const require = createRequire(resolve(directory, 'package.json'));
  const load = (path) => import(pathToFileURL(resolve(directory, 'dist', path)).href);
  const worker = require('@temporalio/worker');
  const logger = new worker.DefaultLogger('ERROR');
  worker.Runtime.install({ logger, telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } });
  return {
    ...(await load('src/index.js')),
    ...(await load('src/worker/index.js')),
    ...(await load('src/testing/scripted-client.js')),
    ...(await load('src/server/dev-server.js')),
    /** For the modules that not every release has. */
    load,
    version: require('./package.json').version,
    z: require('zod').z,
    sdk: {
      worker,
      client: require('@temporalio/client'),
      activity: require('@temporalio/activity'),
      protos: require('@temporalio/common/lib/proto-utils'),
    },
    bundle: () => worker.bundleWorkflowCode({ workflowsPath: resolve(directory, 'dist/workflows/index.js'), logger }),
  };
}
