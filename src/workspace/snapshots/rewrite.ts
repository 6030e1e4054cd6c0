import { isUtf8 } from 'node:buffer';
import { parentOf, rawName, shownName } from '../names.js';
import { Pace } from '../pace.js';
import { CHUNK_BYTES, sizeOf, WORK, type Chunk, type FileNode, type Node } from './manifest.js';
import { Packer } from './packer.js';
import type { SnapshotStore } from './store.js';

const LARGEST_TEXT_BYTES = 64 * 1024 * 1024;

export interface Rewritten {
  readonly snapshot: string;
  /** The files that are not UTF-8 text, or are too large. They were copied as they are. */
  readonly unsearched: readonly string[];
}

/** Copies a snapshot to another store as a base, with `mend` applied to its names, its links and its text files. */
export async function rewrite(
  from: SnapshotStore,
  name: string,
  to: SnapshotStore,
  mend: (text: string) => string,
): Promise<Rewritten> {
  const [packer, pace] = [new Packer(to), new Pace()];
  const unsearched: string[] = [];
  const mendRaw = (raw: string): string => rawName(mend(shownName(raw)));
  const copy = async (path: string, node: FileNode): Promise<Node> => {
    const chunks: Chunk[] = [];
    const whole = sizeOf(node) <= LARGEST_TEXT_BYTES ? await from.read(node.chunks) : undefined;
    if (whole && isUtf8(whole) && !whole.includes(0)) {
      const mended = Buffer.from(mend(whole.toString()));
      for (let at = 0; at < mended.length; at += CHUNK_BYTES)
        chunks.push(await packer.add(mended.subarray(at, at + CHUNK_BYTES)));
    } else {
      unsearched.push(shownName(path.slice(WORK.length + 1)));
      for (const chunk of node.chunks) chunks.push(await packer.add(Buffer.from(await from.readChunk(chunk))));
    }
    return { ...node, chunks };
  };

  const { manifest: old } = await from.load(name);
  const manifest = new Map<string, Node>();
  const moved = new Map<string, string>();
  for (const [raw, node] of [...old].sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (pace.isDue) await pace.rest();
    // An agent's home holds the text in databases and in other forms. It starts afresh from the rewritten log.
    if (raw !== WORK && !raw.startsWith(`${WORK}/`)) continue;
    const parent = parentOf(raw);
    let path = parent ? `${moved.get(parent) ?? parent}/${mendRaw(raw.slice(parent.length + 1))}` : raw;
    // Two names may have become the same.
    while (manifest.has(path)) path += '_';
    if (path !== raw) moved.set(raw, path);
    if (node.type === 'file') manifest.set(path, await copy(path, node));
    else manifest.set(path, node.type === 'link' ? { ...node, target: mendRaw(node.target) } : node);
  }
  return { snapshot: (await packer.finish(manifest)).name, unsearched };
}
