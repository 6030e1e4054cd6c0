import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { getWhole, type ByteRange, type FileStore } from '../files/store.js';

/** One promise of the `FileStore` interface. `run` rejects if the store breaks it. */
export interface FileStoreCase {
  readonly name: string;
  readonly run: () => Promise<void>;
}

/** Two handles on one store, as two processes would have, and a folder of the case's own. */
interface Scene {
  readonly store: FileStore;
  readonly other: FileStore;
  readonly folder: string;
}

const MB = 1024 * 1024;
/** Past the size at which stores usually change to an upload in parts. */
const LARGE_BYTES = 17 * MB + 1;

async function textAt(store: FileStore, key: string, range?: ByteRange): Promise<string | undefined> {
  return (await getWhole(store, key, range))?.toString();
}

async function keysIn(store: FileStore, folder: string): Promise<string[]> {
  const keys: string[] = [];
  for await (const key of store.list(folder)) keys.push(key);
  return keys.sort();
}

function assertKeys(found: readonly string[], wanted: readonly string[]): void {
  assert.equal(found.join(), wanted.toSorted().join());
}

/** Gives bytes in pieces of an odd size, and then does `atEnd`. */
async function* streamed(bytes: Buffer, atEnd?: () => Promise<void>): AsyncGenerator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += 100_003) yield bytes.subarray(at, at + 100_003);
  await atEnd?.();
}

const CASES: Record<string, (scene: Scene) => Promise<void>> = {
  async 'all handles have one id'({ store, other }) {
    const ids = await Promise.all([store.id(), other.id(), store.id()]);
    assert.match(ids[0], /^[!-~]{1,128}$/);
    assert.equal(new Set(ids).size, 1);
  },

  async 'what is put can be got at once, and a missing key is undefined'({ store, other, folder }) {
    assert.equal(await other.get(`${folder}a/b`), undefined);
    assert.equal(await other.get(`${folder}a/b`, { last: 4 }), undefined);
    for (const text of ['first', 'second, which is longer', '']) {
      await store.put(`${folder}a/b`, Buffer.from(text));
      assert.equal(await textAt(other, `${folder}a/b`), text);
    }
  },

  async 'a large stream comes back whole'({ store, other, folder }) {
    const bytes = randomBytes(LARGE_BYTES);
    await store.put(`${folder}large`, streamed(bytes));
    assert.ok((await getWhole(other, `${folder}large`))?.equals(bytes));
    const range = { start: 8 * MB - 5, end: 9 * MB };
    assert.ok((await getWhole(other, `${folder}large`, range))?.equals(bytes.subarray(range.start, range.end)));
    assert.equal(await other.putIfAbsent(`${folder}large`, streamed(Buffer.alloc(LARGE_BYTES))), false);
    assert.ok((await getWhole(other, `${folder}large`, { last: 64 }))?.equals(bytes.subarray(-64)));
  },

  async 'a range gives as much of it as there is'({ store, folder }) {
    await store.put(`${folder}digits`, Buffer.from('0123456789'));
    const ranges: [ByteRange, string][] = [
      [{ start: 0, end: 1 }, '0'],
      [{ start: 3, end: 7 }, '3456'],
      [{ start: 8, end: 99 }, '89'],
      [{ start: 4, end: 4 }, ''],
      [{ start: 10, end: 12 }, ''],
      [{ last: 3 }, '789'],
      [{ last: 99 }, '0123456789'],
    ];
    for (const [range, text] of ranges) assert.equal(await textAt(store, `${folder}digits`, range), text);
    await store.put(`${folder}empty`, Buffer.alloc(0));
    assert.equal(await textAt(store, `${folder}empty`, { last: 3 }), '');
  },

  async 'a write shows only once it is whole, and one that fails changes nothing'({ store, other, folder }) {
    await store.put(`${folder}old`, Buffer.from('old'));
    const isUnchanged = async (): Promise<boolean> =>
      (await textAt(other, `${folder}old`)) === 'old' && (await keysIn(other, folder)).length === 1;
    for (const [key, size] of [[`${folder}old`, 10] as const, [`${folder}new`, 9 * MB] as const]) {
      let wasHidden = false;
      const cut = streamed(randomBytes(size), async () => {
        wasHidden = await isUnchanged();
        throw new Error('The source failed.');
      });
      await assert.rejects(store.put(key, cut));
      assert.ok(wasHidden, 'An unfinished write could be seen.');
      assert.ok(await isUnchanged(), 'A failed write left a trace.');
    }
  },

  async 'of many who put a key if it is absent, exactly one does'({ store, other, folder }) {
    for (const key of [`${folder}1`, `${folder}2`, `${folder}3`]) {
      const claim = (index: number): Promise<boolean> =>
        (index % 2 ? store : other).putIfAbsent(key, Buffer.from(String(index)));
      const outcomes = await Promise.all(Array.from({ length: 16 }, (_, index) => claim(index)));
      assert.equal(outcomes.filter(Boolean).length, 1);
      assert.equal(await textAt(store, key), String(outcomes.indexOf(true)));
      await store.delete(key);
      assert.equal(await claim(0), true);
    }
  },

  async 'a listing has the keys below a folder, and no others'({ store, other, folder }) {
    const inside = [`${folder}a/1`, `${folder}a/b/c/2.json`];
    for (const key of [...inside, `${folder}ab/3`, `${folder}a-`]) await store.put(key, Buffer.from('x'));
    assertKeys(await keysIn(other, `${folder}a/`), inside);
    assertKeys(await keysIn(other, `${folder}none/`), []);
  },

  async 'a listing and a deletion go on past a thousand keys'({ store, other, folder }) {
    const keys = Array.from({ length: 1_020 }, (_, index) => `${folder}many/${index}`);
    for (let at = 0; at < keys.length; at += 30) {
      await Promise.all(keys.slice(at, at + 30).map((key) => store.put(key, Buffer.from('x'))));
    }
    assertKeys(await keysIn(other, folder), keys);
    await store.delete(`${folder}many/`);
    assertKeys(await keysIn(other, folder), []);
  },

  async 'deleting takes a key or a folder and nothing else, and may be repeated'({ store, other, folder }) {
    const kept = [`${folder}ab/1`, `${folder}key2`];
    for (const key of [...kept, `${folder}key`, `${folder}a/1`, `${folder}a/b/2`])
      await store.put(key, Buffer.from('x'));
    for (const doomed of ['key', 'a/', 'key', 'a/', 'never/was']) await store.delete(folder + doomed);
    assertKeys(await keysIn(other, folder), kept);
    assert.equal(await other.get(`${folder}key`), undefined);
  },
};

/**
 * The tests that a `FileStore` must pass, for any test runner. Each call of `open` gives a handle on the same store.
 * The cases work below the folder `conformance/`, and delete what they wrote.
 */
export function fileStoreSuite(open: () => FileStore | Promise<FileStore>): FileStoreCase[] {
  return Object.entries(CASES).map(([name, check]) => ({
    name,
    async run() {
      const scene = { store: await open(), other: await open(), folder: `conformance/${randomUUID()}/` };
      await check(scene).finally(() => scene.store.delete(scene.folder));
    },
  }));
}
