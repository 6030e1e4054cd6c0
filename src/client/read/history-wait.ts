import type { WorkflowService } from '@temporalio/client';
import { abortable } from '../../store/server-calls.js';
import type { Address } from '../transport/address.js';

/** The server ends an idle long poll well before this. */
const LONG_POLL_MS = 70_000;
/** The server ends a long poll a second before its deadline, and so it ends this one at once. */
const NO_WAIT_MS = 950;

type Filter = Parameters<WorkflowService['getWorkflowExecutionHistory']>[0]['historyEventFilterType'];
// eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the client package does not export the enum
const CLOSE_EVENT_ONLY: Filter = 2;

/** A place in the history of one run. */
export interface Cursor {
  readonly runId: string;
  readonly token: Uint8Array;
}

interface Poll {
  readonly nextPageToken?: Uint8Array;
  readonly historyEventFilterType?: Filter;
}

async function poll(
  { endpoint: { client }, id }: Address,
  runId: string,
  request: Poll,
  ms: number,
  signal: AbortSignal,
): Promise<Cursor | undefined> {
  const { history, nextPageToken } = await abortable(client, signal, () =>
    client.withDeadline(Date.now() + ms, () =>
      client.workflowService.getWorkflowExecutionHistory({
        namespace: client.options.namespace,
        execution: { workflowId: id, runId },
        waitNewEvent: true,
        // A page of one batch stays under the 4 MB that a client can receive.
        maximumPageSize: 1,
        ...request,
      }),
    ),
  );
  return history?.events?.length || nextPageToken.length === 0 ? undefined : { runId, token: nextPageToken };
}

/**
 * Gives a cursor at the present end of a run's history, and reads no event to get there: a poll for the closing event
 * that finds none returns such a token. It is undefined if the run has ended or is paused.
 */
export function endOfHistory(address: Address, runId: string, signal: AbortSignal): Promise<Cursor | undefined> {
  return poll(address, runId, { historyEventFilterType: CLOSE_EVENT_ONLY }, NO_WAIT_MS, signal);
}

/** Returns once the history has an event past the cursor. Waiting needs no worker, and Temporal Cloud does not bill it. */
export async function eventAfter(address: Address, start: Cursor, signal: AbortSignal): Promise<void> {
  for (let cursor: Cursor | undefined = start; cursor;) {
    cursor = await poll(address, cursor.runId, { nextPageToken: cursor.token }, LONG_POLL_MS, signal);
  }
}
