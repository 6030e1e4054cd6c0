import pMap from 'p-map';
import type { Listed } from '../../client/read/listing.js';
import { look, originOf } from '../../client/read/look.js';
import type { Endpoint } from '../../client/transport/address.js';
import { hasCode } from '../../client/transport/failures.js';
import type { Offer } from '../../definition/loop/offer.js';
import type { Change } from '../../session/state/pin.js';

const AT_ONCE = 16;

/** Finds the sessions whose context or state the offer refuses, by id. It reads only what the loop has a schema for. */
export async function misfitsAmong(
  endpoint: Endpoint,
  offer: Offer,
  sessions: readonly Listed[],
): Promise<Map<string, Change>> {
  const misfits = new Map<string, Change>();
  const check = async ({ id, runId, hasState }: Listed): Promise<void> => {
    try {
      const state = offer.hasState && hasState ? (await look({ endpoint, id })).state : undefined;
      const origin = state?.origin ?? (offer.hasContext ? await originOf({ endpoint, id }, runId) : undefined);
      const misfit = offer.misfit(origin?.context, state?.values);
      if (misfit) misfits.set(id, misfit);
    } catch (error) {
      // A listing lags, so the session may have been deleted.
      if (!hasCode(error, 'not_found')) throw error;
    }
  };
  await pMap(sessions, check, { concurrency: AT_ONCE });
  return misfits;
}
