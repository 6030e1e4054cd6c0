import { LongloopError } from '../session/errors.js';
import { storeUnavailable } from './errors.js';
import { piecesOf, type Bytes, type FileStore } from './store.js';

function rethrow(error: unknown): never {
  throw error instanceof LongloopError ? error : storeUnavailable(error);
}

async function* guardedItems<T>(items: () => Promise<AsyncIterable<T>>): AsyncGenerator<T> {
  try {
    yield* await items();
  } catch (error) {
    rethrow(error);
  }
}

async function guardedCall<T>(call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    rethrow(error);
  }
}

/** An error in the bytes that are being written is their owner's, and not the store's. */
async function guardedWrite<T>(bytes: Bytes, write: (bytes: Bytes) => Promise<T>): Promise<T> {
  let own: { error: unknown } | undefined;
  async function* watched(): AsyncGenerator<Uint8Array> {
    const pieces = piecesOf(bytes);
    try {
      for (;;) {
        const next = await pieces.next().catch((error: unknown) => {
          own = { error };
          throw error;
        });
        if (next.done) return;
        yield next.value;
      }
    } finally {
      await pieces.return(undefined);
    }
  }
  return guardedCall(() => write(watched())).catch((error: unknown) => {
    throw own ? own.error : error;
  });
}

/** The store that `open` gives at each call. Its every failure is a `StoreError`. */
export function guarded(open: () => Promise<FileStore>): FileStore {
  return {
    id: () => guardedCall(async () => (await open()).id()),
    put: (key, bytes) => guardedWrite(bytes, async (watched) => (await open()).put(key, watched)),
    putIfAbsent: (key, bytes) => guardedWrite(bytes, async (watched) => (await open()).putIfAbsent(key, watched)),
    async get(key, range) {
      const found = await guardedCall(async () => (await open()).get(key, range));
      return found && guardedItems(() => Promise.resolve(found));
    },
    list: (folder) => guardedItems(async () => (await open()).list(folder)),
    delete: (keyOrFolder) => guardedCall(async () => (await open()).delete(keyOrFolder)),
  };
}
