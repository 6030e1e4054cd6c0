import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import pTimeout from 'p-timeout';
import type { Mount, Sandbox, Workspace, WorkspaceAccess, WorkspaceDefinition } from '../definition/loop/workspace.js';
import type { Skill } from '../definition/tools/tool-set.js';
import { errorText } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';
import type { Attached } from './attachments.js';
import { openCacheDirectory, type CacheDirectory } from './cache-directory.js';
import { exec } from './exec.js';
import { Folder } from './folder.js';
import { rawName } from './names.js';
import { remove } from './remove.js';
import { SkillFiles } from './skill-files.js';
import { spoken } from './snapshots/limits.js';
import type { Objects } from './snapshots/objects.js';

export interface WorkspaceCacheOptions {
  /** Where the worker keeps its copies, on a local disk. Default: a private folder in the system's temporary one. */
  readonly directory?: string;
  /** How much the copies that no call is using may take. Default: 8 GB. */
  readonly cacheBytes?: number;
}

/** Whose files, and where they are stored. */
export interface Owner {
  /** The same for all sessions that work on these files, and for no other. */
  readonly key: string;
  readonly definition: WorkspaceDefinition;
  readonly objects: Objects;
}

export interface Claim extends Owner {
  readonly snapshot: string;
  readonly access: WorkspaceAccess;
  readonly signal: AbortSignal;
  /** The call gets the files even if `prepare` fails. The cause may be in them, and only a call can mend that. */
  readonly mayMend?: boolean;
  /** The attachments that the call may read, and whose they are. */
  readonly attachments?: { readonly session: string; list(): Promise<readonly Attached[]> };
  readonly skills?: readonly Skill[];
}

export interface Committed {
  readonly snapshot: string;
  /** The sockets, pipes and devices that were left out, as the model would name them. */
  readonly unkept: readonly string[];
}

export interface Lease {
  readonly workspace: Workspace;
  /** Set if `prepare` has failed, so that ignored files may be missing. */
  readonly prepareError?: string;
  /** Ends the call's use of the files, and stores its changes. Rejects with `too_large` past a limit. */
  commit(): Promise<Committed>;
  /** Stores the changes so far, and keeps the files lent. Nothing may write to them meanwhile. */
  checkpoint(): Promise<Committed>;
}

interface Held {
  readonly folder: Folder;
  /** One writer, or any number of readers of one snapshot. */
  readonly users: Set<Pick<Claim, 'access' | 'snapshot'>>;
  isRetired: boolean;
}

const CACHE_BYTES = 8 * 1024 ** 3;
export const MOST_FOLDERS = 1_000;
const IDLE_MS = 3_600_000;

/**
 * A worker's copies of sessions' files. They are only a cache. A call that has been given up may still be using its
 * folder, so nothing waits for it: its successor gets another folder, and the old one goes when it has ended.
 */
export class Folders {
  readonly #directory: CacheDirectory;
  readonly #held: LRUCache<string, { readonly held: Held }>;
  readonly #skillFiles: SkillFiles;
  readonly #removals = new Set<Promise<void>>();
  readonly #onError: (error: unknown) => void;
  #made = 0;

  private constructor(directory: CacheDirectory, cacheBytes: number, onError: (error: unknown) => void) {
    this.#directory = directory;
    this.#skillFiles = new SkillFiles(directory.path);
    this.#onError = onError;
    this.#held = new LRUCache({
      max: MOST_FOLDERS,
      maxSize: cacheBytes,
      sizeCalculation: ({ held }) => Math.min(cacheBytes, Math.ceil(held.folder.weight)),
      ttl: IDLE_MS,
      ttlAutopurge: true,
      noDisposeOnSet: true,
      dispose: ({ held }) => {
        held.isRetired = true;
        this.#removeIfUnused(held);
      },
    });
  }

  /** `onError` hears of a folder that could not be removed. */
  static async open(options: WorkspaceCacheOptions, onError: (error: unknown) => void): Promise<Folders> {
    return new Folders(await openCacheDirectory(options.directory), options.cacheBytes ?? CACHE_BYTES, onError);
  }

  /** Makes a session's first snapshot of what `fill` puts in an empty folder. If that fails, the folder is removed. */
  async setUp(owner: Owner, signal: AbortSignal, fill: (dir: string) => unknown): Promise<Committed> {
    this.drop(owner.key);
    return this.#using(owner, { access: 'write', snapshot: '' }, async (held) => {
      try {
        await held.folder.create();
        await fill(held.folder.dir);
        signal.throwIfAborted();
        return await committed(held.folder, owner.objects, signal);
      } catch (error) {
        if (!held.isRetired) this.drop(owner.key);
        throw error;
      }
    });
  }

  /** Lends a folder that matches the snapshot. Whatever `work` changes and does not commit is rolled back. */
  use<T>(claim: Claim, work: (lease: Lease) => Promise<T>): Promise<T> {
    const { objects, snapshot, access, signal, mayMend, attachments, skills } = claim;
    return this.#using(claim, { access, snapshot }, async (held) => {
      const { folder } = held;
      const prepareError = await pTimeout(folder.match(objects, snapshot), { milliseconds: Infinity, signal });
      if (prepareError !== undefined && !mayMend) {
        if (!held.isRetired) this.drop(claim.key);
        throw new Error(prepareError);
      }
      const mounts = async (): Promise<Mount[]> => [
        ...(attachments ? await folder.attach(attachments.session, await attachments.list()) : []),
        ...(skills ? [await this.#skillFiles.mount(skills)] : []),
      ];
      const handle = folder.handle(access, signal, mounts);
      const checkpoint = (): Promise<Committed> =>
        committed(folder, objects).catch((error: unknown) => {
          // What passed a limit has not been weighed, and the session's next call may never come.
          if (error instanceof LongloopError && error.code === 'too_large' && !held.isRetired) this.drop(claim.key);
          throw error;
        });
      const commit = async (): Promise<Committed> => {
        await handle.end();
        if (access === 'read' || !handle.mayHaveWritten) return { snapshot, unkept: [] };
        const done = await checkpoint();
        handle.mayHaveWritten = false;
        return done;
      };
      try {
        return await work({ workspace: handle.workspace, prepareError, commit, checkpoint });
      } finally {
        await handle.end();
        if (handle.mayHaveWritten) folder.distrust(access);
      }
    });
  }

  /** Rejects unless the sandbox can run a command in this cache. */
  async refuseBroken(sandbox: Sandbox): Promise<void> {
    const dir = await mkdtemp(join(this.#directory.path, 'trial-'));
    const place = { dir, writable: true, mounts: [], signal: new AbortController().signal };
    const problem = await exec(sandbox, place, ['true'], { timeout: '2 min' }).then(
      ({ exitCode, stderr }) =>
        exitCode === 0 ? undefined : `A command ended with ${exitCode}: ${String(stderr).trim()}`,
      errorText,
    );
    await remove(rawName(dir));
    if (problem !== undefined)
      throw new LongloopError(
        'invalid_definition',
        `The sandbox ${sandbox.kind} does not work on this worker. ${problem}`,
      );
  }

  has(key: string): boolean {
    return this.#held.has(key);
  }

  drop(key: string): void {
    this.#held.delete(key);
  }

  /** Makes sure that the next call finds only its snapshot and what `prepare` makes of it, as on any other worker. */
  dropIfChangedUnshown(key: string): void {
    if (this.#held.peek(key)?.held.folder.mayHaveUnshownChanges) this.drop(key);
  }

  async close(): Promise<void> {
    this.#held.clear();
    await Promise.all(this.#removals);
    await this.#directory.close().catch(this.#onError);
  }

  async #using<T>(
    owner: Owner,
    user: Pick<Claim, 'access' | 'snapshot'>,
    work: (held: Held) => Promise<T>,
  ): Promise<T> {
    const { key, definition } = owner;
    let held = this.#held.get(key)?.held;
    const canShare = ({ access, snapshot }: typeof user): boolean =>
      access === 'read' && user.access === 'read' && snapshot === user.snapshot;
    if (held?.folder.definition !== definition || ![...held.users].every(canShare)) {
      this.drop(key);
      const folder = new Folder(join(this.#directory.path, String((this.#made += 1))), definition);
      held = { folder, users: new Set(), isRetired: false };
    }
    held.users.add(user);
    this.#held.set(key, { held });
    try {
      return await work(held);
    } finally {
      held.users.delete(user);
      // Setting it again weighs it again.
      if (!held.isRetired) this.#held.set(key, { held });
      this.#removeIfUnused(held);
    }
  }

  #removeIfUnused({ folder, users, isRetired }: Held): void {
    if (!isRetired || users.size > 0) return;
    const removal = folder
      .remove()
      .catch(this.#onError)
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }
}

async function committed(folder: Folder, objects: Objects, signal?: AbortSignal): Promise<Committed> {
  const { snapshot, unkept } = await folder.commit(objects, signal);
  return { snapshot: snapshot.name, unkept: unkept.map(spoken) };
}
