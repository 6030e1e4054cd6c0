import { once } from 'node:events';
import { lstat, mkdir, mkdtemp, readdir, realpath } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LongloopError } from '../session/errors.js';
import { codeOf, rawName } from './names.js';
import { remove } from './remove.js';

const OWN_NAME = /^worker-\w{6}$/;
/** A worker listens on this socket for as long as it lives, frozen or not, and whatever container it is in. */
const SOCKET = 'alive';
const LONGEST_SOCKET_PATH = 100;
/** A directory that still has no socket at this age never will. */
const STARTING_MS = 3_600_000;

export interface CacheDirectory {
  readonly path: string;
  /** Removes it, with all that is in it. */
  close(): Promise<void>;
}

async function isAbandoned(path: string): Promise<boolean> {
  const socket = connect(join(path, SOCKET));
  const code = await once(socket, 'connect').then(() => undefined, codeOf);
  socket.destroy();
  return code === 'ECONNREFUSED' || (code === 'ENOENT' && Date.now() - (await lstat(path)).mtimeMs > STARTING_MS);
}

/** Makes a directory that is this worker's alone, and removes those that dead workers have left beside it. */
export async function openCacheDirectory(given?: string): Promise<CacheDirectory> {
  const user = process.getuid?.();
  const wanted = given ?? join(tmpdir(), `longloop-workspaces-${user ?? 0}`);
  const unfit = (problem: string): LongloopError =>
    new LongloopError('invalid_input', `${wanted} ${problem}. Give the worker another as workspaces.directory.`);
  await mkdir(wanted, { recursive: true, mode: 0o700 });
  if (given === undefined && (await lstat(wanted)).uid !== user) throw unfit('belongs to another user');
  const parent = await realpath(wanted);
  if (Buffer.byteLength(join(parent, 'worker-000000', SOCKET)) > LONGEST_SOCKET_PATH) throw unfit('is too long a path');

  const others = (await readdir(parent)).filter((name) => OWN_NAME.test(name)).map((name) => join(parent, name));
  const path = await mkdtemp(join(parent, 'worker-'));
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen(join(path, SOCKET)), 'listening');
  // Another worker that is starting may be removing the same ones.
  const tidied = Promise.allSettled(others.map(async (other) => (await isAbandoned(other)) && remove(rawName(other))));
  return {
    path,
    async close() {
      await tidied;
      await remove(rawName(path));
      server.close();
    },
  };
}
