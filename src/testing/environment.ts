import type { Client } from '@temporalio/client';
import { z } from 'zod';
import type { SessionClient } from '../client/session-client.js';
import { Build, type BuildOptions } from '../definition/build.js';
import { LongloopError, parseInput } from '../session/errors.js';
import { Stage, testWorkerOptions, type RunningWorker, type TestWorkerOptions } from './stage.js';

export interface TestEnvironmentOptions extends BuildOptions {
  /** For `createLoopWorker`. The clients take its `taskQueue` and `dataConverter` too. */
  readonly worker?: TestWorkerOptions;
}

export interface TestEnvironment {
  readonly sessions: SessionClient;
  readonly client: Client;
  /** Of the server, whose namespace is `default`: for workers of your own, or the CLI. */
  readonly address: string;
  /** Replaces the worker with one that has these loops. Running tools are aborted. A bad build replaces nothing. */
  deploy(build: BuildOptions): Promise<void>;
  /** Stops the worker and the server, whose data is gone with it. Harmless when repeated. */
  close(): Promise<void>;
}

const NAMESPACE = 'default';

/** Starts an in-memory Temporal dev server and a worker for these loops, in this process. */
export async function createTestEnvironment(options: TestEnvironmentOptions): Promise<TestEnvironment> {
  parseInput('test environment options', z.looseObject({ worker: testWorkerOptions }), options);
  const { worker: workerOptions = {}, ...first } = options;
  await check(first);
  const stage = await Stage.open(workerOptions);

  let worker: RunningWorker | undefined;
  let closing: Promise<void> | undefined;
  let changes: Promise<unknown> = Promise.resolve();
  const replaceWorker = (build?: BuildOptions): Promise<void> => {
    const change = changes.then(async () => {
      if (build) await check(build);
      const old = worker;
      worker = undefined;
      await old?.stop();
      if (build) worker = await stage.startWorker(NAMESPACE, build);
    });
    changes = change.catch(() => undefined);
    return change;
  };

  const environment: TestEnvironment = {
    ...stage.clients(NAMESPACE),
    address: stage.address,
    async deploy(build) {
      if (closing) throw new LongloopError('no_server', 'The test environment is closed. Create another.');
      await replaceWorker(build);
    },
    close: () => (closing ??= replaceWorker().finally(() => stage.close())),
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
