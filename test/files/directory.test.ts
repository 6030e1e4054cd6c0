import { mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { directoryStore, type FileStore } from '../../src/files/index.js';
import { fileStoreSuite } from '../../src/testing/file-store-suite.js';
import { filesIn, newDirectory } from './support.js';

const directory = join(newDirectory(), 'not/yet/made');

for (const { name, run } of fileStoreSuite(() => directoryStore(directory))) test(name, run);

test('the suite fails a store whose putIfAbsent looks first and writes afterwards', async () => {
  const sound = directoryStore(newDirectory());
  const racy: FileStore = {
    ...sound,
    putIfAbsent: async (key, bytes) => !(await sound.get(key)) && sound.put(key, bytes).then(() => true),
  };
  const race = fileStoreSuite(() => racy).find(({ name }) => name.includes('exactly one'))!;
  await expect(race.run()).rejects.toThrow();
});

test('two directories are two stores', async () => {
  expect(await directoryStore(newDirectory()).id()).not.toBe(await directoryStore(newDirectory()).id());
});

test.each(['../out', '/out', 'a/../../out', 'a//b', 'A', '.hidden', 'a\\b', 'a\0', ''])('%j is no key', async (key) => {
  const store = directoryStore(newDirectory());
  const calls = [store.put(key, Buffer.from('x')), store.get(key), store.delete(key), store.delete(`${key}/`)];
  for (const call of await Promise.allSettled(calls)) expect(call).toMatchObject({ reason: { code: 'invalid_input' } });
});

test('what a killed writer left is never listed, and goes after a day or with its folder', async () => {
  const root = newDirectory();
  mkdirSync(join(root, 'a'));
  for (const name of ['old', 'new']) writeFileSync(join(root, `a/.unfinished-${name}`), 'half');
  utimesSync(join(root, 'a/.unfinished-old'), 0, 0);
  expect(await directoryStore(root).list('a/')[Symbol.asyncIterator]().next()).toMatchObject({ done: true });
  expect(filesIn(root)).toEqual([join(root, 'a/.unfinished-new')]);
  await directoryStore(root).delete('a/');
  expect(filesIn(root)).toEqual([]);
});

test('a path that is a file fails, and does not read as empty', async () => {
  const path = join(newDirectory(), 'file');
  writeFileSync(path, '');
  await expect(directoryStore(path).get('a')).rejects.toThrow('ENOTDIR');
  await expect(directoryStore(path).list('a/')[Symbol.asyncIterator]().next()).rejects.toThrow('ENOTDIR');
});
