import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { SessionClient } from '../../src/index.js';
import { startDevServer } from '../../src/server/dev-server.js';
import { installPeer, PEER } from './install.js';
import type { Scratch } from './scratch.js';
import type { WorkerSettings } from './serve.js';
import { WorkerProcess } from './worker-process.js';

const WORKERS = {
  floor: {
    script: new URL('../workers/floor.js', import.meta.url),
    workflows: import.meta.resolve('../workers/floor-workflow.js'),
  },
  longloop: {
    script: new URL('../workers/longloop.js', import.meta.url),
    workflows: import.meta.resolve('longloop/workflows'),
  },
};

export type WorkerKind = keyof typeof WORKERS | 'peer';

export interface LabOptions {
  /** Tiny sizes, which show only that the benchmark works. */
  readonly quick: boolean;
  /** The executable of every worker. */
  readonly node: string;
  readonly scratch: Scratch;
  /** Where longloop's workers write CPU profiles, each under its task queue's name. */
  readonly profiles?: string;
}

/** One Temporal server on a SQLite file, and the workers that are started on it. */
export class Lab {
  readonly options: LabOptions;
  readonly client: Client;
  readonly #address: string;
  readonly #stopServer: () => Promise<void>;
  readonly #workers: WorkerProcess[] = [];
  static readonly #bundles = new Map<WorkerKind, string>();

  private constructor(options: LabOptions, client: Client, address: string, stopServer: () => Promise<void>) {
    this.options = options;
    this.client = client;
    this.#address = address;
    this.#stopServer = stopServer;
  }

  static async open(options: LabOptions, server: 'tuned' | 'default'): Promise<Lab> {
    const dbFile = options.scratch.file(`${randomUUID()}.db`);
    const { address, stop } = await startDevServer({ dbFile, tuned: server === 'tuned', onProgress: console.error });
    // A page of the peer's history is larger than gRPC takes by default.
    const connection = await Connection.connect({ address, channelArgs: { 'grpc.max_receive_message_length': -1 } });
    return new Lab(options, new Client({ connection }), address, stop);
  }

  size<T>(full: T, quick: T): T {
    return this.options.quick ? quick : full;
  }

  sessions(taskQueue: string): SessionClient {
    return new SessionClient(this.client, { taskQueue, timeoutMs: 60_000 });
  }

  async worker(kind: WorkerKind, settings: Omit<WorkerSettings, 'address'>): Promise<WorkerProcess> {
    const { node, profiles } = this.options;
    const profiled = profiles !== undefined && kind === 'longloop';
    const execArgv = profiled ? ['--cpu-prof', `--cpu-prof-dir=${profiles}/${settings.taskQueue}`] : [];
    const { script, bundle } = await this.#prepare(kind);
    const all = { ...settings, address: this.#address, bundle };
    const worker = await WorkerProcess.start(script, all, { execPath: node, execArgv });
    this.#workers.push(worker);
    return worker;
  }

  async stopWorkers(): Promise<void> {
    // A profile is written only on a clean exit.
    const signal = this.options.profiles ? 'SIGTERM' : 'SIGKILL';
    await Promise.all(this.#workers.splice(0).map((worker) => worker.kill(signal)));
  }

  async close(): Promise<void> {
    await this.stopWorkers();
    await this.client.connection.close();
    await this.#stopServer();
  }

  async #prepare(kind: WorkerKind): Promise<{ script: URL; bundle?: string }> {
    if (kind === 'peer') {
      await installPeer(this.options.node);
      return { script: new URL('worker.js', PEER) };
    }
    const { script, workflows } = WORKERS[kind];
    const bundle = Lab.#bundles.get(kind) ?? (await this.options.scratch.bundle(kind, workflows));
    Lab.#bundles.set(kind, bundle);
    return { script, bundle };
  }
}

/** For a measurement that two sections report from: it is made once. */
export function shared<T>(measure: (lab: Lab) => Promise<T>): (lab: Lab) => Promise<T> {
  let result: Promise<T> | undefined;
  return (lab) => (result ??= measure(lab));
}
