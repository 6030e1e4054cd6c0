import { isGrpcServiceError, type Client } from '@temporalio/client';
import { z } from 'zod';
import { FILES_NOTE } from '../session/protocol/files-note.js';
import { directoryStore } from './directory.js';
import { guarded } from './guarded.js';
import { SessionObjects, type ObjectOwner } from './objects.js';
import { existingId, type FileStore } from './store.js';

interface Namespace {
  readonly id?: string;
  /** The store that an embedded server has brought. */
  readonly files?: FileStore;
}

const REQUEST_MS = 30_000;
const PERMISSION_DENIED: number = 7;
const namespaces = new WeakMap<Client, Namespace>();

/** Checks a `files` option. */
export const fileStoreShape = z.custom<FileStore>(
  (store) =>
    ['id', 'put', 'putIfAbsent', 'get', 'list', 'delete'].every(
      (method) => typeof (store as Record<string, unknown> | undefined)?.[method] === 'function',
    ),
  "expected a file store, such as directoryStore(path) of 'longloop/files'",
);

/** A server's word is not enough to make us write to a path: the directory must already be the store that it names. */
async function broughtStore(note: Partial<Record<string, string>>): Promise<FileStore | undefined> {
  const [path, id] = [note[FILES_NOTE.path], note[FILES_NOTE.id]];
  if (!path || !id) return undefined;
  const store = directoryStore(path);
  return (await existingId(store).catch(() => undefined)) === id ? store : undefined;
}

async function namespaceOf(client: Client): Promise<Namespace> {
  const known = namespaces.get(client);
  if (known) return known;
  const { namespace } = client.options;
  const described = await client
    .withDeadline(Date.now() + REQUEST_MS, () => client.workflowService.describeNamespace({ namespace }))
    .catch((error: unknown) => {
      if (isGrpcServiceError(error) && error.code.valueOf() === PERMISSION_DENIED) return undefined;
      throw error;
    });
  const { id, data } = described?.namespaceInfo ?? {};
  const found = { id: id ?? undefined, files: await broughtStore(data ?? {}) };
  namespaces.set(client, found);
  return found;
}

/** The server's own id for the client's namespace. Two servers may each have a "default", but never the same id. */
export async function namespaceIdOf(client: Client): Promise<string | undefined> {
  return (await namespaceOf(client)).id;
}

/** The store that was given, or else the one that the client's embedded server has brought, if there is one. */
export async function findStore(client: Client, given: FileStore | undefined): Promise<FileStore | undefined> {
  return given ?? (await namespaceOf(client)).files;
}

/** Opens the objects of one incarnation of a session, under the client's namespace and payload codecs. */
export function sessionObjects(
  client: Client,
  files: FileStore | undefined,
  owner: Pick<ObjectOwner, 'session' | 'nonce' | 'store'>,
): SessionObjects {
  const { namespace, loadedDataConverter } = client.options;
  const namespaceId = (): Promise<string | undefined> => namespaceIdOf(client);
  const codecs = loadedDataConverter.payloadCodecs;
  return new SessionObjects(() => findStore(client, files), { ...owner, namespace, namespaceId, codecs });
}

/** How one process reaches the objects of one incarnation of a session. Making one costs nothing. */
export class SessionFiles {
  readonly #client: Client;
  readonly #given: FileStore | undefined;
  readonly #owner: Pick<ObjectOwner, 'session' | 'nonce'>;

  constructor(client: Client, given: FileStore | undefined, owner: Pick<ObjectOwner, 'session' | 'nonce'>) {
    this.#client = client;
    this.#given = given;
    this.#owner = owner;
  }

  /** The objects in the store with this id. Their methods reject if this process has not got that store. */
  in(store: string): SessionObjects {
    return sessionObjects(this.#client, this.#given, { ...this.#owner, store });
  }

  /** Where new objects go: the store that the session has logged, or else this process's. Undefined if it has none. */
  async forWriting(logged: string | undefined): Promise<SessionObjects | undefined> {
    const store = await findStore(this.#client, this.#given);
    return store && this.in(logged ?? (await guarded(() => Promise.resolve(store)).id()));
  }
}
