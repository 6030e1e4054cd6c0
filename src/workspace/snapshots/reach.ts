import pMap from 'p-map';
import { LostObjectError } from '../../files/errors.js';
import type { ObjectRef, SessionObjects } from '../../files/objects.js';
import type { Entry } from '../../session/log/entries.js';
import { byName, refOf } from './objects.js';
import { SnapshotStore } from './store.js';

/** The snapshots that an entry names. */
export function snapshotsIn(entry: Entry): string[] {
  const names = [
    'snapshot' in entry ? entry.snapshot : undefined,
    entry.type === 'workspace' ? entry.first : undefined,
  ];
  return names.flatMap((name) => (name ? [name] : []));
}

/** Every object that these snapshots need. An entry names only a snapshot's top layer, which names the others. */
export async function objectsOfSnapshots(objects: SessionObjects, snapshots: Iterable<string>): Promise<ObjectRef[]> {
  const store = new SnapshotStore(byName(objects));
  const [layers, packs] = [new Set(snapshots), new Set<string>()];
  const visit = async (name: string): Promise<string[]> => {
    const named = await store.namedBy(name).catch((error: unknown) => {
      if (error instanceof LostObjectError) return { layers: [], packs: [] };
      throw error;
    });
    for (const pack of named.packs) packs.add(pack);
    return named.layers.filter((layer) => !layers.has(layer) && layers.add(layer));
  };
  for (let next = [...layers]; next.length > 0;) next = (await pMap(next, visit, { concurrency: 8 })).flat();
  return Array.from(new Set([...layers, ...packs]), refOf);
}
