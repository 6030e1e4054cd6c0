/** The process in which `longloop dev` runs one version of the loop file. `WorkerProcess` starts and controls it. */
import { once } from 'node:events';
import { EXIT } from '../../exit.js';
import { loadLoopFile } from '../loop-file.js';
import { reportingErrors, runAsProcess } from '../../process.js';
import { serve, type ServeOptions } from '../serving.js';
import type { Report } from './worker-process.js';

const { file, options } = JSON.parse(process.argv[2] ?? '') as { file: string; options: ServeOptions };

function report(message: Report): void {
  process.send?.(message);
}

// A terminal sends Ctrl-C to both processes. `dev` decides what it means, and this process does not outlive `dev`.
process.on('SIGINT', () => undefined);
process.on('disconnect', () => process.exit(EXIT.interrupted));

await runAsProcess(() =>
  reportingErrors(async () => {
    const loopFile = await loadLoopFile(file, (path) => {
      report({ type: 'imported', path });
    });
    report({ type: 'loaded' });
    await once(process, 'message');

    // The worker may be handed a tool call as soon as it exists, so from here on SIGTERM waits for running tools.
    const stop = new AbortController();
    process.on('SIGTERM', () => {
      stop.abort();
    });
    await serve(loopFile, options, 'always', (_server, loops) => {
      report({ type: 'ready', hasClientExports: (loopFile.dataConverter ?? loopFile.files) !== undefined, loops });
      return stop.signal;
    });
    return EXIT.ok;
  }),
);
