import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { mayBeSealed, type Receipt, type Receipts } from '../session/state/receipts.js';
import type { SessionState } from '../session/state/state.js';
import { lostSegmentIn, type Segments } from './segments.js';
import { refuseNewerVersion } from './versions.js';

/** The JSON in one segment of a session's index of receipts. The index is named by the hash of its newest part. */
interface Part {
  readonly v: 1;
  /** The hashes of all the parts before it, oldest first. A later part has the later word on a key. */
  readonly parts: readonly string[];
  readonly receipts: Receipts;
}

const NO_PART: Part = { v: 1, parts: [], receipts: {} };
/** This many keep a part well under the size of a segment. */
const PART_RECEIPTS = 2_000;

/** A part holds digests and names only, and never changes, so it is cached by its hash alone. */
const cache = new LRUCache<string, Part>({ maxSize: 32 * 1024 * 1024 });

/** The ids in a part that is lost are forgotten. */
async function readPart(segments: Segments, hash: string): Promise<Part> {
  const bytes = cache.get(hash) ?? (await segments.read(hash).catch(lostSegmentIn));
  if (!Buffer.isBuffer(bytes)) return typeof bytes === 'string' ? NO_PART : bytes;
  const part = JSON.parse(bytes.toString()) as Part;
  refuseNewerVersion('The index of receipts', part);
  cache.set(hash, part, { size: 3 * bytes.length });
  return part;
}

export async function hashesOfIndex(segments: Segments, index: string | undefined): Promise<string[]> {
  return index === undefined ? [] : [...(await readPart(segments, index)).parts, index];
}

/** Adds receipts to an index, or to none, and gives the new index. Adding them again writes nothing new. */
export async function sealReceipts(segments: Segments, index: string | undefined, receipts: Receipts): Promise<string> {
  const parts = await hashesOfIndex(segments, index);
  const unsealed = Object.entries(receipts);
  let hash: string;
  do {
    const part: Part = { v: 1, parts, receipts: Object.fromEntries(unsealed.splice(0, PART_RECEIPTS)) };
    hash = await segments.write(Buffer.from(JSON.stringify(part)));
    parts.push(hash);
  } while (unsealed.length > 0);
  return hash;
}

/** Gives the receipts that an index has for these keys, or all of them. */
export async function findReceipts(segments: Segments, index: string, keys?: readonly string[]): Promise<Receipts> {
  const wanted = async (hash: string): Promise<[string, Receipts[string] | undefined][]> => {
    const { receipts } = await readPart(segments, hash);
    return (keys ?? Object.keys(receipts)).filter((key) => key in receipts).map((key) => [key, receipts[key]]);
  };
  return Object.fromEntries(
    (await pMap(await hashesOfIndex(segments, index), wanted, { concurrency: 4 })).flat(),
  ) as Receipts;
}

/** Gives one receipt of a session, from its state or else from its index. */
export async function findReceipt(segments: Segments, state: SessionState, key: string): Promise<Receipt | undefined> {
  const index = mayBeSealed(state, key) ? state.sealedReceipts?.index : undefined;
  return (index === undefined ? state.receipts : await findReceipts(segments, index, [key]))[key];
}
