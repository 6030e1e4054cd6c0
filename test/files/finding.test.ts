import { Client, Connection } from '@temporalio/client';
import { afterAll, expect, test } from '@jest/globals';
import { renameSync, existsSync } from 'node:fs';
import { directoryStore } from '../../src/files/index.js';
import { findStore } from '../../src/files/temporal.js';
import { SessionClient } from '../../src/index.js';
import { startDevServer } from '../../src/server/dev-server.js';
import { newDirectory } from './support.js';

const directory = newDirectory();
const server = await startDevServer({ files: directory });
const connection = await Connection.connect({ address: server.address });
afterAll(() => connection.close().finally(server.stop));

test('a path is refused as `files`, with the way out', () => {
  expect(() => new SessionClient(new Client({ connection }), { files: '/mnt' as any })).toThrow('directoryStore(path)');
});

test("a client finds its embedded server's store unaided, but never makes one where the server points", async () => {
  const given = directoryStore(newDirectory());
  expect(await findStore(new Client({ connection }), given)).toBe(given);
  expect(await (await findStore(new Client({ connection }), undefined))?.id()).toBe(
    await directoryStore(directory).id(),
  );
  renameSync(directory, `${directory}-elsewhere`);
  expect(await findStore(new Client({ connection }), undefined)).toBeUndefined();
  expect(existsSync(directory)).toBe(false);
});
