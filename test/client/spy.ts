import { Client, Connection } from '@temporalio/client';
import { SessionClient } from '../../src/index.js';
import { retrying, type World } from '../support/world.js';

/** A `SessionClient` on a connection of its own, with a record of the requests that it makes to the server. */
export async function spiedSessions(world: World, { afterRequest, ...options }: any = {}) {
  const connection = await Connection.connect({ address: world.address, interceptors: [retrying()] });
  world.defer(() => connection.close());
  const requests: { name: string; request: any; time: number; response?: any }[] = [];
  const service: any = connection.workflowService;
  for (const [name, method] of Object.entries<any>(service)) {
    service[name] = async (request: unknown) => {
      const seen: (typeof requests)[number] = { name, request, time: Date.now() };
      requests.push(seen);
      seen.response = await method(request);
      await afterRequest?.(seen);
      return seen.response;
    };
  }
  const { taskQueue } = world;
  const sessions = new SessionClient(new Client({ connection }), { taskQueue, timeoutMs: 30_000, ...options });
  const named = (name: string) => requests.filter((seen) => seen.name === name);
  return {
    sessions,
    requests,
    named,
    queries: () => named('queryWorkflow').map(({ request }) => request.query.queryType),
    /** True while the client's last request is a long poll for the next event. */
    isListening: () => {
      const last = requests.at(-1);
      return !!last?.request.nextPageToken && !last.response;
    },
  };
}
