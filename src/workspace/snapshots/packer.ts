import { hashOf, type Chunk, type Layer, type Manifest, type Pack, type Snapshot } from './manifest.js';
import { AT_ONCE, type SnapshotStore } from './store.js';

export const PACK_BYTES = 4 * 1024 * 1024;
/** A layer holds its chunks itself if they are no larger than this. Every reader of the manifest has to fetch those. */
const INLINE_BYTES = 256 * 1024;

/** Writes one snapshot: first the chunks that are new, in packs, and then the layer that names them. */
export class Packer {
  readonly #store: SnapshotStore;
  readonly #known: Map<string, Chunk>;
  readonly #puts: Promise<void>[] = [];
  #pack: Pack = { name: '' };
  #chunks: Uint8Array[] = [];
  #bytes = 0;

  /** `known` are chunks that need not be stored again, by hash. */
  constructor(store: SnapshotStore, known = new Map<string, Chunk>()) {
    this.#store = store;
    this.#known = known;
  }

  async add(bytes: Uint8Array, hash = hashOf(bytes)): Promise<Chunk> {
    const known = this.#known.get(hash);
    if (known) return known;
    const chunk = { hash, size: bytes.length, pack: this.#pack, offset: this.#bytes };
    this.#known.set(hash, chunk);
    this.#chunks.push(bytes);
    this.#bytes += bytes.length;
    if (this.#bytes >= PACK_BYTES) this.#putPack();
    if (this.#puts.length >= AT_ONCE) await this.#puts.shift();
    return chunk;
  }

  /** Stores a layer with these paths of the manifest. With no layer below it, that is a base, and has them all. */
  async finish(manifest: Manifest, number = 0, below: readonly Layer[] = [], paths: string[] = []): Promise<Snapshot> {
    if (this.#bytes > INLINE_BYTES) this.#putPack();
    await Promise.all(this.#puts);
    const changes = below.length === 0 ? manifest : paths.map((path) => [path, manifest.get(path)] as const);
    const name = await this.#store.putLayer(number, below, changes, this.#chunks);
    this.#pack.name = name;
    return { name, manifest, layers: [...below, { name, number, paths }] };
  }

  #putPack(): void {
    const pack = this.#pack;
    const put = this.#store.putPack(this.#chunks).then((name) => void (pack.name = name));
    // Its failure is met when its turn comes.
    put.catch(() => undefined);
    this.#puts.push(put);
    [this.#pack, this.#chunks, this.#bytes] = [{ name: '' }, [], 0];
  }
}
