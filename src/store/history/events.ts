import type { WorkflowHandle } from '@temporalio/client';
import { askServer, type Server } from '../server-calls.js';

export type HistoryEvent = NonNullable<Awaited<ReturnType<WorkflowHandle['fetchHistory']>>['events']>[number];

export interface RunId {
  readonly workflowId: string;
  readonly runId: string;
  readonly historySize?: number;
}

/** Gives the id of the event that scheduled the activity which this event ends, or 0 if it ends none. */
export function activityEndedBy(event: HistoryEvent): number {
  const ended =
    event.activityTaskCompletedEventAttributes ??
    event.activityTaskFailedEventAttributes ??
    event.activityTaskTimedOutEventAttributes ??
    event.activityTaskCanceledEventAttributes;
  return Number(ended?.scheduledEventId ?? 0);
}

/** A client refuses an answer of over 4 MB, as if the server were overloaded, and a page of such a history could be one. */
export function isLarge({ historySize = 0 }: RunId): boolean {
  return historySize > 4_000_000;
}

/**
 * Reads the events that follow the one with the id `after`, in the smallest pages. It goes from the newest back, because a
 * server that is asked for small pages from the front (1.31 at least) skips events that were added during the reading.
 */
export async function eventsAfter(
  server: Server,
  { workflowId, runId }: RunId,
  after: number,
  signal?: AbortSignal,
): Promise<HistoryEvent[]> {
  const { workflowService, options } = server.client;
  const request = { namespace: options.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const events: HistoryEvent[] = [];
  let nextPageToken: Uint8Array | undefined;
  do {
    signal?.throwIfAborted();
    const page = await askServer(server, () =>
      workflowService.getWorkflowExecutionHistoryReverse({ ...request, nextPageToken }),
    );
    events.push(...(page.history?.events ?? []));
    ({ nextPageToken } = page);
  } while (nextPageToken.length > 0 && Number(events.at(-1)?.eventId ?? Infinity) > after + 1);
  return events.reverse();
}

/** Reads the whole history of a run, whatever its size. */
export async function allEvents(server: Server, run: RunId): Promise<HistoryEvent[]> {
  if (isLarge(run)) return eventsAfter(server, run, 0);
  const handle = server.client.workflow.getHandle(run.workflowId, run.runId);
  return (await askServer(server, () => handle.fetchHistory())).events ?? [];
}
