import { mkdir, readdir, realpath } from 'node:fs/promises';
import type { FileInfo } from '../definition/loop/workspace.js';
import { LongloopError, refuseOver } from '../session/errors.js';
import { LARGEST_READ_BYTES } from './handle.js';
import { printable, rawName, shownName } from './names.js';
import { Pace } from './pace.js';
import { badPath } from './paths.js';
import { diff, infoOf, isInWorkspace, type FileChange } from './snapshots/diff.js';
import { extract } from './snapshots/extract.js';
import { sizeOf, WORK, type Node, type Snapshot } from './snapshots/manifest.js';
import type { SnapshotStore } from './snapshots/store.js';

export interface DiffOptions {
  /** A log offset. Default: the files as `setup` left them. */
  readonly since?: number;
  /** How much text all patches may take together. Later files are still listed. Default: 16 MB. */
  readonly patchBytes?: number;
}

/** A session's files at one point of its log. It reads them from the file store, and needs no worker. */
export interface WorkspaceTree {
  /** Lists all that is below a folder, by default the whole workspace. With `recursive: false`, only what is in it. */
  list(path?: string, options?: { readonly recursive?: boolean }): Promise<FileInfo[]>;
  /** Rejects with `not_found` if there is no such file. It follows no link. `maxBytes` lowers the limit of 512 MB. */
  read(path: string, options?: { readonly maxBytes?: number }): Promise<Buffer>;
  diff(options?: DiffOptions): Promise<FileChange[]>;
  /** Writes the files to a new or empty folder. `skipped` are the names that its file system cannot hold. */
  checkout(dir: string): Promise<{ skipped: string[] }>;
}

const PATCH_BYTES = 16 * 1024 * 1024;

/** `earlier` gives the snapshot that a diff starts from. */
export function treeOf(
  store: SnapshotStore,
  { manifest }: Snapshot,
  earlier: (since: number | undefined) => Promise<Snapshot>,
): WorkspaceTree {
  const find = (path: string): [string, Node] => {
    const raw = [
      WORK,
      ...rawName(path)
        .split('/')
        .filter((name) => name !== '' && name !== '.'),
    ].join('/');
    const node = manifest.get(raw);
    if (!node) throw new LongloopError('not_found', `The workspace has no ${printable(path)}.`);
    return [raw, node];
  };
  return {
    list: (path = '', { recursive = true } = {}) =>
      Promise.resolve(path)
        .then(find)
        .then(([folder, { type }]) => {
          if (type !== 'directory') throw badPath(path, 'is not a folder');
          return [...manifest]
            .filter(([raw]) => raw.startsWith(`${folder}/`) && (recursive || !raw.includes('/', folder.length + 1)))
            .map(([raw, node]) => infoOf(raw, node))
            .sort((a, b) => (a.path < b.path ? -1 : 1));
        }),
    async read(path, { maxBytes = Infinity } = {}) {
      const [, node] = find(path);
      if (node.type === 'link') throw badPath(path, `is a link to ${printable(shownName(node.target))}`);
      if (node.type === 'directory') throw badPath(path, 'is a folder, not a file');
      refuseOver(Math.min(maxBytes, LARGEST_READ_BYTES), sizeOf(node), printable(path), 'Use checkout.');
      return store.read(node.chunks);
    },
    diff: async ({ since, patchBytes = PATCH_BYTES } = {}) =>
      diff(store, (await earlier(since)).manifest, manifest, patchBytes),
    async checkout(dir) {
      await mkdir(dir, { recursive: true });
      if ((await readdir(dir)).length > 0) throw badPath(dir, 'is not empty. Check out to a new folder');
      const nodes = [...manifest].flatMap(([raw, node]) =>
        isInWorkspace(raw) ? [[raw.slice(WORK.length + 1), node] as const] : [],
      );
      // The model chose the modes, so none may let a file run as its owner.
      const refused = await extract(rawName(await realpath(dir)), nodes, store, new Pace(), 0o1777);
      return { skipped: refused.map(shownName) };
    },
  };
}
