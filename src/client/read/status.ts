import type { Pending } from '../../session/log/entries.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import { statusOf, type Status as FoldedStatus } from '../../session/views/status.js';
import { isOpen } from '../../store/executions.js';
import type { LogSource } from '../../store/log-reader.js';
import { timestampMs } from '../../store/server-calls.js';
import { wholeRequest } from '../../store/whole.js';
import type { Address } from '../transport/address.js';
import { hasCode } from '../transport/failures.js';
import { look, type Look } from './look.js';
import { modelCallIn, type Retry } from './model-call.js';

/** How a session stands. */
export interface Status extends FoldedStatus {
  /** Set while a model call is being tried again. Only `status()` gives it. */
  readonly retry?: Retry;
  /** Set when the session has work that no worker is taking: since when. Only `status()` gives it. */
  readonly stalledSince?: number;
}

/** Work that has waited this long is not about to be taken. */
const STALLED_MS = 3_000;
const SCHEDULED = 1;

/** Joins the fold of the session's history with what only the server knows. */
export async function readStatus(address: Address, expect: Expectation): Promise<Status> {
  const { state, log, run, reader } = await look(address, { expect });
  const status = JSON.parse(JSON.stringify(statusOf(state))) as FoldedStatus;
  // A terminated workflow never gets to say that it is closed.
  if (!isOpen(run)) return { ...status, state: 'closed', pending: [], waits: [], drift: undefined, paused: undefined };
  const { pending } = await withWholeRequests(address, status, log);
  const retry = (await modelCallIn(address, run, ['infer', 'compact']))?.retry;
  const stalledSince = stalledSinceOf(run);
  const unread = reader.fold.hasUnreadInput && status.state === 'idle' && { state: 'running' as const };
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

/** A workflow task counts until it is completed, since one that fails on every worker is started again and again. */
function stalledSinceOf({ raw: { pendingWorkflowTask: task, pendingActivities } }: Look['run']): number | undefined {
  const untaken = (pendingActivities ?? []).filter(({ state }) => (state as number) === SCHEDULED);
  const isTaskStuck = task && (!task.startedTime || (task.attempt ?? 1) > 2);
  const times = [
    isTaskStuck ? (task.originalScheduledTime ?? task.scheduledTime) : undefined,
    ...untaken.map(({ nextAttemptScheduleTime, scheduledTime }) => nextAttemptScheduleTime ?? scheduledTime),
  ];
  const since = Math.min(...times.map((time) => timestampMs(time) ?? Infinity));
  return Date.now() - since >= STALLED_MS || (task?.attempt ?? 1) > 2 ? Math.min(since, Date.now()) : undefined;
}
