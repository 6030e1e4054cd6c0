import { randomUUID } from 'node:crypto';
import { link, mkdir, open, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LongloopError } from '../session/errors.js';
import { checkedFolder, checkedKey, isKey, keptId, piecesOf, type Bytes, type FileStore } from './store.js';

const UNFINISHED = '.unfinished-';
/** A file that nobody has written to for this long was left by a process that died. */
const ABANDONED_MS = 24 * 3_600_000;
const READ_BYTES = 256 * 1024;

/** Returns a handler that turns one error code of the file system into a value, and throws any other again. */
function ifCode<T>(code: string, value: T): (error: unknown) => T {
  return (error) => {
    if ((error as NodeJS.ErrnoException).code === code) return value;
    throw error;
  };
}

async function syncFolder(path: string): Promise<void> {
  // Windows cannot open a folder, and journals its entries by itself.
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}

/** Writes to a file beside `path`, and lets `publish` give it that name once all of it is on the disk. */
async function write<T>(path: string, bytes: Bytes, publish: (unfinished: string) => Promise<T>): Promise<T> {
  const folder = dirname(path);
  const firstMade = await mkdir(folder, { recursive: true, mode: 0o770 });
  const unfinished = join(folder, UNFINISHED + randomUUID());
  let outcome: T;
  try {
    const file = await open(unfinished, 'wx', 0o660);
    await writeFile(file, piecesOf(bytes))
      .then(() => file.sync())
      .finally(() => file.close());
    outcome = await publish(unfinished);
  } finally {
    await rm(unfinished, { force: true });
  }
  await syncFolder(folder);
  for (let made = folder; firstMade && made.length >= firstMade.length; made = dirname(made)) {
    await syncFolder(dirname(made));
  }
  return outcome;
}

async function* keysIn(root: string, folder: string): AsyncGenerator<string> {
  for (const entry of await readdir(join(root, folder), { withFileTypes: true }).catch(ifCode('ENOENT', []))) {
    const key = folder + entry.name;
    // A caller that may only read the store still gets its listing.
    if (entry.name.startsWith(UNFINISHED)) await removeIfAbandoned(join(root, key)).catch(() => undefined);
    else if (isKey(key)) yield* entry.isDirectory() ? keysIn(root, `${key}/`) : [key];
  }
}

async function removeIfAbandoned(path: string): Promise<void> {
  if (Date.now() - (await stat(path)).mtimeMs > ABANDONED_MS) await rm(path);
}

/**
 * A file store in a directory, which is made if need be. Every worker and client must reach the same one, so on more than
 * one machine it is a shared volume. Its file system must have hard links, as local ones and NFS do.
 */
export function directoryStore(directory: string | URL): FileStore {
  const given: unknown = directory instanceof URL ? fileURLToPath(directory) : directory;
  if (typeof given !== 'string' || given.trim() === '') {
    throw new LongloopError('invalid_input', 'directoryStore needs the path of a directory.');
  }
  const root = resolve(given);
  const pathOf = (key: string): string => join(root, checkedKey(key));

  const store: FileStore = {
    id: () => keptId(store),

    async put(key, bytes) {
      await write(pathOf(key), bytes, (unfinished) => rename(unfinished, pathOf(key)));
    },

    async putIfAbsent(key, bytes) {
      return write(pathOf(key), bytes, async (unfinished) => {
        const isLinked = await link(unfinished, pathOf(key)).then(() => true, ifCode('EEXIST', false));
        // NFS may repeat a link whose answer was lost, and then say that the name is taken.
        return isLinked || (await stat(unfinished)).nlink > 1;
      });
    },

    async get(key, range) {
      const file = await open(pathOf(key), 'r').catch(ifCode('ENOENT', undefined));
      if (!file) return undefined;
      return (async function* () {
        try {
          const { size } = await file.stat();
          const end = range && 'end' in range ? Math.min(range.end, size) : size;
          let at = !range ? 0 : 'start' in range ? range.start : Math.max(0, size - range.last);
          while (at < end) {
            const piece = Buffer.allocUnsafe(Math.min(READ_BYTES, end - at));
            const { bytesRead } = await file.read({ buffer: piece, position: at });
            if (bytesRead === 0) return;
            at += bytesRead;
            yield piece.subarray(0, bytesRead);
          }
        } finally {
          await file.close();
        }
      })();
    },

    async *list(folder) {
      yield* keysIn(root, checkedFolder(folder));
    },

    async delete(keyOrFolder) {
      const isFolder = keyOrFolder.endsWith('/');
      const path = isFolder ? resolve(root, checkedFolder(keyOrFolder)) : pathOf(keyOrFolder);
      await rm(path, { recursive: isFolder, force: true, maxRetries: 3 });
      await syncFolder(dirname(path)).catch(ifCode('ENOENT', undefined));
    },
  };
  return store;
}
