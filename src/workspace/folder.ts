import { chmodSync, lstatSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Mount, WorkspaceAccess, WorkspaceDefinition } from '../definition/loop/workspace.js';
import { errorText } from '../messages/text.js';
import { ATTACHMENTS_PATH, layOut, safeName, type Attached } from './attachments.js';
import { Handle, type HandleOptions } from './handle.js';
import { rawName } from './names.js';
import { Pace } from './pace.js';
import { remove } from './remove.js';
import { commit, type Commit } from './snapshots/commit.js';
import { NOTHING, WORK, type Snapshot } from './snapshots/manifest.js';
import type { Objects } from './snapshots/objects.js';
import { restore } from './snapshots/restore.js';
import { closeAgain, Scanner } from './snapshots/scanner.js';
import { SnapshotStore } from './snapshots/store.js';

/** A folder is compared with its snapshot again after this long, in case something like a cleaner of /tmp has been at it. */
const TRUSTED_MS = 60_000;
/** Ignored folders are large, so a commit weighs the same ones again only after this long. */
const WEIGHED_MS = 60_000;
/** What a path counts for besides its bytes, for its blocks on disk and its place in memory. */
const PATH_WEIGHT = 8 * 1024;
const ATTACHED = '-attachments';
const NO_RULES = { ignore: [], limits: { bytes: Infinity, files: Infinity } };

/** A worker's copy of one session's files. */
export class Folder {
  readonly definition: WorkspaceDefinition;
  /** The workspace itself, below the root. */
  readonly dir: string;
  readonly #root: string;
  readonly #removed = new AbortController();
  #scanner: Scanner;
  #snapshot: Snapshot = NOTHING;
  /** `suspect` may differ from the snapshot. `unprepared` may too, and its ignored folders are not to be trusted. */
  #condition: 'clean' | 'suspect' | 'unprepared' = 'unprepared';
  /** A call may have written since `prepare` last ran. */
  #isUsed = false;
  /** Why `prepare` failed, if it did when it last ran. */
  #prepareError?: string;
  #checkedAt = 0;
  #bytes = 0;
  #ignoredWeight = 0;
  #weighedAt = 0;
  /** The ignored paths at the last commit. */
  #ignored = '';
  /** By session, since a delegate has attachments of its own. */
  readonly #attachedBytes = new Map<string, number>();
  #settled: Promise<unknown> = Promise.resolve();

  constructor(root: string, definition: WorkspaceDefinition) {
    this.definition = definition;
    this.#root = root;
    this.dir = join(root, WORK);
    this.#scanner = new Scanner(rawName(root), definition);
  }

  /** About how much of the worker's disk it takes. */
  get weight(): number {
    const attached = [...this.#attachedBytes.values()].reduce((sum, bytes) => sum + bytes, 0);
    return attached + this.#bytes + (this.#snapshot.manifest.size + 1) * PATH_WEIGHT + this.#ignoredWeight;
  }

  /** True if a call may have changed what the patterns leave out, which no snapshot or diff shows. */
  get mayHaveUnshownChanges(): boolean {
    return this.#isUsed && this.#condition !== 'unprepared' && this.definition.ignore.length > 0;
  }

  handle(access: WorkspaceAccess, signal: AbortSignal, mounts?: HandleOptions['mounts']): Handle {
    return new Handle({ sandbox: this.definition.sandbox, dir: this.dir, access, signal, mounts });
  }

  /** Says that a call may have changed the folder, and that its changes do not count. */
  distrust(access: WorkspaceAccess): void {
    this.#isUsed = true;
    if (this.#condition !== 'unprepared') this.#condition = access === 'write' ? 'unprepared' : 'suspect';
  }

  /** Makes the folder, empty, for a session that has no snapshot yet. */
  create(): Promise<void> {
    return this.#inTurn(() => this.#mendWorkspace());
  }

  /**
   * Makes the folder match a snapshot, and gives the error of `prepare` if that has failed. It goes on if its caller gives
   * up, since the next call needs the same.
   */
  match(objects: Objects, name: string): Promise<string | undefined> {
    return this.#inTurn(async () => {
      const isKnown = name === this.#snapshot.name;
      if (isKnown && this.#condition === 'clean' && Date.now() - this.#checkedAt < TRUSTED_MS)
        return this.#prepareError;
      const mustPrepare = this.#condition === 'unprepared';
      this.#condition = 'unprepared';
      const store = new SnapshotStore(objects);
      if (!isKnown) this.#snapshot = await store.load(name);
      const { hasChanged, ignored } = await this.#restore(store);
      if (mustPrepare || hasChanged) await this.#prepare(store, ignored);
      [this.#condition, this.#checkedAt] = ['clean', Date.now()];
      return this.#prepareError;
    });
  }

  /** Stores what has changed. If that fails, the next `match` rolls the changes back. */
  commit(objects: Objects, signal?: AbortSignal): Promise<Commit> {
    return this.#inTurn(async () => {
      // The changes may have mended what made `prepare` fail.
      const before = this.#prepareError === undefined ? this.#condition : 'unprepared';
      [this.#condition, this.#isUsed] = ['unprepared', true];
      await this.#mendWorkspace();
      const done = await commit(this.#scanner, new SnapshotStore(objects), this.#snapshot, new Pace(signal)).catch(
        (error: unknown) => {
          // A scan that was cut short has remembered folders that it did not list.
          this.#scanner = new Scanner(this.#scanner.root, this.definition);
          throw error;
        },
      );
      [this.#snapshot, this.#bytes] = [done.snapshot, done.bytes];
      const ignored = done.ignored.join('\0');
      if (ignored !== this.#ignored || (ignored && Date.now() - this.#weighedAt > WEIGHED_MS))
        await this.#weighIgnored();
      [this.#ignored, this.#condition, this.#checkedAt] = [ignored, before, Date.now()];
      return done;
    });
  }

  /** Puts a session's attachments beside the folder, where no snapshot has them. */
  attach(session: string, attachments: readonly Attached[]): Promise<Mount[]> {
    if (attachments.length === 0) return Promise.resolve([]);
    return this.#inTurn(async () => {
      const source = join(this.#root + ATTACHED, safeName(session));
      this.#attachedBytes.set(
        session,
        attachments.reduce((sum, { size }) => sum + size + PATH_WEIGHT, 0),
      );
      await layOut(source, attachments);
      return [{ source, target: ATTACHMENTS_PATH }];
    });
  }

  remove(): Promise<void> {
    this.#removed.abort(new Error("The worker has given up its copy of the session's files."));
    return this.#inTurn(async () => {
      await remove(this.#scanner.root + ATTACHED);
      await remove(this.#scanner.root);
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#settled.then(work);
    this.#settled = done.catch(() => undefined);
    return done;
  }

  /** Whatever a command has done, the workspace stays a folder that the next one can start in. */
  async #mendWorkspace(): Promise<void> {
    const stats = lstatSync(this.dir, { throwIfNoEntry: false });
    if (stats?.isDirectory() && (stats.mode & 0o7777) === 0o755) return;
    if (!stats?.isDirectory()) await remove(rawName(this.dir));
    // The root of a folder that has a snapshot is never made here: if it is gone, the commit must fail.
    mkdirSync(this.dir, { recursive: this.#snapshot === NOTHING || stats?.isDirectory(), mode: 0o700 });
    chmodSync(this.dir, 0o755);
  }

  /** If what is there cannot be mended, as when it is past a limit, it starts from nothing. */
  async #restore(store: SnapshotStore): ReturnType<typeof restore> {
    const pace = new Pace(this.#removed.signal);
    const attempt = async (): ReturnType<typeof restore> => {
      mkdirSync(this.#root, { recursive: true, mode: 0o700 });
      const restored = await restore(this.#scanner, store, this.#snapshot, pace);
      this.#bytes = restored.bytes;
      return restored;
    };
    return attempt().catch(async () => {
      this.#scanner = new Scanner(this.#scanner.root, this.definition);
      await remove(this.#scanner.root, pace);
      return attempt();
    });
  }

  async #prepare(store: SnapshotStore, stale: readonly string[]): Promise<void> {
    const { root } = this.#scanner;
    const { signal } = this.#removed;
    if (stale.length > 0) {
      // A scan opens the folders whose modes would forbid the removals.
      const scan = await this.#scanner.scan(this.#snapshot.manifest, new Pace(signal));
      for (const path of stale) await remove(`${root}/${path}`, new Pace(signal));
      closeAgain(scan);
    }
    [this.#ignoredWeight, this.#ignored, this.#isUsed, this.#prepareError] = [0, '', false, undefined];
    if (!this.definition.prepare) return;
    const handle = this.handle('write', signal);
    try {
      await this.definition.prepare({ exec: (argv, options) => handle.workspace.exec(argv, options), signal });
    } catch (error) {
      this.#prepareError = `The workspace's prepare failed: ${errorText(error)}`;
    } finally {
      await handle.end();
    }
    // Only what the patterns leave out may differ from the snapshot.
    await this.#restore(store);
    await this.#weighIgnored();
  }

  async #weighIgnored(): Promise<void> {
    const all = await new Scanner(this.#scanner.root, NO_RULES).scan(NOTHING.manifest, new Pace(this.#removed.signal));
    closeAgain(all);
    this.#ignoredWeight = all.bytes - this.#bytes + (all.spots.length - this.#snapshot.manifest.size) * PATH_WEIGHT;
    this.#weighedAt = Date.now();
  }
}
