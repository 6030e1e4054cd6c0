import { createHash, randomUUID } from 'node:crypto';
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach } from '@jest/globals';
import { workspaceFields, type Workspace, type WorkspaceOptions } from '../../src/definition/loop/workspace.js';
import { Folders, type WorkspaceCacheOptions } from '../../src/workspace/folders.js';
import { unconfined } from '../../src/workspace/index.js';
import { SnapshotStore } from '../../src/workspace/snapshots/store.js';
import { treeOf } from '../../src/workspace/tree.js';
import { scratchFolders } from '../server/probes.js';

export const scratch = scratchFolders();
export const NEVER = new AbortController().signal;

export function put(dir: string, files: Record<string, string | Uint8Array>): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

/** All that is below a folder, read without the code under test. */
export function picture(dir: string, below = ''): Record<string, string> {
  const at = (path: string) => Buffer.concat([Buffer.from(dir), Buffer.from(path, 'latin1')]);
  const found: Record<string, string> = {};
  for (const name of readdirSync(at(below), 'latin1')) {
    const path = `${below}/${name}`;
    const stats = lstatSync(at(path));
    const mode = (stats.mode & 0o7777).toString(8);
    const isOpen = (stats.mode & 0o400) !== 0;
    if (stats.isSymbolicLink()) found[path] = `link ${readlinkSync(at(path), 'latin1')}`;
    else if (stats.isDirectory()) Object.assign(found, { [path]: `folder ${mode}` }, isOpen ? picture(dir, path) : {});
    else if (!stats.isFile()) found[path] = 'special';
    else {
      const hash = isOpen
        ? createHash('sha256')
            .update(readFileSync(at(path)))
            .digest('hex')
        : stats.size;
      found[path] = `file ${mode} ${Math.round(stats.mtimeMs)} ${hash}`;
    }
  }
  return found;
}

const opened: Folders[] = [];
afterEach(() => Promise.all(opened.splice(0).map((folders) => folders.close())));

export async function openFolders(options: WorkspaceCacheOptions = {}): Promise<Folders> {
  const folders = await Folders.open({ directory: scratch(), ...options }, (error) => {
    throw error;
  });
  opened.push(folders);
  return folders;
}

/** One session's files, with the snapshot that its log would name, and the objects in memory. */
export async function sessionFiles(
  fill: (dir: string) => unknown,
  options: Partial<WorkspaceOptions> = {},
  on?: Folders,
) {
  const stored = new Map<string, Uint8Array>();
  const gets: string[] = [];
  const objects = {
    async put(bytes: Uint8Array) {
      const name = randomUUID();
      stored.set(name, bytes);
      return name;
    },
    async get(name: string) {
      gets.push(name);
      return stored.get(name)!;
    },
  };
  const owner = {
    key: randomUUID(),
    definition: workspaceFields.parse({ sandbox: unconfined(), ...options }),
    objects,
  };
  const home = on ?? (await openFolders());
  const first = await home.setUp(owner, NEVER, fill);
  const files = {
    stored,
    gets,
    owner,
    home,
    first,
    snapshot: first.snapshot,
    read: <T>(work: (workspace: Workspace) => T | Promise<T>, folders = home) =>
      folders.use({ ...owner, snapshot: files.snapshot, access: 'read', signal: NEVER }, async ({ workspace }) =>
        work(workspace),
      ),
    write: <T>(work: (workspace: Workspace) => T | Promise<T>, folders = home) =>
      folders.use(
        { ...owner, snapshot: files.snapshot, access: 'write', signal: NEVER },
        async ({ workspace, commit }) => {
          const value = await work(workspace);
          const done = await commit();
          files.snapshot = done.snapshot;
          return { ...done, value };
        },
      ),
    /** A call that is cut off before it commits. */
    abandon: (work: (workspace: Workspace) => unknown) =>
      home.use({ ...owner, snapshot: files.snapshot, access: 'write', signal: NEVER }, async ({ workspace }) =>
        work(workspace),
      ),
    picture: (folders = home): Promise<Record<string, string>> => files.read(({ dir }) => picture(dir), folders),
    async tree() {
      const store = new SnapshotStore(objects);
      return treeOf(store, await store.load(files.snapshot), () => store.load(first.snapshot));
    },
  };
  return files;
}
