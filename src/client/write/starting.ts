import { WorkflowExecutionAlreadyStartedError, type WorkflowOptions } from '@temporalio/client';
import type { Priority } from '@temporalio/common';
import { safeText } from '../../messages/text.js';
import type { Carried } from '../../session/state/carried.js';
import { MEMO_KEY, memoOf } from '../../session/views/memo.js';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import type { Origin } from '../../session/state/state.js';
import { askServer } from '../../store/server-calls.js';
import type { Address } from '../transport/address.js';
import { closedError, existsError, startRefusal } from '../transport/failures.js';
import { refuseLargeState } from './command-inputs.js';

/** What it takes to start a session. */
export interface Start {
  readonly origin: Omit<Origin, 'nonce'>;
  /** The server passes it on to the session's activities, delegates and later runs. */
  readonly priority?: Priority;
}

/** A worker that is killed in the middle of a workflow task holds the session up for this long. */
const WORKFLOW_TASK_TIMEOUT = '8 seconds';
/** Half of what the server allows, which it measures after encoding. */
const SUMMARY_BYTES = 200;

/**
 * Calls `begin` with the options that start a session's workflow. A closed session keeps its id. A workflow that was
 * refused at its start does not, so then `begin` is called again with options that reuse the id.
 */
export async function withStartOptions<T>(
  address: Address,
  { origin, priority }: Start,
  begin: (options: WorkflowOptions) => Promise<T>,
): Promise<T> {
  const options = {
    workflowId: address.id,
    taskQueue: address.endpoint.taskQueue,
    workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT,
    staticSummary: safeText(origin.loop, SUMMARY_BYTES),
    priority,
  } as const;
  try {
    return await begin({ ...options, workflowIdReusePolicy: 'REJECT_DUPLICATE' });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError) || !(await startRefusal(address))) throw error;
    return begin({ ...options, workflowIdReusePolicy: 'ALLOW_DUPLICATE_FAILED_ONLY' });
  }
}

/** Starts a session unless it is open already, and waits for no worker. With `carried`, the id must be free. */
export async function startSession(address: Address, start: Start, carried?: Carried): Promise<void> {
  const { client } = address.endpoint;
  refuseLargeState(carried);
  const begin = (options: WorkflowOptions): Promise<unknown> =>
    client.workflow.start(SESSION_WORKFLOW, {
      ...options,
      workflowIdConflictPolicy: carried ? 'FAIL' : 'USE_EXISTING',
      // A deletion finds the session's segments through the memo, also before any worker has seen the session.
      memo: carried && { [MEMO_KEY]: memoOf(carried.state) },
      args: [carried ? { loop: start.origin.loop, carried } : start.origin],
    });
  try {
    await askServer(address.endpoint, () => withStartOptions(address, start, begin));
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    throw carried ? existsError(address) : closedError(address);
  }
}
