import { hostname } from 'node:os';
import { Client, Connection, type ConnectionLike } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import type { NativeConnectionOptions } from '@temporalio/worker';
import { SessionClient } from '../../client/session-client.js';
import { errorText } from '../../messages/text.js';
import { hasEmbeddedServer, openEmbeddedServer, type EmbeddedServer } from '../../server/embedded.js';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { listWorkflows, memoIn } from '../../store/executions.js';
import { LongloopError } from '../../session/errors.js';
import { isNotFound } from '../../store/server-calls.js';
import { badInput, explain } from '../exit.js';
import type { ServerOptions } from '../options.js';
import { note, withProgress } from '../render/terminal.js';
import { chosenStore } from './file-store.js';
import type { LoopFile } from './loop-file.js';

/** Says whether a command with no configured address uses the embedded server. If not, it uses Temporal's default address. */
export type UseEmbedded = 'always' | 'if-present' | 'never';

export interface Server {
  readonly connection: NativeConnectionOptions & { readonly address: string };
  readonly namespace: string;
  readonly taskQueue: string;
  readonly searchAttributes?: boolean;
  /** The `--files` flag. */
  readonly files?: string;
  readonly embedded?: EmbeddedServer;
}

const DEFAULT_ADDRESS = 'localhost:7233';
const DEFAULT_NAMESPACE = 'default';
const CONNECT_MS = 5_000;
const ACTIVITY_TASKS = 2;

function configuration({ profile }: ServerOptions): ReturnType<typeof loadClientConnectConfig> {
  try {
    return loadClientConnectConfig({ profile });
  } catch (error) {
    // After its first line, a TOML error quotes the file, which may hold a key.
    throw badInput(`Cannot read the Temporal configuration: ${errorText(error).split('\n', 1).join('')}`);
  }
}

/** Finds the server for a command. Flags come first, then Temporal's variables, then its configuration file. */
export async function withServer<T>(
  options: ServerOptions,
  useEmbedded: UseEmbedded,
  use: (server: Server) => Promise<T>,
): Promise<T> {
  const { taskQueue, port, searchAttributes, files } = options;
  const configured = configuration(options);
  const address = port === undefined ? (options.address ?? configured.connectionOptions.address) : undefined;
  const namespace = options.namespace ?? (configured.namespace || DEFAULT_NAMESPACE);
  if (address || useEmbedded === 'never' || (useEmbedded === 'if-present' && !hasEmbeddedServer())) {
    const connection = { ...configured.connectionOptions, address: address || DEFAULT_ADDRESS };
    return use({ connection, namespace, taskQueue, searchAttributes, files });
  }

  if (namespace !== DEFAULT_NAMESPACE) {
    throw badInput(`The embedded server has no namespace "${namespace}". Name its server with --address.`);
  }
  const embedded = await withProgress('Starting the embedded server', () =>
    openEmbeddedServer({ port, onProgress: note }),
  );
  try {
    return await use({
      connection: { address: embedded.address },
      namespace,
      taskQueue,
      searchAttributes,
      files,
      embedded,
    });
  } finally {
    await embedded.release();
  }
}

export function unreachable({ connection }: Server, cause: unknown): LongloopError {
  return new LongloopError(
    'no_server',
    `Cannot connect to Temporal at ${connection.address} (${explain(cause).message}). ` +
      'Check that it runs, and check --address, TEMPORAL_ADDRESS or the profile.',
  );
}

/** Checks the namespace first, because later requests would report an unknown one as an unknown session. */
export async function refuseUnknownNamespace(connection: ConnectionLike, namespace: string): Promise<void> {
  try {
    await connection.withDeadline(Date.now() + CONNECT_MS, () =>
      connection.workflowService.describeNamespace({ namespace }),
    );
  } catch (error) {
    if (!isNotFound(error)) return;
    throw badInput(`The server has no namespace "${namespace}". Check --namespace, TEMPORAL_NAMESPACE or the profile.`);
  }
}

/** The server lists a killed worker for minutes. A worker's default identity is `pid@host`, so a local one can be checked. */
function mayBeAlive(identity: string): boolean {
  const [, pid, host] = /^(\d+)@(.*)$/.exec(identity) ?? [];
  try {
    return host !== hostname() || process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

export interface Connected {
  readonly server: Server;
  readonly sessions: SessionClient;
  /** Whether a worker with loops runs beside the embedded server. */
  readonly hasWorker: () => Promise<boolean>;
  /** Whether an earlier release last wrote the session, or with none named, any open one. Reading that takes a worker. */
  readonly hasLegacyRun: () => Promise<boolean>;
}

/** Undefined if there is no such session. It asks for the raw description, which needs no data converter. */
async function taskQueueOf({ workflowService, options }: Client, workflowId: string): Promise<string | undefined> {
  const request = { namespace: options.namespace, execution: { workflowId } };
  const described = await workflowService.describeWorkflowExecution(request).catch(() => undefined);
  return described?.executionConfig?.taskQueue?.name ?? undefined;
}

/**
 * Connects to the server. On the embedded one, a command about an existing session takes that session's task queue,
 * whatever `--task-queue` says, so that its temporary worker polls the right one.
 *
 * The connection is never closed. If a call were still in flight, the SDK would retry it and throw from a timer.
 */
export async function connect(server: Server, loopFile?: LoopFile, sessionId?: string): Promise<Connected> {
  const files = await chosenStore(server.files, loopFile?.files);
  const { namespace, searchAttributes } = server;
  const connection = await withProgress('Connecting', () =>
    Connection.connect({ ...server.connection, connectTimeout: CONNECT_MS }),
  ).catch((error: unknown) => {
    throw unreachable(server, error);
  });
  await refuseUnknownNamespace(connection, namespace);
  const client = new Client({ connection, namespace, dataConverter: loopFile?.dataConverter });
  const sessionsQueue = server.embedded && sessionId ? await taskQueueOf(client, sessionId) : undefined;
  const taskQueue = sessionsQueue ?? server.taskQueue;
  const hasLegacyRun = async (): Promise<boolean> => {
    const query = `WorkflowType = '${SESSION_WORKFLOW}' AND ${sessionId ? "ExecutionStatus != 'ContinuedAsNew'" : 'CloseTime IS NULL'}`;
    for await (const run of listWorkflows(
      { client, timeoutMs: CONNECT_MS },
      { query, taskQueue, workflowId: sessionId },
    )) {
      if (memoIn(run)?.v === 1) return true;
    }
    return false;
  };
  const hasWorker = async (): Promise<boolean> => {
    const request = { namespace, taskQueue: { name: taskQueue }, taskQueueType: ACTIVITY_TASKS };
    // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the client does not export this enum
    return (await connection.workflowService.describeTaskQueue(request)).pollers.some(({ identity }) =>
      mayBeAlive(identity ?? ''),
    );
  };
  return {
    server: { ...server, taskQueue },
    sessions: new SessionClient(client, { taskQueue, searchAttributes, files }),
    hasWorker,
    hasLegacyRun,
  };
}
