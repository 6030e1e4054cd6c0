import type { Client } from '@temporalio/client';
import { SessionObjects, type ObjectOwner } from './objects.js';
import type { FileStore } from './store.js';

const REQUEST_MS = 30_000;
const namespaceIds = new WeakMap<Client, string>();

/** The server's own id for the client's namespace. Two servers may each have a "default", but never the same id. */
export async function namespaceIdOf(client: Client): Promise<string> {
  const known = namespaceIds.get(client);
  if (known !== undefined) return known;
  const { namespaceInfo } = await client.withDeadline(Date.now() + REQUEST_MS, () =>
    client.workflowService.describeNamespace({ namespace: client.options.namespace }),
  );
  const id = namespaceInfo?.id ?? '';
  namespaceIds.set(client, id);
  return id;
}

/** Opens the objects of one incarnation of a session, under the client's namespace and payload codecs. */
export function sessionObjects(
  client: Client,
  files: FileStore | undefined,
  owner: Pick<ObjectOwner, 'session' | 'nonce' | 'store'>,
): SessionObjects {
  const { namespace, loadedDataConverter } = client.options;
  const namespaceId = (): Promise<string> => namespaceIdOf(client);
  return new SessionObjects(files, { ...owner, namespace, namespaceId, codecs: loadedDataConverter.payloadCodecs });
}
