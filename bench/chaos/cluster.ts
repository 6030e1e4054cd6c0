import { openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';
import { startDevServer, type DevServer } from '../../src/server/dev-server.js';
import { at, range } from '../harness/lists.js';
import { draw } from '../harness/random.js';
import type { Scratch } from '../harness/scratch.js';
import type { WorkerSettings } from '../harness/serve.js';
import { WorkerProcess } from '../harness/worker-process.js';
import { BLOCK_MS, BLOCK_SIGNAL, schedule, type Fault, type FaultCounts } from './faults.js';

const WORKER = new URL('worker.js', import.meta.url);
const WORKERS = 3;
const PAUSE_MS = { least: 500, most: 3_500 };
const OUTAGE_MS = { least: 500, most: 4_000 };
/** Most freezes outlast the 5 s after which a model call or a `charge` is given up. */
const FREEZE_MS = { least: 4_000, most: 20_000 };

function between({ least, most }: typeof PAUSE_MS, key: string): number {
  return least + draw(key) * (most - least);
}

async function freeze(signal: (name: NodeJS.Signals) => unknown, ms: number): Promise<void> {
  signal('SIGSTOP');
  await sleep(ms);
  signal('SIGCONT');
}

/** A server and three workers. Each has a disk of its own, which its replacement gets when it is killed. */
export class Cluster {
  /** Workers that ended without being killed. */
  crashes = 0;
  readonly #startServer: () => Promise<DevServer>;
  readonly #startWorker: (slot: number) => Promise<WorkerProcess>;
  #server: DevServer;
  readonly #workers: WorkerProcess[];

  private constructor(
    start: { server: () => Promise<DevServer>; worker: (slot: number) => Promise<WorkerProcess> },
    server: DevServer,
    workers: WorkerProcess[],
  ) {
    this.#startServer = start.server;
    this.#startWorker = start.worker;
    this.#server = server;
    this.#workers = workers;
  }

  static async start(scratch: Scratch, settings: Omit<WorkerSettings, 'address' | 'bundle'>): Promise<Cluster> {
    const bundle = await scratch.bundle('workflows');
    const port = await getPort({ host: '127.0.0.1' });
    const server = (): Promise<DevServer> =>
      startDevServer({ port, dbFile: scratch.file('temporal.db'), onProgress: console.error });
    const first = await server();
    const log = openSync(scratch.file('workers.log'), 'a');
    const worker = (slot: number): Promise<WorkerProcess> =>
      WorkerProcess.start(
        WORKER,
        { ...settings, address: first.address, bundle, disk: scratch.file(`disk-${slot + 1}`) },
        { stdio: ['ignore', log, log, 'ipc'] },
      );
    return new Cluster({ server, worker }, first, await Promise.all(range(WORKERS).map(worker)));
  }

  get address(): string {
    return this.#server.address;
  }

  /** Causes the faults one after another. */
  async wreck(seed: string, counts: FaultCounts, onFault: (what: string) => void): Promise<void> {
    for (const [index, fault] of schedule(seed, counts).entries()) {
      await sleep(between(PAUSE_MS, `${seed} pause ${index}`));
      const slot = Math.floor(draw(`${seed} victim ${index}`) * this.#workers.length);
      const worker = at(this.#workers, slot);
      const freezeMs = between(FREEZE_MS, `${seed} freeze ${index}`);
      const causes: Record<Fault, () => Promise<void>> = {
        'Workers killed': () => this.#killWorker(slot),
        'Servers killed': () => this.#killServer(between(OUTAGE_MS, `${seed} outage ${index}`)),
        'Workers frozen': () => freeze(worker.signal.bind(worker), freezeMs),
        'Servers frozen': () => freeze(process.kill.bind(process, this.#server.pid), freezeMs),
        'Event loops blocked': async () => {
          worker.signal(BLOCK_SIGNAL);
          await sleep(BLOCK_MS);
        },
      };
      onFault(fault.startsWith('Servers') ? fault : `${fault} (worker ${slot + 1})`);
      await causes[fault]();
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
    this.#workers[slot] = await this.#startWorker(slot);
  }

  async #killServer(outageMs: number): Promise<void> {
    process.kill(this.#server.pid, 'SIGKILL');
    await this.#server.exited;
    await sleep(outageMs);
    this.#server = await this.#startServer();
  }
}
