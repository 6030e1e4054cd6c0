import { randomUUID } from 'node:crypto';
import { readlinkSync, renameSync, unlinkSync } from 'node:fs';
import { chmod, utimes, writeFile } from 'node:fs/promises';
import { onDisk, parentOf } from '../names.js';
import type { Pace } from '../pace.js';
import { areSame, chunksOf, sizeOf, type Chunk, type Layer, type Node, type Snapshot } from './manifest.js';
import { PACK_BYTES, Packer } from './packer.js';
import { closeAgain, readChunks, type Scanner, type Spot } from './scanner.js';
import type { SnapshotStore } from './store.js';

/** Every 16th layer takes the place of the 15 before it, every 256th that of 255, and so on. So a chain stays short. */
const FAN = 16;
/** A new base is written when the layers above the old one list this many more paths than the whole tree has. */
const SPARE_PATHS = 1_000;

export interface Commit {
  /** The one that was given, if nothing has changed. */
  readonly snapshot: Snapshot;
  /** The raw paths of sockets, pipes and devices. No snapshot holds those, so they have been removed. */
  readonly unkept: readonly string[];
  /** The raw paths that the patterns leave out. */
  readonly ignored: readonly string[];
  readonly bytes: number;
}

/** The number of the next layer, and the layers that stay below it. */
function nextLayer({ layers, manifest }: Snapshot): { number: number; below: Layer[] } {
  const listed = layers.reduce((sum, { paths }) => sum + paths.length, 0);
  const top = layers.at(-1);
  if (!top || listed > manifest.size + SPARE_PATHS) return { number: 0, below: [] };
  const number = top.number + 1;
  let span = 1;
  while (number % (span * FAN) === 0) span *= FAN;
  return { number, below: layers.filter((layer) => layer.number <= number - span) };
}

/** The packs that hold little which is still used. A restore would fetch them for too little. */
function poorPacks({ manifest }: Snapshot, merged: Iterable<string>): Set<string> {
  const used = new Map<string, number>();
  for (const path of merged) for (const { pack } of chunksOf(manifest.get(path))) used.set(pack.name, 0);
  if (used.size === 0) return new Set();
  for (const node of manifest.values()) {
    for (const { pack, size } of chunksOf(node)) {
      const sum = used.get(pack.name);
      if (sum !== undefined) used.set(pack.name, sum + size);
    }
  }
  return new Set([...used].flatMap(([name, bytes]) => (bytes < PACK_BYTES / 2 ? [name] : [])));
}

/**
 * Gives a file that has several names a copy of its own, as a restore would. Its other name may be outside the folder,
 * as after a local `git clone`, and a command must not be able to write there.
 */
async function separate(root: string, spot: Spot): Promise<void> {
  const copy = onDisk(`${root}/${parentOf(spot.path)}/${randomUUID()}`);
  await writeFile(copy, readChunks(spot), { flag: 'wx', mode: 0o600 });
  await utimes(copy, new Date(), new Date(Math.round(spot.mtimeMs)));
  await chmod(copy, spot.mode);
  renameSync(copy, spot.location);
}

async function read(spot: Spot, packer: Packer, pace: Pace): Promise<Node> {
  const { type, mode } = spot;
  if (type === 'directory') return { type, mode };
  if (type === 'link') return { type, target: readlinkSync(spot.location, 'latin1') };
  const chunks: Chunk[] = [];
  for (const bytes of readChunks(spot)) {
    chunks.push(await packer.add(bytes));
    if (pace.isDue) await pace.rest();
  }
  return { type: 'file', mode, mtime: Math.round(spot.mtimeMs), chunks };
}

/** Stores how a folder differs from the snapshot that it had. Nothing may write to it meanwhile. */
export async function commit(scanner: Scanner, store: SnapshotStore, from: Snapshot, pace: Pace): Promise<Commit> {
  const scan = await scanner.scan(from.manifest, pace);
  const { number, below } = nextLayer(from);
  const merged = new Set(from.layers.slice(below.length).flatMap(({ paths }) => paths));
  const poor = poorPacks(from, below.length === 0 ? from.manifest.keys() : merged);
  const isPoor = ({ pack }: Chunk): boolean => poor.has(pack.name);

  const stored = new Map<string, Chunk>();
  let bytesBefore = 0;
  for (const node of from.manifest.values()) {
    bytesBefore += sizeOf(node);
    for (const chunk of chunksOf(node)) if (!isPoor(chunk)) stored.set(chunk.hash, chunk);
  }
  scanner.refuseOverLimit(scan, bytesBefore);

  const packer = new Packer(store, stored);
  const manifest = new Map<string, Node>();
  const changed = new Set<string>();
  const unkept: string[] = [];
  let staying = 0;
  for (const spot of scan.spots) {
    const { path } = spot;
    if (spot.type === 'other') {
      unlinkSync(spot.location);
      unkept.push(path);
      continue;
    }
    const before = from.manifest.get(path);
    if (before) staying += 1;
    if (!spot.node || spot.node !== before) {
      if (pace.isDue) await pace.rest();
      const node = await read(spot, packer, pace);
      if (spot.type === 'file' && spot.links > 1) await separate(scanner.root, spot);
      spot.node = before && areSame(node, before) ? before : node;
      if (spot.node !== before) changed.add(path);
    }
    manifest.set(path, spot.node);
  }
  if (staying < from.manifest.size) for (const path of from.manifest.keys()) if (!manifest.has(path)) changed.add(path);

  const isNew = changed.size > 0 || from.layers.length === 0;
  for (const spot of isNew && poor.size > 0 ? scan.spots : []) {
    if (!chunksOf(spot.node).some(isPoor)) continue;
    manifest.set(spot.path, (spot.node = await read(spot, packer, pace)));
    changed.add(spot.path);
  }
  closeAgain(scan);
  const paths = below.length === 0 ? [] : [...new Set([...merged, ...changed])];
  const snapshot = isNew ? await packer.finish(manifest, number, below, paths) : from;
  return { snapshot, unkept, ignored: scan.ignored, bytes: scan.bytes };
}
