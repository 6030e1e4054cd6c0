import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import {
  DefaultLogger,
  NativeConnection,
  Runtime,
  type ActivityInterceptorsFactory,
  type WorkflowBundleOption,
} from '@temporalio/worker';
import { z } from 'zod';
import { SessionClient } from '../client/session-client.js';
import type { BuildOptions } from '../definition/loop/build.js';
import { startDevServer, type DevServer, type DevServerOptions } from '../server/dev-server.js';
import { registerSearchAttributes } from '../server/search-attributes.js';
import { LongloopError } from '../session/errors.js';
import { createLoopWorker, type LoopWorkerOptions } from '../worker/create-worker.js';
import { bundleLoopWorkflows } from '../worker/workflow-bundle.js';
import { directoryStore } from '../files/directory.js';
import { openCalls } from './open-calls.js';

/** The options of `createLoopWorker`, except those that the test kit sets. */
export type TestWorkerOptions = Omit<LoopWorkerOptions, keyof BuildOptions | 'connection' | 'namespace'>;

const taken = z.never('is set by the test kit').optional();
export const testWorkerOptions = z
  .looseObject({ loops: taken, retained: taken, runtimes: taken, connection: taken, namespace: taken })
  .optional();

export interface RunningWorker {
  /** Aborts the worker's tools and waits for it to end. Rejects if the worker failed. */
  stop(): Promise<void>;
}

/** Longer than the default, since tests often share a busy machine. */
export const CLIENT_TIMEOUT_MS = 30_000;
const RETRY_MS = 100;

type Server = Pick<DevServer, 'address' | 'stop'>;

/** A server, connections to it, and a workflow bundle and a file store that all of its workers share. */
export class Stage {
  readonly #server: Server;
  readonly #link: Link;
  readonly #native: NativeConnection;
  readonly #options: TestWorkerOptions;

  private constructor(server: Server, link: Link, native: NativeConnection, options: TestWorkerOptions) {
    this.#server = server;
    this.#link = link;
    this.#native = native;
    this.#options = options;
  }

  /** `where` is the address of a server that is already running, or the options of an in-memory one to start. */
  static async open(options: TestWorkerOptions, where?: string | DevServerOptions): Promise<Stage> {
    quietenTemporal();
    const bundled = await withBundle(options);
    const directory = join(tmpdir(), `longloop-files-${randomUUID()}`);
    const started = typeof where === 'string' ? undefined : await startDevServer({ ...where, files: directory });
    const server = {
      address: started?.address ?? (where as string),
      async stop() {
        await started?.stop();
        await rm(directory, { recursive: true, force: true, maxRetries: 3 });
      },
    };
    try {
      const { address } = server;
      const withFiles = { ...bundled, files: options.files ?? directoryStore(directory) };
      return new Stage(server, await connect(address), await NativeConnection.connect({ address }), withFiles);
    } catch (error) {
      await server.stop();
      throw error;
    }
  }

  get address(): string {
    return this.#server.address;
  }

  clients(namespace: string): { client: Client; sessions: SessionClient } {
    const { dataConverter, taskQueue, searchAttributes, files } = this.#options;
    const client = new Client({ connection: this.#link.connection, namespace, dataConverter });
    return {
      client,
      sessions: new SessionClient(client, { taskQueue, searchAttributes, files, timeoutMs: CLIENT_TIMEOUT_MS }),
    };
  }

  /** `outermost` wraps the user's own activity interceptors. */
  async startWorker(
    namespace: string,
    build: BuildOptions,
    outermost: readonly ActivityInterceptorsFactory[] = [],
  ): Promise<RunningWorker> {
    const { interceptors, searchAttributes } = this.#options;
    if (searchAttributes) await registerSearchAttributes(this.#link.connection, namespace);
    const worker = await createLoopWorker({
      progressPaceMs: 50,
      shutdownGraceTime: 0,
      testClock: true,
      ...this.#options,
      ...build,
      interceptors: { ...interceptors, activity: [...outermost, ...(interceptors?.activity ?? [])] },
      connection: this.#native,
      namespace,
    });
    const running = worker.run();
    // `stop` reports the failure.
    running.catch(() => undefined);
    return {
      stop() {
        if (worker.getState() === 'RUNNING') worker.shutdown();
        return running;
      },
    };
  }

  /** Call it only after its workers have stopped. */
  async close(): Promise<void> {
    try {
      await Promise.all([this.#link.close(), this.#native.close()]);
    } finally {
      await this.#server.stop();
    }
  }
}

interface Link {
  readonly connection: Connection;
  close(): Promise<void>;
}

/**
 * A test may end with a request in flight. The SDK would retry it on the closed channel, which throws where nothing can
 * catch it, so retries stop one pause before the channel closes.
 */
async function connect(address: string): Promise<Link> {
  let isOpen = true;
  const { retryableDecider } = defaultGrpcRetryOptions();
  const retry = makeGrpcRetryInterceptor({
    delayFunction: () => RETRY_MS,
    retryableDecider: (attempt, status) => isOpen && retryableDecider(attempt, status),
  });
  const { interceptor, cancelAll } = openCalls();
  const connection = await Connection.connect({ address, interceptors: [retry, interceptor] }).catch(
    (cause: unknown) => {
      throw new LongloopError('no_server', `Cannot connect to Temporal at ${address}. Check that it runs.`, { cause });
    },
  );
  return {
    connection,
    async close() {
      isOpen = false;
      await sleep(RETRY_MS);
      await connection.close();
      cancelAll();
    },
  };
}

/** By default Temporal logs five times for each worker. A runtime that the user has set up is left as it is. */
function quietenTemporal(): void {
  if (Runtime._instance || Object.keys(Runtime.defaultOptions).length > 0) return;
  const telemetryOptions = { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } as const;
  Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions });
}

let plainBundle: Promise<WorkflowBundleOption> | undefined;

/** Returns the options with a ready workflow bundle, so that Temporal does not make a new one for each worker. */
async function withBundle(options: TestWorkerOptions): Promise<TestWorkerOptions> {
  if (options.workflowBundle) return options;
  const { bundlerOptions, interceptors: { workflowModules, ...interceptors } = {}, ...others } = options;
  const { payloadConverterPath, failureConverterPath } = options.dataConverter ?? {};
  const custom = {
    ...bundlerOptions,
    workflowInterceptorModules: workflowModules,
    payloadConverterPath,
    failureConverterPath,
    plugins: options.plugins,
  };
  const bundle = (): Promise<WorkflowBundleOption> => bundleLoopWorkflows(custom);
  const isPlain = Object.values(custom).every((value) => value === undefined);
  return { ...others, interceptors, workflowBundle: await (isPlain ? (plainBundle ??= bundle()) : bundle()) };
}
