import { resolve } from 'node:path';
import { readLoopFile } from '../../access.js';
import { withConsole, type ConsoleOptions } from '../console-server.js';
import { EXIT, type ExitCode } from '../../exit.js';
import { oneLine } from '../../render/safe-text.js';
import { connect, withServer } from '../server.js';
import type { ServeOptions } from '../serving.js';
import { stopSignal, whenAborted } from '../../signals.js';
import { note, print } from '../../render/terminal.js';
import { SourceWatch } from './source-watch.js';
import { WorkerProcess, type Ready } from './worker-process.js';

/** Runs a worker for the loop file, and replaces it whenever that file, or one that it imports, is edited. */
export class Supervisor {
  readonly #file: string;
  readonly #options: ServeOptions & ConsoleOptions;
  readonly #sources = new SourceWatch();
  /** Every process that has not ended. A replaced one stays here while its tools finish. */
  readonly #processes = new Set<WorkerProcess>();
  readonly #stop = stopSignal();

  constructor(file: string, options: ServeOptions & ConsoleOptions) {
    this.#file = file;
    this.#options = options;
  }

  /** Ends at SIGTERM or Ctrl-C, or when the worker ends by itself. */
  async run(): Promise<ExitCode> {
    const stopped = whenAborted(this.#stop).then(() => this.#stopAll());
    this.#sources.add(resolve(this.#file));
    const worker = this.#start();
    const ready = (await worker.loaded()) && (await worker.serve());
    if (!ready) return this.#stop.aborted ? EXIT.interrupted : worker.ended;
    try {
      return await this.#serve(worker, ready);
    } finally {
      await (this.#stop.aborted ? stopped : this.#stopAll());
    }
  }

  /** This process uses the server too, and serves the console, so that both keep running between two workers. */
  #serve(first: WorkerProcess, { loops, hasClientExports }: Ready): Promise<ExitCode> {
    return withServer(this.#options, 'always', async (server) => {
      // A converter or a file store is code, so it cannot be passed on. Only for that is the loop file also run in this process.
      const loopFile = hasClientExports ? await readLoopFile(this.#file) : undefined;
      const { sessions } = await connect(server, loopFile);
      return withConsole(sessions, this.#options, async (url) => {
        print(`Server  ${server.connection.address}`);
        if (server.embedded) print(`Web UI  ${server.embedded.uiUrl}`);
        print(`Console ${url}`);
        print(`Worker  ${loops.join(', ')} on the task queue ${server.taskQueue}. Ctrl-C stops it.`);
        for (let worker = first; ; worker = await this.#reload(worker)) {
          const code = await Promise.race([worker.ended, this.#sources.edited]);
          if (code !== undefined || this.#stop.aborted) return worker.ended;
        }
      });
    });
  }

  /** Returns the worker that now serves: the old one, if the edited file does not work. */
  async #reload(old: WorkerProcess): Promise<WorkerProcess> {
    this.#sources.reset();
    const next = this.#start();
    let fallback = old;
    // Another edit while the file loads makes this version stale, and also frees us from one that never finishes loading.
    const isLoaded = await Promise.race([next.loaded(), this.#sources.edited]);
    if (isLoaded === undefined) {
      void next.stop();
      return old;
    }
    if (isLoaded) {
      // Two processes cannot serve metrics on one port. Otherwise they overlap, so that there is always a worker.
      if (this.#options.metrics) {
        await old.stop();
        fallback = next;
      }
      const ready = await next.serve();
      if (ready) {
        void old.stop();
        print(oneLine(`Reloaded ${this.#file}: ${ready.loops.join(', ')}.`));
        return next;
      }
    }
    if (fallback === old && !this.#stop.aborted) {
      note('The last working version still runs. Save the loop file to try again.', 'yellow');
    }
    return fallback;
  }

  #start(): WorkerProcess {
    const worker = new WorkerProcess(this.#file, this.#options, this.#sources.add);
    this.#processes.add(worker);
    void worker.ended.then(() => this.#processes.delete(worker));
    return worker;
  }

  async #stopAll(): Promise<void> {
    await Promise.all(Array.from(this.#processes, (worker) => worker.stop()));
  }
}
