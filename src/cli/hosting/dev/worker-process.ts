import { fork, type ChildProcess } from 'node:child_process';
import { on, once } from 'node:events';
import { EXIT, type ExitCode } from '../../exit.js';
import type { ServeOptions } from '../serving.js';

export interface Ready {
  readonly type: 'ready';
  /** The loop file exports something that a client needs too. */
  readonly hasClientExports: boolean;
  readonly loops: readonly string[];
}

/** What the worker's process tells `dev`, in this order. */
export type Report = { readonly type: 'imported'; readonly path: string } | { readonly type: 'loaded' } | Ready;

/**
 * One version of the loop file, in a process of its own. Only a new process gives a file fresh copies of all that it
 * imports, and lets go of what the last version opened.
 */
export class WorkerProcess {
  /** Resolves when the process has ended. It has printed its own error by then. */
  readonly ended: Promise<ExitCode>;
  readonly #child: ChildProcess;
  readonly #reports: AsyncIterator<[Report]>;

  constructor(file: string, options: ServeOptions, onImport: (path: string) => void) {
    this.#child = fork(new URL('worker-main.js', import.meta.url), [JSON.stringify({ file, options })]);
    this.ended = once(this.#child, 'close').then(([code]) => (code as ExitCode | null) ?? EXIT.failed);
    this.#reports = on(this.#child, 'message', { close: ['close'] }) as AsyncIterator<[Report]>;
    this.#child.on('message', (report: Report) => {
      if (report.type === 'imported') onImport(report.path);
    });
  }

  /** Waits until the loop file is loaded and checked. False if the process ended first. */
  async loaded(): Promise<boolean> {
    return (await this.#next('loaded')) !== undefined;
  }

  /** Has the process start its worker, and waits until that polls. Undefined if the process ended first. */
  async serve(): Promise<Ready | undefined> {
    this.#child.send('serve', () => undefined);
    return (await this.#next('ready')) as Ready | undefined;
  }

  /** Lets running tools finish. It is harmless if the process has ended. */
  stop(): Promise<ExitCode> {
    this.#child.kill('SIGTERM');
    return this.ended;
  }

  async #next(type: Report['type']): Promise<Report | undefined> {
    for (;;) {
      const next = await this.#reports.next();
      if (next.done) return undefined;
      if (next.value[0].type === type) return next.value[0];
    }
  }
}
