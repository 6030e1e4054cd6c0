import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import type { DataConverter } from '@temporalio/common';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { z } from 'zod';
import { defineLoop, defineTool, SessionClient, type LogEntry, type Loop, type Session } from '../../src/index.js';
import { scriptedClient } from '../../src/testing/index.js';
import { createLoopWorker, type LoopWorkerOptions } from '../../src/worker/index.js';
import { startProvider } from './provider.js';

export const ADDRESS = z.string().parse(process.env.TEST_TEMPORAL_ADDRESS);
export const WORKFLOW_BUNDLE = { codePath: z.string().parse(process.env.TEST_WORKFLOW_BUNDLE) };
export const MODEL = { provider: 'test', name: 'model-a' };

/** A loop named `agent` with whatever is not given filled in. */
export function loopOf({ script = () => 'Hello.', ...options }: any = {}): Loop<any, any> {
  return defineLoop({ name: 'agent', model: MODEL, client: scriptedClient(script), ...options }) as any;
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

export function aborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
}

/** Gives each test of a file a task queue on the shared server, and clears away what the test started. */
export function useWorld({ dataConverter }: { dataConverter?: DataConverter } = {}) {
  let connection: Connection;
  let native: NativeConnection;
  let workers: (() => Promise<unknown>)[] = [];
  let cleanups: (() => unknown)[] = [];

  const world = {
    taskQueue: '',
    client: undefined as unknown as Client,
    sessions: undefined as unknown as SessionClient,
    get native() {
      return native;
    },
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

    /** Makes a worker in this process that does not poll yet. */
    async prepareWorker(loops: Loop<any, any> | Loop<any, any>[], options: Partial<LoopWorkerOptions> = {}) {
      // One connection takes only one worker for a task queue.
      const own = await NativeConnection.connect({ address: ADDRESS });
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
      const file = fileURLToPath(new URL('worker-process.js', import.meta.url));
      const child = fork(file, [JSON.stringify({ taskQueue: world.taskQueue, ...settings })], {
        execArgv: [],
        env: process.env,
      });
      const exited = once(child, 'exit');
      const kill = (signal: NodeJS.Signals = 'SIGKILL') => (child.kill(signal), exited);
      workers.push(kill);
      await Promise.race([once(child, 'message'), exited.then(() => Promise.reject(new Error('The worker exited')))]);
      return { pid: child.pid!, kill, exited };
    },

    /** Every run of a session, oldest first, with its history. */
    async runsOf(session: { id: string }) {
      const runs = [];
      let runId: string | undefined = (await world.handle(session).describe()).runId;
      while (runId) {
        const history: any = await world.client.workflow.getHandle(session.id, runId).fetchHistory();
        runs.unshift({ runId, history });
        runId = history.events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
      }
      return runs;
    },

    workflows: (type: string) =>
      collect(world.client.workflow.list({ query: `TaskQueue = '${world.taskQueue}' AND WorkflowType = '${type}'` })),
  };

  beforeAll(async () => {
    const telemetryOptions = { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } as const;
    Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions });
    [connection, native] = await Promise.all([
      Connection.connect({ address: ADDRESS }),
      NativeConnection.connect({ address: ADDRESS }),
    ]);
    world.client = new Client({ connection, dataConverter });
  });
  beforeEach(() => {
    world.taskQueue = `queue-${randomUUID()}`;
    world.sessions = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 30_000 });
    [workers, cleanups] = [[], []];
  });
  afterEach(async () => {
    await world.stopWorkers();
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
  afterAll(async () => {
    await connection.close();
    await native.close();
  });
  return world;
}
