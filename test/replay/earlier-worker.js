// A scenario's worker on an earlier release. `Stage.deployEarlier` forks it, since one process cannot load two builds.
import { loadBuild } from '../upgrade/load-build.js';
import { waitingLoop } from './parts.js';
import { Stage } from './stage.js';

process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
const [checkout, settings] = process.argv.slice(2);
const { address, name, options, workerOptions } = JSON.parse(settings);
const build = await loadBuild(checkout);
const { worker, client } = build.sdk;
const stage = new Stage({
  build,
  name,
  client: new client.Client({ connection: await client.Connection.connect({ address }) }),
  connection: await worker.NativeConnection.connect({ address }),
  workflowBundle: await build.bundle(),
});
const { waits, ...others } = options;
await stage.deploy({ ...(waits && waitingLoop(stage)), ...others }, workerOptions);
process.send('ready');
