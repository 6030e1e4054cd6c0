import { closeSync, constants, fstatSync, lstatSync, openSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import type { FileInfo, Mount, Sandbox, Workspace, WorkspaceAccess } from '../definition/loop/workspace.js';
import { LongloopError, refuseOver } from '../session/errors.js';
import { exec } from './exec.js';
import { onDisk, parentOf, printable, shownName } from './names.js';
import { Pace } from './pace.js';
import { badPath, resolve, reworded, type Resolved } from './paths.js';
import { WORKSPACE_PATH } from './sandboxes/child.js';

const { O_CREAT, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_TRUNC, O_WRONLY } = constants;
export const LARGEST_READ_BYTES = 512 * 1024 * 1024;
/** A file of this size is read at once, without a trip to the thread pool. */
const SMALL_BYTES = 1024 * 1024;

export interface HandleOptions {
  readonly sandbox: Sandbox;
  readonly dir: string;
  readonly access: WorkspaceAccess;
  readonly signal: AbortSignal;
  /** Gives what the call can see besides the workspace. It is asked at most once, and only if that may matter. */
  readonly mounts?: () => Promise<readonly Mount[]>;
}

async function readRegular(path: string, { location }: Resolved): Promise<Buffer> {
  const flag = O_RDONLY | O_NOFOLLOW | O_NONBLOCK;
  const descriptor = openSync(onDisk(location), flag);
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) throw badPath(path, stats.isDirectory() ? 'is a folder, not a file' : 'is not a regular file');
    refuseOver(LARGEST_READ_BYTES, stats.size, printable(path), 'Read a part of it with a command.');
    return stats.size <= SMALL_BYTES ? readFileSync(descriptor) : await readFile(onDisk(location), { flag });
  } finally {
    closeSync(descriptor);
  }
}

async function listBelow({ mount, path, location }: Resolved, recursive: boolean, pace: Pace): Promise<FileInfo[]> {
  const prefix = mount.writable === undefined ? `${mount.target}/` : '';
  const found: FileInfo[] = [];
  const folders = [''];
  for (const folder of folders) {
    for (const name of readdirSync(onDisk(location + folder), 'latin1')) {
      if (pace.isDue) await pace.rest();
      const at = onDisk(`${location}${folder}/${name}`);
      const stats = lstatSync(at);
      const info = {
        path: prefix + shownName(`${path}${folder}/${name}`.replace(/^\//, '')),
        mode: stats.mode & 0o7777,
      };
      if (stats.isFile()) found.push({ ...info, type: 'file', size: stats.size });
      if (stats.isSymbolicLink())
        found.push({ ...info, type: 'link', size: 0, target: shownName(readlinkSync(at, 'latin1')) });
      if (!stats.isDirectory()) continue;
      found.push({ ...info, type: 'directory', size: 0 });
      if (!recursive) continue;
      // To pass over it would give a list that looks whole, and a tool might ship that.
      if ((stats.mode & 0o500) !== 0o500) throw badPath(info.path, 'is a folder whose mode forbids listing it');
      folders.push(`${folder}/${name}`);
    }
  }
  return found.sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** What one call may do with a folder. A writer's operations take turns, so that none can swap a link in under another. */
export class Handle {
  readonly workspace: Workspace;
  /** False if nothing that the call did can have changed the folder. */
  mayHaveWritten = false;
  readonly #ended = new AbortController();
  #settled: Promise<unknown> = Promise.resolve();

  constructor({ sandbox, dir, access, signal: callSignal, mounts }: HandleOptions) {
    const writable = access === 'write';
    const signal = AbortSignal.any([callSignal, this.#ended.signal]);
    const own = (target: string): Mount => ({ source: dir, target, writable });
    const seen = [own(sandbox.confined ? WORKSPACE_PATH : dir), own(WORKSPACE_PATH)] as const;
    let asked: Promise<readonly Mount[]> | undefined;
    const others = async (): Promise<readonly Mount[]> => (mounts ? (asked ??= mounts()) : []);
    const inTurn = <T>(work: () => Promise<T>): Promise<T> => {
      const done = (writable ? this.#settled : Promise.resolve()).then(() => {
        signal.throwIfAborted();
        return work();
      });
      this.#settled = Promise.allSettled([this.#settled, done]).then(() => undefined);
      return done;
    };
    const at = <T>(path: string, work: (resolved: Resolved) => Promise<T>): Promise<T> =>
      inTurn(async () => work(resolve(path, [...seen, ...(path.startsWith('/') ? await others() : [])]))).catch(
        (error: unknown) => {
          throw reworded(path, error);
        },
      );
    const noteWrite = (): void => {
      this.mayHaveWritten = true;
    };

    this.workspace = Object.freeze<Workspace>({
      get dir() {
        noteWrite();
        return dir;
      },
      read: (path) => at(path, (resolved) => readRegular(path, resolved)),
      list: (path = '.', { recursive = true } = {}) =>
        at(path, (resolved) => listBelow(resolved, recursive, new Pace(signal))),
      write: (path, content) =>
        at(path, async ({ mount, location }) => {
          if (!writable) throw badPath(path, "cannot be written by a tool without workspace: 'write'");
          if (!mount.writable) throw badPath(path, 'can only be read');
          noteWrite();
          await mkdir(onDisk(parentOf(location)), { recursive: true });
          await writeFile(onDisk(location), content, { flag: O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK });
        }),
      exec: (argv, options) =>
        inTurn(async () => {
          if (writable || !sandbox.confined) noteWrite();
          return exec(
            sandbox,
            { dir, writable, mounts: sandbox.confined ? await others() : [], signal },
            argv,
            options,
          );
        }),
    });
  }

  /** Kills what the call left running, and refuses whatever it asks later. Resolves once nothing of it can write. */
  async end(): Promise<void> {
    this.#ended.abort(new LongloopError('conflict', 'The call has ended, so it can no longer use the workspace.'));
    await this.#settled;
  }
}
