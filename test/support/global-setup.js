import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { startDevServer } from '../../dist/src/server/dev-server.js';

const dynamicConfig = {
  // By default a run that rolls over within a second of its start waits out that second.
  'history.workflowIdReuseMinimalInterval': '0s',
  // Temporal's default, which the tuning raises and clients must cope with.
  'history.MaxBufferedQueryCount': 1,
};

/** One server and one workflow bundle serve all tests, each of which has a task queue of its own. */
export default async function setUp() {
  const directory = await mkdtemp(join(tmpdir(), 'longloop-test-'));
  const workflowsPath = fileURLToPath(new URL('../../dist/workflows/index.js', import.meta.url));
  const [server, { code }] = await Promise.all([
    startDevServer({ dynamicConfig }),
    bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') }),
  ]);
  process.env.TEST_TEMPORAL_ADDRESS = server.address;
  process.env.TEST_WORKFLOW_BUNDLE = join(directory, 'workflows.js');
  await writeFile(process.env.TEST_WORKFLOW_BUNDLE, code);
  globalThis.testResources = { server, directory };
}
