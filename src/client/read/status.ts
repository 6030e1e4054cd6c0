import type { Pending } from '../../session/log/entries.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import { statusOf, type Status as FoldedStatus } from '../../session/views/status.js';
import { isOpen } from '../../store/executions.js';
import type { LogSource } from '../../store/log-reader.js';
import { wholeRequest } from '../../store/whole.js';
import type { Address } from '../transport/address.js';
import { hasCode } from '../transport/failures.js';
import { look } from './look.js';
import { modelCallIn, type Retry } from './model-call.js';
import { findStall } from './stalls.js';

/** How a session stands. */
export interface Status extends FoldedStatus {
  /** Set while a model call is being tried again. Only `status()` gives it. */
  readonly retry?: Retry;
  /** Set when the session or a child of it has work that no worker is taking: since when. Only `status()` gives it. */
  readonly stalledSince?: number;
}

/** Joins the fold of the session's history with what only the server knows. */
export async function readStatus(address: Address, expect: Expectation): Promise<Status> {
  const seen = await look(address, { expect });
  const { state, log, run, reader } = seen;
  const status = JSON.parse(JSON.stringify(statusOf(state))) as FoldedStatus;
  // A terminated workflow never gets to say that it is closed.
  if (!isOpen(run)) return { ...status, state: 'closed', pending: [], waits: [], drift: undefined, paused: undefined };
  const unread = reader.fold.hasUnreadInput && status.state === 'idle' && { state: 'running' as const };
  const { pending } = await withWholeRequests(address, status, log);
  const retry = (await modelCallIn(address, run, ['infer', 'compact']))?.retry;
  const stalledSince = await findStall(address.endpoint, seen);
  return {
    ...status,
    ...unread,
    pending,
    ...(retry && { retry }),
    ...(stalledSince !== undefined && { stalledSince }),
  };
}

/**
 * The state holds only the start of a large call, and nobody should approve a part of one, so this reads the rest from
 * the log. If that is lost, the request keeps its `truncated` or `inputAt`.
 */
export async function withWholeRequests(address: Address, status: FoldedStatus, log?: LogSource): Promise<Status> {
  const logOf = async (id = address.id): Promise<LogSource> =>
    log && id === address.id ? log : (await look({ ...address, id })).log;
  const whole = (request: Pending): Promise<Pending> =>
    wholeRequest(request, logOf).catch((error: unknown) => {
      if (hasCode(error, 'log_lost')) return request;
      throw error;
    });
  return { ...status, pending: await Promise.all(status.pending.map(whole)) };
}
