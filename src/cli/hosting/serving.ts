import type { LogLevel } from '@temporalio/worker';
import type { LoopFile } from './loop-file.js';
import type { ServerOptions } from '../options.js';
import { withServer, type Server, type UseEmbedded } from './server.js';
import { whenAborted } from '../signals.js';
import { withLoopWorker } from './workers.js';

export interface ServeOptions extends ServerOptions {
  readonly logLevel: Lowercase<LogLevel>;
  readonly metrics?: string;
}

/** Runs a worker for the file's loops. `onReady` is called once it polls, and returns the signal that stops it. */
export function serve(
  loopFile: LoopFile,
  options: ServeOptions,
  useEmbedded: UseEmbedded,
  onReady: (server: Server, loops: string[]) => AbortSignal,
): Promise<void> {
  const loops = loopFile.build.loops.map(({ name }) => name);
  const telemetry = { logLevel: options.logLevel.toUpperCase() as LogLevel, metrics: options.metrics };
  return withServer(options, useEmbedded, (server) =>
    withLoopWorker(server, loopFile, telemetry, async (logger) => {
      const stop = onReady(server, loops);
      const { connection, namespace, taskQueue } = server;
      logger.info('Worker ready', { address: connection.address, namespace, taskQueue, loops });
      await whenAborted(stop);
      logger.info('Stopping once running tools have finished');
    }),
  );
}
