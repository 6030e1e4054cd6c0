import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, beforeEach, test } from '@jest/globals';
import { Client, Connection, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import type { DataConverter } from '@temporalio/common';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { z } from 'zod';
import { defineLoop, defineTool, SessionClient, type LogEntry, type Loop, type Session } from '../../src/index.js';
import * as providers from '../../src/providers/index.js';
import { startDevServer, type DevServer, type DevServerOptions } from '../../src/server/dev-server.js';
import { scriptedClient } from '../../src/testing/index.js';
import { openCalls } from '../../src/testing/open-calls.js';
import { allEvents } from '../../src/store/history/events.js';
import { createLoopWorker, type LoopWorkerOptions } from '../../src/worker/index.js';
import { startProvider } from './provider.js';
import { remoteLoop } from './remote-loop.js';
import { serveTools, spawnWorker } from './remote-worker.js';
import { reuseWorkflowThreads } from './workflow-threads.js';

export const ADDRESS = z.string().parse(process.env.TEST_TEMPORAL_ADDRESS);
export const WORKFLOW_BUNDLE = { codePath: z.string().parse(process.env.TEST_WORKFLOW_BUNDLE) };
export const MODEL = { provider: 'test', name: 'model-a' };

reuseWorkflowThreads(WORKFLOW_BUNDLE.codePath);

/** A loop named `agent` with whatever is not given filled in. */
export function loopOf({ script = () => 'Hello.', ...options }: any = {}): Loop<any, any> {
  return defineLoop({ name: 'agent', model: MODEL, client: scriptedClient(script), ...options }) as any;
}

/** The loop that `spawnWorker` serves with the same settings, for a worker in this process. */
export function remoteLoopOf(settings: any): Loop<any, any> {
  return remoteLoop({ defineLoop, defineTool, providers }, settings);
}

/** A tool that takes any object. */
export function toolOf(name: string, run: (input: any, options: any) => unknown, options: any = {}) {
  return defineTool({ name, description: `The ${name} tool.`, input: z.looseObject({}), run, ...options });
}

/** A script that makes these calls for each user message, and then answers with their results, joined by ` | `. */
export function callsThenEchoes(...calls: { name: string; arguments?: any }[]) {
  return ({ messages }: any) => {
    const results = messages.slice(messages.findLastIndex((m: any) => m.message.role !== 'tool') + 1);
    return results.length > 0 ? results.map((m: any) => m.message.content).join(' | ') : { calls };
  };
}

/** Polls until `look` gives something truthy. */
export async function eventually<T>(look: () => T | Promise<T>, ms = 60_000): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + ms; Date.now() < deadline; await sleep(40)) {
    const seen = await look();
    if (seen) return seen;
  }
  throw new Error(`Never came true: ${look}`);
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function entriesOf(session: Session<any>, type?: LogEntry['type']): Promise<any[]> {
  return (await collect(session.log())).filter((entry) => !type || entry.type === type);
}

export async function pendingOf(session: Session<any>, count = 1) {
  return eventually(async () => {
    const { pending } = await session.status();
    return pending.length === count ? pending : undefined;
  });
}

export function gate<T = void>() {
  let open!: (value: T) => void;
  return { opened: new Promise<T>((resolve) => (open = resolve)), open };
}

/** A model that answers when the test lets it. */
export function heldModel() {
  const [asked, done] = [gate(), gate()];
  return { asked: asked.opened, finish: done.open, script: async () => (asked.open(), await done.opened, 'At last') };
}

export function aborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
}

/** The SDK's retries, but for an answer that is too large: one that is still due when the connection closes would throw. */
export function retrying() {
  const usual = defaultGrpcRetryOptions();
  return makeGrpcRetryInterceptor({
    ...usual,
    retryableDecider: (attempt, status) =>
      !/larger than max/.test(status.details) && usual.retryableDecider(attempt, status),
  });
}

/** What a test acts on: a task queue of its own, with clients, and the workers and providers that the test starts. */
function createWorld(dataConverter?: DataConverter) {
  let workers: (() => Promise<unknown>)[] = [];
  let cleanups: (() => unknown)[] = [];
  const { interceptor, cancelAll } = openCalls();

  const world = {
    address: ADDRESS,
    taskQueue: '',
    client: undefined as unknown as Client,
    native: undefined as unknown as NativeConnection,
    sessions: undefined as unknown as SessionClient,
    /** Only with `ownServer`. */
    server: undefined as unknown as DevServer,
    /** A new session of the loop `agent`. */
    session: (options: any = {}) =>
      world.sessions.session<any>(`session-${randomUUID()}`, { loop: 'agent', ...options }),
    handle: (session: { id: string }) => world.client.workflow.getHandle(session.id),
    defer: (cleanup: () => unknown) => void cleanups.push(cleanup),

    async provider(script: Parameters<typeof startProvider>[0]) {
      const provider = await startProvider(script);
      world.defer(() => provider.close());
      return provider;
    },

    async tools(answer: Parameters<typeof serveTools>[0]) {
      const tools = await serveTools(answer);
      world.defer(tools.close);
      return tools;
    },

    /** Makes a worker in this process that does not poll yet. */
    async prepareWorker(loops: Loop<any, any> | Loop<any, any>[], options: Partial<LoopWorkerOptions> = {}) {
      // One connection takes only one worker for a task queue.
      const own = await NativeConnection.connect({ address: world.address });
      const worker = await createLoopWorker({
        loops: [loops].flat(),
        connection: own,
        taskQueue: world.taskQueue,
        workflowBundle: WORKFLOW_BUNDLE,
        dataConverter,
        shutdownGraceTime: 0,
        progressPaceMs: 50,
        ...options,
      });
      const start = () => {
        const running = worker.run().finally(() => own.close());
        const stop = () => {
          if (worker.getState() === 'RUNNING') worker.shutdown();
          return running;
        };
        workers.push(stop);
        return { stop };
      };
      return { start };
    },

    /** Starts a worker in this process, beside any others. */
    async addWorker(loops: Loop<any, any> | Loop<any, any>[], options: Partial<LoopWorkerOptions> = {}) {
      return (await world.prepareWorker(loops, options)).start();
    },

    async stopWorkers() {
      await Promise.all(workers.splice(0).map((stop) => stop()));
    },

    /** Replaces all workers with one. */
    async deploy(loops: Loop<any, any> | Loop<any, any>[], options: Partial<LoopWorkerOptions> = {}) {
      await world.stopWorkers();
      return world.addWorker(loops, options);
    },

    /** Starts `worker-process.js`, whose model and tools are served by the test. */
    async spawnWorker(settings: Record<string, unknown>) {
      const worker = spawnWorker({ address: world.address, taskQueue: world.taskQueue, ...settings });
      workers.push(worker.kill);
      await worker.ready;
      return worker;
    },

    /** Every run of a session, oldest first, with its history. */
    async runsOf(session: { id: string }) {
      const runs = [];
      let runId: string | undefined = (await world.handle(session).describe()).runId;
      while (runId) {
        const run = await world.client.workflow.getHandle(session.id, runId).describe();
        const history: any = { events: await allEvents({ client: world.client, timeoutMs: 30_000 }, run) };
        runs.unshift({ runId, history });
        runId = history.events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
      }
      return runs;
    },

    /** The messages of the workflow tasks that failed, in any run of a session. */
    async taskFailures(session: { id: string }): Promise<string[]> {
      return (
        (await world.runsOf(session))
          .flatMap(({ history }) => history.events)
          .flatMap((event) => event.workflowTaskFailedEventAttributes?.failure?.message ?? [])
          // The server turns down a task that closes a run while a signal is waiting, and has it done again.
          .filter((message) => message !== 'UnhandledCommand')
      );
    },

    workflows: (type: string) =>
      collect(world.client.workflow.list({ query: `TaskQueue = '${world.taskQueue}' AND WorkflowType = '${type}'` })),
  };

  return {
    world,
    async connect() {
      const { address } = world;
      const [connection, native] = await Promise.all([
        Connection.connect({
          address,
          interceptors: [retrying(), interceptor],
        }),
        NativeConnection.connect({ address }),
      ]);
      world.native = native;
      world.client = new Client({ connection, dataConverter });
    },
    begin() {
      world.taskQueue = `queue-${randomUUID()}`;
      world.sessions = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 30_000 });
      [workers, cleanups] = [[], []];
    },
    async clear() {
      await world.stopWorkers();
      for (const cleanup of cleanups.reverse()) await cleanup();
    },
    async disconnect() {
      await world.client.connection.close();
      cancelAll();
      await world.native.close();
    },
  };
}

export type World = ReturnType<typeof createWorld>['world'];

interface WorldOptions {
  dataConverter?: DataConverter;
}

/** Gives each test of a file a task queue on the shared server, and clears away what the test started. */
export function useWorld({ dataConverter }: WorldOptions = {}): World {
  const { world, connect, begin, clear, disconnect } = createWorld(dataConverter);
  beforeAll(() => {
    const telemetryOptions = { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } as const;
    Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions });
    return connect();
  });
  beforeEach(begin);
  afterEach(clear);
  afterAll(disconnect);
  return world;
}

interface ConcurrentOptions extends WorldOptions {
  /** Starts a server for this test alone, which it may freeze or kill. */
  ownServer?: true | DevServerOptions;
}

const CONCURRENT_TIMEOUT_MS = 240_000;

/**
 * Declares a test that runs beside the others of its `describe`, in a world of its own. It suits tests that mostly wait.
 * The file must also call `useWorld`, which sets up Temporal's runtime.
 */
export function concurrentTest(name: string, run: (world: World) => Promise<void>, options: ConcurrentOptions = {}) {
  const inOwnWorld = async () => {
    const { world, connect, begin, clear, disconnect } = createWorld(options.dataConverter);
    if (options.ownServer) {
      world.server = await startDevServer(options.ownServer === true ? {} : options.ownServer);
      world.address = world.server.address;
    }
    await connect();
    begin();
    try {
      await run(world);
    } finally {
      await clear();
      await disconnect();
      await world.server?.stop();
    }
  };
  test.concurrent(name, inOwnWorld, CONCURRENT_TIMEOUT_MS);
}
