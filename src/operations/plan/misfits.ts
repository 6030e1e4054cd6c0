import pMap from 'p-map';
import type { Offer } from '../../definition/loop/offer.js';
import { unfencedInput, type Carried } from '../../session/state/carried.js';
import { INTERNAL } from '../../session/protocol/names.js';
import type { Change } from '../../session/state/pin.js';
import type { Values } from '../../session/protocol/queries.js';
import { decodePayload } from '../../store/payloads.js';
import { askServer, isNotFound } from '../../store/server-calls.js';
import type { Address, Endpoint } from '../../client/transport/address.js';
import { hasCode } from '../../client/transport/failures.js';
import type { Listed } from '../../client/read/listing.js';
import { query } from '../../client/read/queries.js';

const AT_ONCE = 16;

/** Reads a session's context from the first event of its run. Unlike a query, that makes no worker replay the session. */
async function contextAt({ endpoint, id: workflowId }: Address): Promise<unknown> {
  const { client } = endpoint;
  const { namespace } = client.options;
  const { history } = await askServer(endpoint, () =>
    client.workflowService.getWorkflowExecutionHistory({ namespace, execution: { workflowId }, maximumPageSize: 1 }),
  );
  const payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  const args = await Promise.all(
    payloads.map((payload) => decodePayload(client, payload, { type: 'workflow', namespace, workflowId })),
  );
  const input = unfencedInput(args) as { context?: unknown; carried?: Carried };
  return (input.carried?.state.origin ?? input).context;
}

/** Finds the sessions whose context or state the offer refuses, by id. It reads only what the loop has a schema for. */
export async function misfitsAmong(
  endpoint: Endpoint,
  offer: Offer,
  sessions: readonly Listed[],
): Promise<Map<string, Change>> {
  const misfits = new Map<string, Change>();
  const check = async ({ id, hasState }: Listed): Promise<void> => {
    const address = { endpoint, id };
    try {
      const context = offer.hasContext ? await contextAt(address) : undefined;
      const stored = offer.hasState && hasState ? await query<Values>(address, INTERNAL.values, []) : {};
      const misfit = offer.misfit(context, stored.values);
      if (misfit) misfits.set(id, misfit);
    } catch (error) {
      // A listing lags, so the session may have been deleted.
      if (!isNotFound(error) && !hasCode(error, 'not_found')) throw error;
    }
  };
  await pMap(sessions, check, { concurrency: AT_ONCE });
  return misfits;
}
