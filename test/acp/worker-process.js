// A worker whose loop an agent runs, to be killed or frozen.
import * as presets from '../../dist/src/acp/index.js';
import { defineLoop } from '../../dist/src/index.js';
import { bubblewrap } from '../../dist/src/workspace/index.js';
import { serveWithFiles } from '../support/serve-with-files.js';

const { address, taskQueue, store, directory, preset, agent, model, readOnly } = JSON.parse(process.argv[2]);
const workspace = { sandbox: bubblewrap({ readOnly }) };
const loop = defineLoop({ name: 'agent', client: presets[preset](agent), model, workspace });

await serveWithFiles(loop, { address, taskQueue, store, directory });
