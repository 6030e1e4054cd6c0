import { Client } from '@temporalio/client';
import { Runtime, type WorkerOptions } from '@temporalio/worker';
import type { FileStore } from '../files/store.js';
import { errorText } from '../messages/text.js';
import { sweepIfDue } from '../operations/deletion/file-sweep.js';

type Place = Pick<WorkerOptions, 'connection' | 'namespace' | 'dataConverter' | 'taskQueue'> & { files?: FileStore };

const ASK_EVERY_MS = 15 * 60_000;
const REQUEST_MS = 30_000;

/** Has a worker take part in the daily sweep of its file store, until the function that this returns is called. */
export function startSweeping({ connection, namespace, dataConverter, taskQueue, files }: Place): () => void {
  const stop = new AbortController();
  let client: Client | undefined;
  const timer = setInterval(() => {
    client ??= new Client({ connection, namespace, dataConverter });
    const { logger } = Runtime.instance();
    sweepIfDue({ client, files, taskQueue, timeoutMs: REQUEST_MS, searchAttributes: false }, stop.signal).then(
      (swept) => {
        if (swept) logger.info('Swept the file store', { ...swept });
      },
      (error: unknown) => {
        if (!stop.signal.aborted) logger.warn('A sweep of the file store failed', { error: errorText(error) });
      },
    );
  }, ASK_EVERY_MS).unref();
  return () => {
    clearInterval(timer);
    stop.abort();
  };
}
