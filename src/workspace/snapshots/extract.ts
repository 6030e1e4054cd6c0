import {
  chmodSync,
  closeSync,
  constants,
  fchmodSync,
  futimesSync,
  mkdirSync,
  openSync,
  symlinkSync,
  writeSync,
} from 'node:fs';
import { pMapIterable } from 'p-map';
import { codeOf, onDisk, parentOf } from '../names.js';
import type { Pace } from '../pace.js';
import { CHUNK_BYTES, type Chunk, type FileNode, type Node } from './manifest.js';
import { AT_ONCE, type SnapshotStore } from './store.js';

const { O_CREAT, O_EXCL, O_NOFOLLOW, O_WRONLY } = constants;
/** How a file system refuses a name: it takes it for another, as when it ignores case, or it cannot spell it. */
const REFUSALS = ['EEXIST', 'EILSEQ', 'EINVAL', 'ENAMETOOLONG'];

interface OpenFile {
  readonly path: string;
  readonly node: FileNode;
  chunksLeft: number;
}

interface Piece {
  readonly file: OpenFile;
  readonly chunk: Chunk;
  readonly position: number;
}

/** A folder gets its own mode last, since that may forbid filling it. */
function makeFolder(location: string | Buffer): void {
  mkdirSync(location, { mode: 0o700 });
}

/**
 * Creates these paths below a folder, where none of them may exist yet. Nothing is ever written through a link or over a
 * file. Gives the paths that the file system refused.
 */
export async function extract(
  root: string,
  nodes: readonly (readonly [string, Node])[],
  store: SnapshotStore,
  pace: Pace,
  modeMask = 0o7777,
): Promise<string[]> {
  const refused = new Set<string>();
  const create = <T>(path: string, make: (location: string | Buffer) => T): T | undefined => {
    try {
      if (!refused.has(parentOf(path))) return make(onDisk(`${root}/${path}`));
    } catch (error) {
      if (!REFUSALS.includes(codeOf(error) ?? '')) throw error;
    }
    refused.add(path);
    return undefined;
  };
  const write = (file: OpenFile, bytes: Uint8Array, position: number): void => {
    const { path, node } = file;
    const flags = O_WRONLY | O_NOFOLLOW | (file.chunksLeft === node.chunks.length ? O_CREAT | O_EXCL : 0);
    const descriptor = refused.has(path) ? undefined : create(path, (location) => openSync(location, flags, 0o600));
    if (descriptor === undefined) return;
    try {
      for (let done = 0; done < bytes.length;)
        done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
      if ((file.chunksLeft -= 1) > 0) return;
      fchmodSync(descriptor, node.mode & modeMask);
      futimesSync(descriptor, new Date(), new Date(node.mtime));
    } finally {
      closeSync(descriptor);
    }
  };

  const byPack = new Map<string, Piece[]>();
  const sorted = nodes.toSorted(([a], [b]) => (a < b ? -1 : 1));
  for (const [path, node] of sorted) {
    if (pace.isDue) await pace.rest();
    if (node.type === 'directory') create(path, makeFolder);
    else if (node.type === 'link') create(path, symlinkSync.bind(null, onDisk(node.target)));
    else {
      const file = { path, node, chunksLeft: node.chunks.length };
      if (file.chunksLeft === 0) write(file, new Uint8Array(), 0);
      node.chunks.forEach((chunk, index) => {
        const pieces = byPack.get(chunk.pack.name) ?? [];
        if (pieces.push({ file, chunk, position: index * CHUNK_BYTES }) === 1) byPack.set(chunk.pack.name, pieces);
      });
    }
  }

  const fetch = async ([name, pieces]: [string, Piece[]]): Promise<[Buffer, Piece[]]> => [
    await store.readPack(name),
    pieces,
  ];
  for await (const [data, pieces] of pMapIterable(byPack, fetch, { concurrency: AT_ONCE, backpressure: 2 * AT_ONCE })) {
    for (const { file, chunk, position } of pieces) {
      if (pace.isDue) await pace.rest();
      write(file, data.subarray(chunk.offset, chunk.offset + chunk.size), position);
    }
  }
  for (const [path, node] of sorted.reverse()) {
    if (node.type === 'directory' && !refused.has(path)) chmodSync(onDisk(`${root}/${path}`), node.mode & modeMask);
  }
  return [...refused];
}
