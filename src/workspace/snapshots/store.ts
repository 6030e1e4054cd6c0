import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { z } from 'zod';
import { upgradeNeeded } from '../../session/errors.js';
import { present } from '../../session/present.js';
import { parentOf } from '../names.js';
import type { Chunk, Layer, Node, Pack, Snapshot } from './manifest.js';
import type { Objects } from './objects.js';

// Each object is gzipped, and holds the length of a header, that header as JSON, and chunks. A layer's header lists the
// layers below it and its changes. A small layer holds its own chunks, so that a small commit is one object.

const VERSION = 1;
const LENGTH_BYTES = 4;
const CACHE_BYTES = 32 * 1024 * 1024;
const ZLIB = { level: 3, chunkSize: 256 * 1024 };
export const AT_ONCE = 4;

/** A hash, a size, an index in `packs` and an offset. */
const storedChunk = z.tuple([z.string(), z.number(), z.number(), z.number()]);
const storedChange = z.union([
  z.tuple([z.literal('file'), z.string(), z.number(), z.number(), z.array(storedChunk)]),
  z.tuple([z.literal('directory'), z.string(), z.number()]),
  z.tuple([z.literal('link'), z.string(), z.string()]),
  z.tuple([z.literal('gone'), z.string()]),
]);
const layerHeader = z.object({
  number: z.number(),
  below: z.array(z.string()),
  /** An empty name stands for the layer itself. */
  packs: z.array(z.string()),
  changes: z.array(storedChange),
});
type LayerHeader = z.infer<typeof layerHeader>;
type StoredChange = z.infer<typeof storedChange>;

interface Opened {
  readonly header: unknown;
  readonly data: Buffer;
  readonly bytes: number;
}

function toStored(path: string, node: Node | undefined, indexOf: (pack: Pack) => number): StoredChange {
  if (!node) return ['gone', path];
  if (node.type === 'link') return ['link', path, node.target];
  if (node.type === 'directory') return ['directory', path, node.mode];
  return ['file', path, node.mode, node.mtime, node.chunks.map((c) => [c.hash, c.size, indexOf(c.pack), c.offset])];
}

function fromStored(change: StoredChange, packs: readonly Pack[]): Node | undefined {
  if (change[0] === 'gone') return undefined;
  if (change[0] === 'link') return { type: 'link', target: change[2] };
  if (change[0] === 'directory') return { type: 'directory', mode: change[2] };
  const chunks = change[4].map(([hash, size, at, offset]) => ({
    hash,
    size,
    pack: present(packs[at], 'pack'),
    offset,
  }));
  return { type: 'file', mode: change[2], mtime: change[3], chunks };
}

/** Whoever wrote a snapshot, no path in it may lead upward or through a link. */
function refuseEscapes({ name, manifest }: Snapshot): void {
  for (const path of manifest.keys()) {
    const parent = parentOf(path);
    if (/(?:^|\/)\.{0,2}$|^\/|[\0\u0100-\uffff]/.test(path) || (parent && manifest.get(parent)?.type !== 'directory'))
      throw new Error(`The snapshot ${name} is damaged: it has a path that is in none of its folders.`);
  }
}

/** Reads and writes the layers and packs of one session's snapshots. It keeps what it read last, so make one for each job. */
export class SnapshotStore {
  readonly #objects: Objects;
  readonly #opened = new LRUCache<string, Opened>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ bytes }) => bytes,
    ignoreFetchAbort: true,
    fetchMethod: (name) => this.#fetch(name),
  });

  constructor(objects: Objects) {
    this.#objects = objects;
  }

  async load(name: string): Promise<Snapshot> {
    const top = await this.#layer(name);
    const below = await pMap(top.below, async (one) => [one, await this.#layer(one)] as const, { concurrency: 16 });
    const manifest = new Map<string, Node>();
    const layers = [...below, [name, top] as const].map(([own, { number, packs, changes }]): Layer => {
      const named = packs.map((pack) => ({ name: pack || own }));
      for (const change of changes) {
        const node = fromStored(change, named);
        if (node) manifest.set(change[1], node);
        else manifest.delete(change[1]);
      }
      return { name: own, number, paths: number === 0 ? [] : changes.map((change) => change[1]) };
    });
    const snapshot = { name, manifest, layers };
    refuseEscapes(snapshot);
    return snapshot;
  }

  /** The objects that a layer refers to. With those of the layers among them, they are all that its snapshot needs. */
  async namedBy(name: string): Promise<{ layers: readonly string[]; packs: readonly string[] }> {
    const { below, packs } = await this.#layer(name);
    return { layers: below, packs: packs.filter(Boolean) };
  }

  async readPack(name: string): Promise<Buffer> {
    return (await this.#opened.forceFetch(name)).data;
  }

  async readChunk({ pack, offset, size }: Chunk): Promise<Buffer> {
    return (await this.readPack(pack.name)).subarray(offset, offset + size);
  }

  async read(chunks: readonly Chunk[]): Promise<Buffer> {
    return Buffer.concat(await pMap(chunks, (chunk) => this.readChunk(chunk), { concurrency: AT_ONCE }));
  }

  putPack(chunks: readonly Uint8Array[]): Promise<string> {
    return this.#put({}, chunks);
  }

  /** `own` are the chunks of the one pack that has no name yet. */
  putLayer(
    number: number,
    below: readonly Layer[],
    changes: Iterable<readonly [string, Node | undefined]>,
    own: readonly Uint8Array[],
  ): Promise<string> {
    const packs = new Map<string, number>();
    const indexOf = ({ name }: Pack): number => packs.get(name) ?? packs.set(name, packs.size).size - 1;
    const stored = Array.from(changes, ([path, node]) => toStored(path, node, indexOf));
    const header: LayerHeader = {
      number,
      below: below.map(({ name }) => name),
      packs: [...packs.keys()],
      changes: stored,
    };
    return this.#put(header, own);
  }

  async #layer(name: string): Promise<LayerHeader> {
    return layerHeader.parse((await this.#opened.forceFetch(name)).header);
  }

  async #put(header: object, chunks: readonly Uint8Array[]): Promise<string> {
    const json = Buffer.from(JSON.stringify({ version: VERSION, ...header }));
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(json.length);
    return this.#objects.put(await promisify(gzip)(Buffer.concat([length, json, ...chunks]), ZLIB));
  }

  async #fetch(name: string): Promise<Opened> {
    const bytes = await promisify(gunzip)(await this.#objects.get(name), { chunkSize: 1024 * 1024 });
    const end = LENGTH_BYTES + bytes.readUInt32BE();
    const header = JSON.parse(bytes.toString('utf8', LENGTH_BYTES, end)) as { version?: unknown };
    if (header.version !== VERSION) throw upgradeNeeded("A workspace's snapshot", header.version);
    return { header, data: bytes.subarray(end), bytes: bytes.length };
  }
}
