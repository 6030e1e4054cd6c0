import { spawn } from 'node:child_process';
import { mkdir } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '@temporalio/client';
import { msToTs } from '@temporalio/common';
import getPort from 'get-port';
import { errorText } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';
import { findTemporalCli, type ProgressOptions } from './find-cli.js';
import { registerSearchAttributes } from './search-attributes.js';
import { directoryStore } from '../files/directory.js';
import { FILES_NOTE } from '../session/protocol/files-note.js';

/** Temporal's dynamic settings by key. A duration is a string such as `'1s'`. */
type DynamicConfig = Record<string, string | number | boolean>;

export interface DevServerOptions extends ProgressOptions {
  /** A SQLite file, made if need be. Default: the data lives in memory. */
  dbFile?: string;
  /** The directory of a file store, which the clients and workers of the `default` namespace then find unaided. */
  files?: string;
  /** The gRPC port. Default: a free one. */
  port?: number;
  /** Whether to serve the web UI, on a free port. Default: false. */
  ui?: boolean;
  /** The port on which to serve Prometheus metrics. Default: a free one. */
  metricsPort?: number;
  /** False keeps Temporal's default settings, which are slower. Default: true. */
  tuned?: boolean;
  /** These settings override the tuning. */
  dynamicConfig?: DynamicConfig;
}

export interface DevServer {
  address: string;
  uiUrl?: string;
  pid: number;
  /** Resolves when the process has ended, for whatever reason. */
  exited: Promise<void>;
  /** Resolves when the port and the file are free. It is harmless if the server has ended. */
  stop: () => Promise<void>;
}

const HOST = '127.0.0.1';
const START_ATTEMPTS = 3;
const START_TIMEOUT_MS = 60_000;
const STOP_GRACE_MS = 2_000;
const NAMESPACE_REFRESH_MS = 250;
const RETENTION = '3650 days';

const ALWAYS: DynamicConfig = {
  // The check sends the cluster's id and version to Temporal Technologies.
  'frontend.enableServerVersionCheck': false,
  'system.namespaceCacheRefreshInterval': `${NAMESPACE_REFRESH_MS}ms`,
};

const TUNING: DynamicConfig = {
  // Otherwise a task that is sent to a worker just as it stops is dropped, and has to time out.
  'frontend.enableCancelWorkerPollsOnShutdown': true,
  // A dev server has one shard, which by default looks for new tasks at most 20 times a second.
  'history.transferProcessorMaxPollRPS': 1000,
  'system.enableActivityEagerExecution': true,
  // With one partition, workers take tasks in turn. With the default four, one may be passed over until its polls expire.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  // By default a workflow that is in a task holds one query and refuses the next, which the SDK retries a second later.
  'history.MaxBufferedQueryCount': 100,
  // Otherwise deleting a closed workflow waits until its close task is acknowledged, which is done every 30 seconds.
  'history.transferProcessorEnsureCloseBeforeDelete': false,
};

/**
 * Starts Temporal's dev server on loopback and returns when it is ready for use. It ends with this process at the
 * latest, unless a signal kills this process alone. Throws `no_server`.
 */
export async function startDevServer(options: DevServerOptions = {}): Promise<DevServer> {
  const cli = await findTemporalCli(options);
  for (let attempt = 1; ; attempt++) {
    try {
      return await start(cli, options);
    } catch (error) {
      // A port that was free when it was picked can be taken before the server binds it.
      if (attempt === START_ATTEMPTS || !errorText(error).includes('address already in use')) throw error;
    }
  }
}

async function start(cli: string, options: DevServerOptions): Promise<DevServer> {
  const { dbFile, ui = false, tuned = true, metricsPort, dynamicConfig } = options;
  const port = options.port ?? (await getPort({ host: HOST }));
  const uiPort = ui ? await getPort({ host: HOST }) : undefined;
  const address = `${HOST}:${port}`;
  const settings = Object.entries({ ...ALWAYS, ...(tuned && TUNING), ...dynamicConfig });
  if (dbFile) await mkdir(dirname(dbFile), { recursive: true });

  const { listening, pid, exited, stop } = launch(cli, [
    ...['server', 'start-dev', `--ip=${HOST}`, `--port=${port}`, '--log-level=error'],
    uiPort ? `--ui-port=${uiPort}` : '--headless',
    ...(metricsPort ? [`--metrics-port=${metricsPort}`] : []),
    ...(dbFile ? [`--db-filename=${dbFile}`] : []),
    ...settings.map(([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`),
  ]);
  try {
    await listening;
    await prepareNamespace(address, options.files);
  } catch (error) {
    await stop();
    const where = dbFile ? `${address} with ${dbFile}` : address;
    throw new LongloopError('no_server', `Temporal's dev server did not start on ${where}: ${errorText(error)}`);
  }
  return { address, ...(uiPort && { uiUrl: `http://${HOST}:${uiPort}` }), pid, exited, stop };
}

/** `listening` resolves when the process prints its banner. An answer on the port would prove nothing: it could be another server's. */
function launch(
  cli: string,
  args: string[],
): Pick<DevServer, 'pid' | 'exited' | 'stop'> & { listening: Promise<void> } {
  const child = spawn(cli, args, { stdio: ['ignore', 'pipe', 'pipe'], windowsHide: true });
  const kill = (): void => void child.kill('SIGKILL');
  process.once('exit', kill);

  let complaint = '';
  child.on('error', (error) => (complaint = error.message));
  // Both streams are kept, because the web UI reports a taken port on stdout.
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => (complaint = (complaint + text).slice(-1000)));
  }
  const exited = new Promise<void>((resolve) => {
    child.once('close', () => {
      process.off('exit', kill);
      resolve();
    });
  });

  const listening = new Promise<void>((resolve, reject) => {
    createInterface(child.stdout).on('line', (line) => {
      if (line.includes('Server:')) resolve();
    });
    void exited.then(() => {
      reject(new Error(complaint.trim() || `${cli} ended without a word`));
    });
    setTimeout(reject, START_TIMEOUT_MS, new Error(`${cli} was not ready after a minute`)).unref();
  });

  // A graceful stop waits for clients' long polls, so a kill follows soon. SQLite keeps every committed write.
  const stop = async (): Promise<void> => {
    child.kill('SIGTERM');
    const timer = setTimeout(kill, STOP_GRACE_MS);
    await exited;
    clearTimeout(timer);
  };
  return { listening, pid: child.pid ?? NaN, exited, stop };
}

/**
 * Extends the retention, which is one day and has no flag, registers the search attributes, and says where the file
 * store is. All is done at every start, so that a database from an earlier release gets them too.
 */
async function prepareNamespace(address: string, files?: string): Promise<void> {
  const note = files && { [FILES_NOTE.path]: resolve(files), [FILES_NOTE.id]: await directoryStore(files).id() };
  const connection = await Connection.connect({ address });
  try {
    await connection.withDeadline(Date.now() + START_TIMEOUT_MS, async () => {
      await connection.workflowService.updateNamespace({
        namespace: 'default',
        ...(note && { updateInfo: { data: note } }),
        // eslint-disable-next-line @typescript-eslint/no-deprecated -- the SDK exports no other maker of a Duration
        config: { workflowExecutionRetentionTtl: msToTs(RETENTION) },
      });
      await registerSearchAttributes(connection, 'default');
    });
  } finally {
    await connection.close();
  }
  // The server works from a cached copy of the namespace, so the changes count only once that is refreshed.
  await sleep(NAMESPACE_REFRESH_MS);
}
