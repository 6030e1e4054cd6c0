import { directoryStore } from '../../src/files/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { serve } from '../harness/serve.js';
import { connect } from './connect.js';
import { deferringLoops } from './deferring.js';
import { fileLoops } from './files.js';
import { benchLoops } from './loops.js';

await serve(async (settings) =>
  createLoopWorker({
    ...(await connect(settings, 'ERROR')),
    loops: [
      ...benchLoops(settings.providerUrl),
      ...fileLoops,
      ...(settings.taskQueue === 'toolkit' ? deferringLoops() : []),
    ],
    files: settings.files === undefined ? undefined : directoryStore(settings.files),
    progressPaceMs: settings.progressPaceMs,
    searchAttributes: settings.searchAttributes,
  }),
);
