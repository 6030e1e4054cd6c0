import { chmodSync, readlinkSync } from 'node:fs';
import { parentOf } from '../names.js';
import type { Pace } from '../pace.js';
import { remove } from '../remove.js';
import { extract } from './extract.js';
import { spoken } from './limits.js';
import { areSame, hashOf, sizeOf, type Node, type Snapshot } from './manifest.js';
import { closeAgain, readChunks, type Scanner, type Spot } from './scanner.js';
import type { SnapshotStore } from './store.js';

export interface Restored {
  /** False if the folder matched already. */
  readonly hasChanged: boolean;
  /** The raw paths that the patterns leave out. They have not been touched. */
  readonly ignored: readonly string[];
  readonly bytes: number;
}

/** True if the spot can stay. A folder can whatever its mode. */
async function fits(spot: Spot, wanted: Node | undefined, pace: Pace): Promise<boolean> {
  if (spot.type !== wanted?.type) return false;
  if (wanted.type === 'directory') return true;
  if (spot.node) return areSame(spot.node, wanted);
  if (wanted.type === 'link') return readlinkSync(spot.location, 'latin1') === wanted.target;
  if (spot.mode !== wanted.mode || spot.size !== sizeOf(wanted) || spot.links > 1) return false;
  if (Math.round(spot.mtimeMs) !== wanted.mtime) return false;
  let index = 0;
  for (const bytes of readChunks(spot)) {
    if (hashOf(bytes) !== wanted.chunks[index++]?.hash) return false;
    if (pace.isDue) await pace.rest();
  }
  return true;
}

/** Makes a folder match a snapshot, whatever it holds now. It fetches only what differs. */
export async function restore(
  scanner: Scanner,
  store: SnapshotStore,
  { manifest }: Snapshot,
  pace: Pace,
): Promise<Restored> {
  const scan = await scanner.scan(manifest, pace);
  const staying = new Set(['']);
  const modes: [Spot, number][] = [];
  let hasChanged = false;
  for (const spot of scan.spots) {
    if (!staying.has(parentOf(spot.path))) continue;
    if (pace.isDue) await pace.rest();
    const wanted = manifest.get(spot.path);
    if ((wanted && spot.node === wanted) || (await fits(spot, wanted, pace))) {
      staying.add(spot.path);
      spot.node = wanted;
      if (wanted?.type !== 'directory') continue;
      hasChanged ||= spot.mode !== wanted.mode;
      if (spot.mode !== wanted.mode || (spot.mode & 0o700) !== 0o700) modes.push([spot, wanted.mode]);
    } else {
      hasChanged = true;
      await remove(`${scanner.root}/${spot.path}`, pace);
    }
  }

  const missing = [...manifest].filter(([path]) => !staying.has(path));
  const [refused] = await extract(scanner.root, missing, store, pace);
  if (refused !== undefined) {
    throw new Error(`This worker's file system cannot hold the name ${spoken(refused)} beside the workspace's others.`);
  }
  for (const [{ location }, mode] of modes.reverse()) chmodSync(location, mode);
  if (!hasChanged && missing.length === 0) return { hasChanged, ignored: scan.ignored, bytes: scan.bytes };

  // The stats of what was written are taken now, so that the next commit need not read it.
  const after = await scanner.scan(manifest, pace);
  for (const spot of after.spots) spot.node = manifest.get(spot.path);
  closeAgain(after);
  return { hasChanged: true, ignored: after.ignored, bytes: after.bytes };
}
