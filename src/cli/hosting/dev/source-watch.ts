import { watchFile } from 'node:fs';
import { sep } from 'node:path';

/** Polling goes by path, so it also sees an editor that saves by replacing the file, and edits on a mounted volume. */
const POLL_MS = 200;

/** Watches the user's own source files for edits. */
export class SourceWatch {
  readonly #paths = new Set<string>();
  #markEdited = (): void => undefined;
  #edited = this.#nextEdit();

  readonly add = (path: string): void => {
    if (this.#paths.has(path) || path.split(sep).includes('node_modules')) return;
    this.#paths.add(path);
    watchFile(path, { interval: POLL_MS }, () => {
      this.#markEdited();
    });
  };

  /** Resolves once a file has been edited since the last `reset`. */
  get edited(): Promise<void> {
    return this.#edited;
  }

  reset(): void {
    this.#edited = this.#nextEdit();
  }

  #nextEdit(): Promise<void> {
    return new Promise((resolve) => (this.#markEdited = resolve));
  }
}
