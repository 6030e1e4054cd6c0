import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { z } from 'zod';
import { look } from '../../client/read/look.js';
import { describe, filesAt, type Address, type Endpoint } from '../../client/transport/address.js';
import { hasCode } from '../../client/transport/failures.js';
import { wrongStore } from '../../files/errors.js';
import { guarded } from '../../files/guarded.js';
import {
  familyFolder,
  incarnationFolder,
  OWNER_NOTE,
  SESSIONS_FOLDER,
  timeOfName,
  type OwnerNote,
} from '../../files/layout.js';
import { getWhole, type FileStore } from '../../files/store.js';
import { findStore, namespaceIdOf } from '../../files/temporal.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { shortDigest } from '../../session/frozen/ids.js';
import { memoIn } from '../../store/executions.js';
import { readRecords } from '../../store/log-reader.js';
import { isGap, lostError } from '../../store/losses.js';
import { objectsOf } from '../../store/named-objects.js';
import { objectsOfSnapshots, snapshotsIn } from '../../workspace/snapshots/reach.js';

export interface SweepOptions {
  /** What is younger than this is spared, since its entry or its session may yet come. Default: 7 days. */
  readonly graceMs?: number;
}

export interface Swept {
  /** The sessions that Temporal no longer has, whose files were all removed. */
  readonly sessions: number;
  /** The objects of other sessions that no entry names. */
  readonly objects: number;
  /** The sessions whose log could not be read whole, as under another codec. Their files stay. */
  readonly skipped: number;
}

const sweepOptions = z.strictObject({
  graceMs: z
    .number()
    .nonnegative()
    .default(7 * 86_400_000),
});
/** The time up to which a sweep has looked at an incarnation's objects, so that the next need not read its log again. */
const SWEPT_FOLDER = 'swept/';

async function storeAt(client: Client, given: FileStore | undefined): Promise<FileStore | undefined> {
  const store = await findStore(client, given);
  return store && guarded(() => Promise.resolve(store));
}

/** The incarnations below a folder that belong to the client's namespace. Another server may share the store. */
async function* ownersIn(client: Client, store: FileStore, folder: string): AsyncGenerator<OwnerNote> {
  const namespaceId = await namespaceIdOf(client);
  const keys: string[] = [];
  for await (const key of store.list(folder)) if (key.endsWith(`/${OWNER_NOTE}`)) keys.push(key);
  for (const key of keys) {
    const note = ownerNote.safeParse((await getWhole(store, key))?.toString()).data;
    if (note && namespaceId !== undefined && note.namespaceId === namespaceId) yield note;
  }
}

const ownerNote: z.ZodType<OwnerNote> = z
  .string()
  .transform((text): unknown => (/^\{.*\}$/s.test(text) ? JSON.parse(text) : undefined))
  .pipe(
    z.object({
      v: z.literal(1),
      session: z.string(),
      nonce: z.string(),
      namespaceId: z.string().optional(),
      time: z.number(),
    }),
  );

/** The note goes last, so that a deletion which is cut short leaves the rest findable. */
async function deleteIncarnation(store: FileStore, nonce: string): Promise<void> {
  const folder = incarnationFolder(nonce);
  const keys: string[] = [];
  for await (const key of store.list(folder)) if (key !== folder + OWNER_NOTE) keys.push(key);
  await pMap(keys, (key) => store.delete(key), { concurrency: 16 });
  await store.delete(folder);
}

/** Rejects unless the client has the store with this id. Without it, a deletion would report what it has not done. */
export async function refuseWithoutStore({ client, files }: Endpoint, id: string | undefined): Promise<void> {
  if (id === undefined) return;
  const found = await (await storeAt(client, files))?.id();
  if (found !== id) throw wrongStore(id, found);
}

/**
 * Deletes the objects of these incarnations, or rejects with none deleted if one used another store. It also deletes
 * those of any other of the session's family that `also` accepts, such as a copy that an erasure abandoned. It gives the number of those others.
 */
export async function deleteFiles(
  { endpoint, id }: Address,
  incarnations: readonly { readonly nonce: string; readonly state?: { readonly store?: string } }[],
  also?: (owner: OwnerNote) => boolean,
): Promise<number> {
  const { client, files } = endpoint;
  for (const used of new Set(incarnations.map(({ state }) => state?.store))) await refuseWithoutStore(endpoint, used);
  const store = await storeAt(client, files);
  if (!store) return 0;
  for (const { nonce } of incarnations) await deleteIncarnation(store, nonce);
  if (!also) return 0;
  let others = 0;
  for await (const owner of ownersIn(client, store, familyFolder(id))) {
    if (!also(owner)) continue;
    await deleteIncarnation(store, owner.nonce);
    others += 1;
  }
  return others;
}

/** Deletes the objects from before `cutoff` that no entry names. A log with a gap may name any, so it keeps them all. */
async function sweepObjects(address: Address, store: FileStore, nonce: string, cutoff: number): Promise<number> {
  const objects = filesAt(address, nonce).in(await store.id());
  const mark = incarnationFolder(nonce) + SWEPT_FOLDER;
  const [names, marks] = [new Set<string>(), [0]];
  for await (const name of objects.names()) {
    if (name.startsWith(SWEPT_FOLDER)) marks.push(Number(name.slice(SWEPT_FOLDER.length)));
    // A name has whole seconds.
    else if (timeOfName(name) + 1_000 <= cutoff) names.add(name);
  }
  const sweptUpTo = Math.max(...marks);
  if (![...names].some((name) => timeOfName(name) + 1_000 > sweptUpTo)) return 0;

  const { log, state } = await look(address);
  // A delegate may be writing to its parent's workspace, and only its own log names those objects so far.
  if (log.nonce !== nonce || state.calls.some(({ phase }) => phase === 'delegated')) return 0;
  const snapshots = new Set(state.workspace ? [state.workspace.snapshot] : []);
  for await (const record of readRecords(log, 0)) {
    for (const name of snapshotsIn(record)) snapshots.add(name);
    if (isGap(record)) throw lostError(record);
    for (const { object } of await objectsOf(record, log.segments)) names.delete(object);
  }
  for (const { object } of await objectsOfSnapshots(objects, snapshots)) names.delete(object);
  await objects.delete([...names].map((object) => ({ object })));
  await store.delete(mark);
  await store.put(mark + String(Math.floor(cutoff)), new Uint8Array());
  return names.size;
}

async function sweepOwner(
  endpoint: Endpoint,
  store: FileStore,
  owner: OwnerNote,
  cutoff: number,
): Promise<Partial<Swept>> {
  const address = { endpoint, id: owner.session };
  const run = await describe(address);
  // A workflow with no memo has yet to meet a worker, so it may be this session.
  if (run && (memoIn(run)?.nonce ?? owner.nonce) === owner.nonce)
    return { objects: await sweepObjects(address, store, owner.nonce, cutoff) };
  await deleteIncarnation(store, owner.nonce);
  return { sessions: 1 };
}

/** Removes what no session needs: objects that no entry came to name, and those of sessions that Temporal no longer has. */
export async function sweep(endpoint: Endpoint, options: SweepOptions, signal?: AbortSignal): Promise<Swept> {
  const cutoff = Date.now() - parseInput('sweep options', sweepOptions, options).graceMs;
  const store = await storeAt(endpoint.client, endpoint.files);
  if (!store)
    throw new LongloopError('no_store', 'There is no file store to sweep. Pass `files`, or to the CLI --files.');
  const swept = { sessions: 0, objects: 0, skipped: 0 };
  for await (const owner of ownersIn(endpoint.client, store, SESSIONS_FOLDER)) {
    signal?.throwIfAborted();
    if (owner.time > cutoff) continue;
    const counts = await sweepOwner(endpoint, store, owner, cutoff).catch((error: unknown): Partial<Swept> => {
      if (hasCode(error, 'no_server', 'store_unavailable')) throw error;
      return { skipped: 1 };
    });
    for (const key of ['sessions', 'objects', 'skipped'] as const) swept[key] += counts[key] ?? 0;
  }
  return swept;
}

/** Sweeps unless another worker of the namespace has begun to today. It gives undefined then, or if there is no store. */
export async function sweepIfDue(endpoint: Endpoint, signal?: AbortSignal): Promise<Swept | undefined> {
  const [store, namespaceId] = [await storeAt(endpoint.client, endpoint.files), await namespaceIdOf(endpoint.client)];
  if (!store || !namespaceId) return undefined;
  const folder = `sweeps/${shortDigest(namespaceId)}/`;
  const today = folder + new Date().toISOString().slice(0, 10);
  if (!(await store.putIfAbsent(today, new Uint8Array()))) return undefined;
  for await (const key of store.list(folder)) if (key < today) await store.delete(key);
  return sweep(endpoint, {}, signal);
}
