import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import type { SessionClient } from '../client/session-client.js';
import { Build, type BuildOptions } from '../definition/loop/build.js';
import type { Pending } from '../session/log/entries.js';
import { DEFAULT_TASK_QUEUE } from '../session/protocol/names.js';
import { LongloopError, parseInput } from '../session/errors.js';
import { CLIENT_TIMEOUT_MS, Stage, testWorkerOptions, type RunningWorker, type TestWorkerOptions } from './stage.js';
import { TestSessions } from './test-sessions.js';
import { clockOf, idOf, type AdvanceClock, type OpenWait, type SessionOrId } from './waits.js';

export interface TestEnvironmentOptions extends BuildOptions {
  /** The `host:port` of a running server to use. Default: an in-memory server is started. */
  readonly address?: string;
  /** A namespace of the server at `address`. Default: `default`. */
  readonly namespace?: string;
  /** Options for `createLoopWorker`. The clients use its `taskQueue`, `dataConverter`, `searchAttributes` and `files` too. */
  readonly worker?: TestWorkerOptions;
}

export interface TestEnvironment {
  readonly sessions: SessionClient;
  readonly client: Client;
  /** The server's address, for workers of your own or the CLI. */
  readonly address: string;
  /** Unless `worker` names one, it is `longloop`, or a new random one on a server that was given by `address`. */
  readonly taskQueue: string;
  /**
   * Waits until the session has a pending request that this method has not returned before, and returns it. Rejects if
   * the session closes first, or after `timeoutMs` (default: 30 s).
   */
  nextRequest(session: SessionOrId, options?: { timeoutMs?: number }): Promise<Pending>;
  /** Does the same for the waits of a session and its delegates. A question is a request. */
  nextWait(session: SessionOrId, options?: { timeoutMs?: number }): Promise<OpenWait>;
  /** Moves the clock of a session and its delegates ahead. Only a wait that has already begun comes nearer its end. */
  readonly advanceClock: AdvanceClock;
  /** Replaces the worker with one that has these loops. Running tools are aborted. A bad build replaces nothing. */
  deploy(build: BuildOptions): Promise<void>;
  /**
   * Stops the worker, and the server if this environment started it. It is harmless when repeated. Rejects if an
   * assertion failed in a scripted model and no call has thrown it yet.
   */
  close(): Promise<void>;
}

const environmentOptions = z
  .looseObject({
    address: z.string().min(1).optional(),
    namespace: z.string().min(1).optional(),
    worker: testWorkerOptions,
  })
  .refine(({ address, namespace }) => address ?? !namespace, { path: ['namespace'], error: 'it needs an address' });
const requestOptions = z.strictObject({ timeoutMs: z.number().positive().default(CLIENT_TIMEOUT_MS) });

/** Starts a worker for these loops in this process, and an in-memory Temporal dev server unless `address` names a server. */
export async function createTestEnvironment(options: TestEnvironmentOptions): Promise<TestEnvironment> {
  parseInput('test environment options', environmentOptions, options);
  const { address, namespace = 'default', worker: workerOptions = {}, ...first } = options;
  await check(first);
  // On a shared server, a worker on the usual task queue would take other people's sessions.
  const { taskQueue = address === undefined ? DEFAULT_TASK_QUEUE : `test-${randomUUID()}` } = workerOptions;
  const stage = await Stage.open({ ...workerOptions, taskQueue }, address);
  const { client, sessions } = stage.clients(namespace);
  const testSessions = new TestSessions(sessions);

  let worker: RunningWorker | undefined;
  let closing: Promise<void> | undefined;
  let changes: Promise<unknown> = Promise.resolve();
  const replaceWorker = (build?: BuildOptions): Promise<void> => {
    const change = changes.then(async () => {
      if (build) await check(build);
      const old = worker;
      worker = undefined;
      await old?.stop();
      if (build) worker = await stage.startWorker(namespace, build, [testSessions.interceptor]);
    });
    changes = change.catch(() => undefined);
    return change;
  };

  const environment: TestEnvironment = {
    client,
    sessions,
    address: stage.address,
    taskQueue,
    async nextRequest(session, waitOptions = {}) {
      const { timeoutMs } = parseInput('nextRequest options', requestOptions, waitOptions);
      return testSessions.nextRequest(idOf(session), timeoutMs);
    },
    async nextWait(session, waitOptions = {}) {
      const { timeoutMs } = parseInput('nextWait options', requestOptions, waitOptions);
      return testSessions.nextWait(idOf(session), timeoutMs);
    },
    advanceClock: clockOf({ client, sessions }),
    async deploy(build) {
      if (closing) throw new LongloopError('no_server', 'The test environment is closed. Create another.');
      await replaceWorker(build);
    },
    async close() {
      await (closing ??= replaceWorker().finally(() => stage.close()));
      testSessions.throwFailure();
    },
  };
  try {
    await environment.deploy(first);
  } catch (error) {
    await environment.close();
    throw error;
  }
  return environment;
}

/** Throws `invalid_definition`. */
function check(build: BuildOptions): Promise<void> {
  return new Build(build).close();
}
