import { refuseMismatch } from '../../session/rules/commands.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import type { Status as ReportedStatus } from '../../session/views/status.js';
import { isOpen } from '../../store/executions.js';
import { describe, type Address } from '../transport/address.js';
import { modelCallIn, type Retry } from './model-call.js';
import { query, queryHead } from './queries.js';
import { wholePending } from './replies.js';

/** How a session stands. */
export interface Status extends ReportedStatus {
  /** Set while a model call is being tried again. Only `status()` gives it. */
  readonly retry?: Retry;
}

/** Joins what the session says of itself with what only the server knows. */
export async function readStatus(address: Address, expect: Expectation): Promise<Status> {
  const reported = await query<ReportedStatus>(address, 'status', []);
  // Asked second, or a session that starts between the two answers would seem to be gone.
  const session = await describe(address);
  const status = 'labels' in reported ? reported : await completed(address, reported);
  refuseMismatch({ nonce: '', loop: status.loop, context: status.context }, expect);
  // A terminated workflow never gets to say that it is closed.
  if (!session || !isOpen(session))
    return { ...status, state: 'closed', pending: [], waits: [], drift: undefined, paused: undefined };
  const pending = await Promise.all(status.pending.map((request) => wholePending(address, request)));
  const retry = (await modelCallIn(address, session, ['infer', 'compact']))?.retry;
  return { ...status, pending, ...(retry && { retry }) };
}

/** A worker of 0.1.0 reports no labels, waits or context. */
async function completed(address: Address, reported: ReportedStatus): Promise<ReportedStatus> {
  return { ...reported, labels: [], waits: [], usageByModel: [], context: (await queryHead(address)).origin.context };
}
