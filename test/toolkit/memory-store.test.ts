// A memory needs only its file store, so these tests have no worker. Each client has its own cache, as a process has.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { directoryStore, type FileStore } from '../../src/files/index.js';
import { memoryOf } from '../../src/files/memory/memory.js';
import { Shelf } from '../../src/files/memory/shelf.js';
import { SessionClient } from '../../src/index.js';
import { filesIn, newDirectory, sealingCodec } from '../files/support.js';
import { gate } from '../support/world.js';
import { storedText } from './support.js';

function setUp() {
  const directory = newDirectory();
  const real = directoryStore(directory);
  const sessions = (faults: Partial<FileStore> = {}, options = {}) =>
    new SessionClient(new Client(options), { files: { ...real, ...faults } });
  const attempt = (idempotencyKey: string) => {
    const open = async () => ({ shelf: (await Shelf.open(new Client(), real))!, name: 'acme' });
    return memoryOf({ open, idempotencyKey, writer: {} });
  };
  return { directory, real, sessions, attempt, open: (faults?: Partial<FileStore>) => sessions(faults).memory('acme') };
}

const plusOne = (count = 0) => count + 1;

test('updates from three processes each count once, and a reader that starts late needs few reads', async () => {
  const { open, real } = setUp();
  const memories = [open(), open(), open()];
  const counts = await Promise.all(Array.from({ length: 70 }, (_, n) => memories[n % 3]!.update('count', plusOne)));
  expect(new Set(counts).size).toBe(70);
  let reads = 0;
  expect(await open({ get: (...args) => ((reads += 1), real.get(...args)) }).get('count')).toBe(70);
  expect(reads).toBeLessThan(20);
});

test('a writer that stood still while the key was written and deleted starts over', async () => {
  const { open, real } = setUp();
  const [reached, resumed] = [gate(), gate()];
  const slow = open({
    putIfAbsent: async (...args) => (reached.open(), await resumed.opened, real.putIfAbsent(...args)),
  });
  const claim = slow.update<string>('owner', (owner) => owner ?? 'slow');
  await reached.opened;
  await open().update('owner', () => 'first');
  await open().delete('owner');
  await open().update('owner', () => 'second');
  resumed.open();
  expect(await claim).toBe('second');
});

test("an operator's update counts once if the store's client repeats its put", async () => {
  const { open, real } = setUp();
  const repeating = open({ putIfAbsent: (...args) => real.putIfAbsent(...args).then(() => real.putIfAbsent(...args)) });
  expect([await repeating.update('count', plusOne), await open().get('count')]).toEqual([1, 1]);
});

test('a function that takes time holds up nobody, and runs again if the value has changed', async () => {
  const memory = setUp().open();
  const seen: unknown[] = [];
  const updated = await memory.update<number>('count', async (count) => {
    if (seen.push(count) === 1) await memory.update('count', () => 10);
    return plusOne(count);
  });
  expect([updated, seen]).toEqual([11, [undefined, 10]]);
  await expect(memory.update('count', () => Promise.reject(new Error('No')))).rejects.toThrow('No');
  expect(await memory.update('count', () => undefined)).toBe(11);
});

test('each attempt at a call gets the first outcomes, whatever has been written since', async () => {
  const { open, attempt } = setUp();
  const run = async (memory = attempt('call')) => [
    await memory.update('count', plusOne),
    await memory.update('count', plusOne),
    await memory.update<string>('owner', (owner) => owner ?? 'me'),
    await memory.delete('note'),
  ];
  await open().update('owner', () => 'another');
  const first = [1, 2, 'another', false];
  expect(await Promise.all([run(), run()])).toEqual([first, first]);
  for (const key of ['count', 'owner', 'note']) await open().update(key, () => 50);
  expect(await run()).toEqual(first);
  expect((await open().list()).map(({ value }) => value)).toEqual([50, 50, 50]);
  await open().delete('count');
  await expect(run()).rejects.toThrow('was applied, and its value has since been deleted');
});

test('a deletion removes the key and all its values from the store, and a repeat finishes one that was cut short', async () => {
  const { open, directory } = setUp();
  const reader = open();
  for (const value of ['Elm Street', 'Oak Street']) await open().update('home-address', () => value);
  expect(await reader.search('streets')).toMatchObject([{ value: 'Oak Street' }]);
  const failing = open({ put: () => Promise.reject(new Error('ENOSPC')) });
  await expect(failing.delete('home-address')).rejects.toMatchObject({ code: 'store_unavailable', mayApply: true });
  expect(storedText(directory)).toContain('Elm Street');

  expect(await open().delete('home-address')).toBe(false);
  expect(storedText(directory)).not.toMatch(/Street|home-address|acme/);
  expect([await reader.search('streets'), await open().list()]).toEqual([[], []]);
});

test('no two names share a scope, nor do two namespaces', async () => {
  const { sessions } = setUp();
  const names = [
    'a',
    'A',
    'a/',
    'a/b',
    '../a',
    ' a',
    'a\0',
    '\u00e9',
    'e\u0301',
    '\ud800',
    '\ud801',
    '\ufffd',
    '__proto__',
  ];
  const scopes = [...names.map((name) => sessions().memory(name)), sessions({}, { namespace: 'other' }).memory('a')];
  await Promise.all(scopes.map((memory, index) => memory.update('__proto__', () => index)));
  for (const [index, memory] of scopes.entries()) expect(await memory.list()).toMatchObject([{ value: index }]);
  for (const name of ['', undefined, 7]) expect(() => sessions().memory(name as any)).toThrow('Invalid scope');
});

test('a search ranks by the words of keys and values, in any script', async () => {
  const memory = setUp().open();
  const values = { diet: 'Allergic to peanuts', 'invoice/1042': { paidBy: 'Zoë' }, city: '她住在北京', pet: 'A dog' };
  for (const [key, value] of Object.entries(values)) await memory.update(key, () => value);
  const keys = async (query: string) => (await memory.search(query)).map(({ key }) => key);
  const found = await Promise.all(['peanut allergy', 'Is 1042 paid?', 'zoe', '北京', 'cat'].map(keys));
  expect(found).toEqual([['diet'], ['invoice/1042'], ['invoice/1042'], ['city'], []]);
});

test('a value that is too large or no JSON is refused, and a value that was read is a copy', async () => {
  const memory = setUp().open();
  await memory.update('list', () => [1]);
  ((await memory.get('list')) as number[]).push(7);
  expect(await memory.update<number[]>('list', (list) => (list!.push(2), list!))).toEqual([1, 2]);
  await expect(memory.update('list', () => 'x'.repeat(65_536))).rejects.toMatchObject({ code: 'too_large' });
  await expect(memory.update('list', () => () => 1)).rejects.toMatchObject({ code: 'invalid_input' });
  await expect(memory.get('')).rejects.toMatchObject({ code: 'invalid_input' });
  expect(await memory.get('list')).toEqual([1, 2]);
});

test('records pass through the codec, and one that is damaged is an error and not an absent key', async () => {
  const { sessions, directory } = setUp();
  const sealed = () => sessions({}, { dataConverter: { payloadCodecs: [sealingCodec('key')] } }).memory('acme');
  await sealed().update('iban', () => 'DE89370400440532013000');
  expect(storedText(directory)).not.toMatch(/iban|DE89/);
  expect(await sealed().get('iban')).toBe('DE89370400440532013000');
  await expect(sessions().memory('acme').get('iban')).rejects.toThrow('A payload codec wrote this file');
  const record = filesIn(directory).find((path) => path.endsWith('/0'))!;
  writeFileSync(record, readFileSync(record).subarray(0, -1));
  await expect(sealed().get('iban')).rejects.toMatchObject({ code: 'log_lost' });
});

test('a full scope refuses a new key, and takes one again after a deletion', async () => {
  const { open, real } = setUp();
  await open().update('own', () => 1);
  const shelf = (await Shelf.open(new Client(), real))!;
  await shelf.use(shelf.idOf('acme'), async ({ records }) => {
    const { slot } = await records.get(0);
    const slots = Array.from({ length: 20_000 }, (_, n) => [n === 0 ? slot : `other-${n}`, 0, 6] as const);
    await records.saveCheckpoint({ v: 1, length: 1, slots, writes: [], unpurged: [] });
  });
  const memory = open();
  await expect(memory.update('new', () => 1)).rejects.toThrow('The scope has 20000 keys');
  expect(await memory.update('own', plusOne)).toBe(2);
  await memory.delete('own');
  expect(await memory.update('new', () => 1)).toBe(1);
});
