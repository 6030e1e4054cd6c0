import { Client } from '@temporalio/client';
import { NativeConnection, type WorkerOptions } from '@temporalio/worker';
import { LongloopError } from '../session/errors.js';

/** The server and the namespace that a worker serves. */
export type Place = Pick<WorkerOptions, 'connection' | 'namespace'>;

/** The first release with update-with-start, by which a message starts its session. */
const OLDEST_SERVER = '1.26.2';

/** Makes requests of a worker's server. The client has no data converter. */
export async function withClient<T>({ connection, namespace }: Place, use: (client: Client) => Promise<T>): Promise<T> {
  const used = connection ?? (await NativeConnection.connect());
  try {
    return await use(new Client({ connection: used, namespace }));
  } finally {
    if (!connection) await used.close();
  }
}

/** A server that gives no version, as a hosted one or a proxy may not, is taken to be recent. */
export async function refuseOldServer(place: Place): Promise<void> {
  const { serverVersion } = await withClient(place, (client) => client.workflowService.getSystemInfo({}));
  const version = /^v?(\d+\.\d+\.\d+)/.exec(serverVersion)?.[1];
  if (version === undefined || version.localeCompare(OLDEST_SERVER, 'en', { numeric: true }) >= 0) return;
  throw new LongloopError(
    'upgrade_needed',
    `The Temporal server is version ${version}, and longloop needs ${OLDEST_SERVER} or later. Upgrade the server.`,
  );
}
