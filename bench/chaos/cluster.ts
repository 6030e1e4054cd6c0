import { openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';
import { startDevServer, type DevServer } from '../../src/server/dev-server.js';
import { at, range } from '../harness/lists.js';
import { draw } from '../harness/random.js';
import type { Scratch } from '../harness/scratch.js';
import type { WorkerSettings } from '../harness/serve.js';
import { WorkerProcess } from '../harness/worker-process.js';

const WORKER = new URL('worker.js', import.meta.url);
const PAUSE_MS = { least: 500, most: 3_500 };
const OUTAGE_MS = { least: 500, most: 4_000 };

function between({ least, most }: typeof PAUSE_MS, key: string): number {
  return least + draw(key) * (most - least);
}

export interface Kills {
  workers: number;
  server: number;
}

/** A server and two workers, each of which is replaced when it is killed. */
export class Cluster {
  readonly kills: Kills = { workers: 0, server: 0 };
  /** Workers that ended without being killed. */
  crashes = 0;
  readonly #startServer: () => Promise<DevServer>;
  readonly #startWorker: () => Promise<WorkerProcess>;
  #server: DevServer;
  readonly #workers: WorkerProcess[];

  private constructor(
    start: { server: () => Promise<DevServer>; worker: () => Promise<WorkerProcess> },
    server: DevServer,
    workers: WorkerProcess[],
  ) {
    this.#startServer = start.server;
    this.#startWorker = start.worker;
    this.#server = server;
    this.#workers = workers;
  }

  static async start(scratch: Scratch, settings: Omit<WorkerSettings, 'address' | 'bundle'>): Promise<Cluster> {
    const bundle = await scratch.bundle('workflows', import.meta.resolve('longloop/workflows'));
    const port = await getPort({ host: '127.0.0.1' });
    const server = (): Promise<DevServer> =>
      startDevServer({ port, dbFile: scratch.file('temporal.db'), onProgress: console.error });
    const first = await server();
    const log = openSync(scratch.file('workers.log'), 'a');
    const worker = (): Promise<WorkerProcess> =>
      WorkerProcess.start(
        WORKER,
        { ...settings, address: first.address, bundle },
        { stdio: ['ignore', log, log, 'ipc'] },
      );
    return new Cluster({ server, worker }, first, await Promise.all([worker(), worker()]));
  }

  get address(): string {
    return this.#server.address;
  }

  /** Makes the kills one after another, with those of the server spread evenly among those of the workers. */
  async wreck(seed: string, wanted: Kills, onKill: (what: string) => void): Promise<void> {
    const total = wanted.workers + wanted.server;
    for (const index of range(total)) {
      await sleep(between(PAUSE_MS, `${seed} pause ${index}`));
      const serverIsDue = Math.round(((index + 1) * wanted.server) / total) > this.kills.server;
      const slot = Math.floor(draw(`${seed} victim ${index}`) * this.#workers.length);
      onKill(serverIsDue ? 'the server' : `worker ${slot + 1}`);
      await (serverIsDue ? this.#killServer(between(OUTAGE_MS, `${seed} outage ${index}`)) : this.#killWorker(slot));
    }
  }

  async stop(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => this.#end(worker)));
    await this.#server.stop();
  }

  async #end(worker: WorkerProcess): Promise<void> {
    if (!worker.running) this.crashes += 1;
    await worker.kill('SIGKILL');
  }

  async #killWorker(slot: number): Promise<void> {
    await this.#end(at(this.#workers, slot));
    this.kills.workers += 1;
    this.#workers[slot] = await this.#startWorker();
  }

  async #killServer(outageMs: number): Promise<void> {
    process.kill(this.#server.pid, 'SIGKILL');
    await this.#server.exited;
    this.kills.server += 1;
    await sleep(outageMs);
    this.#server = await this.#startServer();
  }
}
