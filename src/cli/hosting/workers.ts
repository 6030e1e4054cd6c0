import type { DataConverter } from '@temporalio/common';
import { DefaultLogger, NativeConnection, Runtime, Worker, type Logger, type LogLevel } from '@temporalio/worker';
import { errorText } from '../../messages/text.js';
import { createLoopWorker } from '../../worker/create-worker.js';
import { badInput } from '../exit.js';
import { jsonLogger } from '../render/json-logger.js';
import type { LoopFile } from './loop-file.js';
import { refuseUnknownNamespace, unreachable, type Server } from './server.js';
import { withProgress } from '../render/terminal.js';
import { PUBLISH_ACTIVITY } from '../../session/log/publication.js';
import { workflowBundle } from './workflow-bundle.js';
import { chosenStore } from './file-store.js';

const EMBEDDED_PACE_MS = 50;

interface Telemetry {
  /** Without it the worker logs nothing, and leaves the terminal to the command. */
  readonly logLevel?: LogLevel;
  /** Where Prometheus can scrape. */
  readonly metrics?: string;
}

function installRuntime({ logLevel, metrics }: Telemetry): Logger {
  const logger = logLevel ? jsonLogger(logLevel) : new DefaultLogger('ERROR', () => undefined);
  const telemetryOptions = {
    logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} },
    ...(metrics && { metrics: { prometheus: { bindAddress: metrics } } }),
  } as const;
  try {
    return Runtime.install({ logger, telemetryOptions, shutdownSignals: [] }).logger;
  } catch (error) {
    throw metrics ? badInput(`Cannot serve metrics on ${metrics}: ${errorText(error)}`) : error;
  }
}

/** Runs a worker for as long as `use` takes, and then until its running activities have finished. */
async function withWorker<T>(
  server: Server,
  telemetry: Telemetry,
  create: (connection: NativeConnection) => Promise<Worker>,
  use: (logger: Logger) => Promise<T>,
): Promise<T> {
  const logger = installRuntime(telemetry);
  const waitFor = <R>(label: string, work: () => Promise<R>): Promise<R> =>
    telemetry.logLevel ? work() : withProgress(label, work);
  const connection = await NativeConnection.connect(server.connection).catch((error: unknown) => {
    throw unreachable(server, error);
  });
  await refuseUnknownNamespace(connection, server.namespace);
  const worker = await waitFor('Starting a worker', () => create(connection));
  const running = worker.run();
  const using = use(logger);
  try {
    return await Promise.race([using, running.then(() => using)]);
  } finally {
    if (worker.getState() === 'RUNNING') worker.shutdown();
    await waitFor('Letting running work finish', () => running);
    await connection.close();
  }
}

export function withLoopWorker<T>(
  server: Server,
  { build, dataConverter, files }: LoopFile,
  telemetry: Telemetry,
  use: (logger: Logger) => Promise<T>,
): Promise<T> {
  const { namespace, taskQueue, searchAttributes, embedded } = server;
  const create = async (connection: NativeConnection): Promise<Worker> =>
    createLoopWorker({
      ...build,
      connection,
      namespace,
      taskQueue,
      dataConverter,
      workflowBundle: await workflowBundle(dataConverter),
      searchAttributes,
      files: await chosenStore(server.files, files),
      progressPaceMs: embedded && EMBEDDED_PACE_MS,
    });
  return withWorker(server, telemetry, create, use);
}

/** Runs a worker that only answers updates and queries. It takes no activity, so it can neither run nor block a session. */
export function withWorkflowWorker<T>(
  server: Server,
  dataConverter: DataConverter | undefined,
  use: () => Promise<T>,
): Promise<T> {
  const { namespace, taskQueue } = server;
  const ignored = { fn: () => undefined };
  const create = async (connection: NativeConnection): Promise<Worker> =>
    Worker.create({
      connection,
      namespace,
      taskQueue,
      dataConverter,
      workflowBundle: await workflowBundle(dataConverter),
      activities: { [PUBLISH_ACTIVITY]: (publication: unknown) => Promise.resolve(publication) },
      enableNonLocalActivities: false,
      sinks: {
        longloop: { origin: ignored, record: ignored, values: ignored, nudge: ignored, exchangeEnded: ignored },
      },
      stickyQueueScheduleToStartTimeout: '1 second',
    });
  return withWorker(server, {}, create, use);
}
