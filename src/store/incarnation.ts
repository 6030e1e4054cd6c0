import { describeWorkflow, isOpen, memoIn } from './executions.js';
import type { Server } from './server-calls.js';

/** True only if the session with this nonce is known to be closed, deleted, or replaced by an erasure or by another of its id. */
export async function hasIncarnationEnded(server: Server, session: string, nonce: string): Promise<boolean> {
  const run = await describeWorkflow(server, session);
  return !run || !isOpen(run) || (memoIn(run)?.nonce ?? nonce) !== nonce;
}
