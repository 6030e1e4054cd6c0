import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { LostObjectError, StoreError } from '../../src/files/errors.js';
import { directoryStore, type FileStore } from '../../src/files/index.js';
import { SessionObjects, type ObjectOwner, type ObjectRef } from '../../src/files/objects.js';
import { newNonce } from '../../src/session/frozen/ids.js';
import { filesIn, newDirectory, sealingCodec } from './support.js';

const KB = 1024;

async function setUp() {
  const directory = newDirectory();
  const files = directoryStore(directory);
  const owner: ObjectOwner = {
    session: 'one',
    nonce: newNonce('one', randomUUID()),
    store: await files.id(),
    namespace: 'default',
    codecs: [sealingCodec('right')],
  };
  const open = (changes: Partial<ObjectOwner> = {}, store: FileStore = files) =>
    new SessionObjects(store, { ...owner, ...changes });
  const pathOf = (ref: ObjectRef) => filesIn(directory).find((path) => path.endsWith(ref.object))!;
  return { directory, files, owner, open, pathOf };
}

test.each([0, 1, 256 * KB - 1, 256 * KB, 256 * KB + 1, 900 * KB])('any part of %d bytes reads back', async (size) => {
  const { open } = await setUp();
  const bytes = randomBytes(size);
  const ref = await open().write(bytes);
  expect(ref.size).toBe(size);
  expect((await open().read(ref)).equals(bytes)).toBe(true);
  const parts = fc.asyncProperty(fc.nat(size + 5), fc.nat(size + 5), async (start, end) =>
    (await open().read(ref, start, end)).equals(bytes.subarray(start, end)),
  );
  await fc.assert(parts, { numRuns: 15 });
});

test('reading a part fetches only its chunk and the index', async () => {
  const { open, files } = await setUp();
  const ref = await open().write(randomBytes(4_000 * KB));
  const ranges: any[] = [];
  const spy: FileStore = { ...files, get: (key, range) => (ranges.push(range), files.get(key, range)) };
  await open({}, spy).read(ref, 2_100 * KB, 2_101 * KB);
  expect(ranges.map((range) => Math.floor((range.last ?? range.end - range.start) / KB))).toEqual([64, 256]);
});

test('neither the store nor a ref tells the content', async () => {
  const { open, directory } = await setUp();
  const [first, second] = [await open().write(Buffer.from('swordfish')), await open().write(Buffer.from('swordfish'))];
  expect(first.object).not.toBe(second.object);
  expect(first.digest).not.toBe(second.digest);
  expect(filesIn(directory).filter((path) => readFileSync(path).includes('swordfish'))).toEqual([]);
});

test('an object that is gone, cut, altered anywhere or swapped is named as lost', async () => {
  const { open, pathOf } = await setUp();
  const [ref, other] = [await open().write(randomBytes(300 * KB)), await open().write(randomBytes(300 * KB))];
  const path = pathOf(ref);
  const sound = readFileSync(path);
  const flipped = (at: number) => sound.map((byte, index) => (index === at ? byte ^ 0x40 : byte));
  const places = [0, 5, 20, 270 * KB, sound.length - 30, sound.length - 4, sound.length - 1];
  for (const bytes of [
    ...places.map(flipped),
    sound.subarray(0, -9),
    sound.subarray(9),
    '',
    readFileSync(pathOf(other)),
  ]) {
    writeFileSync(path, bytes);
    await expect(open().read(ref)).rejects.toThrow(new RegExp(`damaged.*${ref.object}`));
  }
  rmSync(path);
  await expect(open().read(ref)).rejects.toBeInstanceOf(LostObjectError);
});

test('a wrong key or a missing codec is not taken for a loss', async () => {
  const { open } = await setUp();
  const ref = await open().write(randomBytes(10));
  await expect(open({ codecs: [sealingCodec('wrong')] }).read(ref)).rejects.toThrow('unable to authenticate');
  await expect(open({ codecs: [] }).read(ref)).rejects.toThrow('Unknown encoding');
});

test('no store, another store and a volume that went away are never taken for empty', async () => {
  const { open, owner, directory } = await setUp();
  const mounted = open();
  const ref = await mounted.write(randomBytes(10));
  renameSync(directory, `${directory}-away`);
  for (const objects of [new SessionObjects(undefined, owner), open({}, directoryStore(newDirectory())), mounted]) {
    const calls = [
      () => objects.read(ref),
      () => objects.write(randomBytes(1)),
      () => objects.deleteAll(),
      () => objects.delete([ref]),
      () => objects.names().next(),
      () => objects.copyTo(objects, [ref]),
    ];
    for (const call of calls) await expect(call()).rejects.toThrow(`keeps files in the store ${owner.store}`);
  }
  expect(await open({}, directoryStore(`${directory}-away`)).read(ref)).toHaveLength(10);
});

test('a failing store is a StoreError, and a failing source keeps its own error and leaves nothing', async () => {
  const { open, files } = await setUp();
  const full: FileStore = { ...files, put: () => Promise.reject(new Error('ENOSPC')) };
  await expect(open({}, full).write(randomBytes(1))).rejects.toBeInstanceOf(StoreError);
  const cut = new Error('the upload was cut');
  async function* source() {
    yield randomBytes(600 * KB);
    throw cut;
  }
  await expect(open().write(source())).rejects.toBe(cut);
  expect((await open().names().next()).done).toBe(true);
});

test('a copy has the same refs under its own key, and outlives its source', async () => {
  const { open, pathOf, directory } = await setUp();
  const bytes = randomBytes(600 * KB);
  const [ref, lost] = [await open().write(bytes), await open().write(bytes)];
  rmSync(pathOf(lost));
  const fork = open({ session: 'two', nonce: newNonce('two', randomUUID()) });
  await open().copyTo(fork, [ref, lost]);
  await open().deleteAll();
  expect((await fork.read(ref)).equals(bytes)).toBe(true);
  await expect(fork.read(lost)).rejects.toBeInstanceOf(LostObjectError);
  await fork.deleteAll();
  expect(filesIn(directory)).toEqual([`${directory}/longloop-store-id`]);
});
