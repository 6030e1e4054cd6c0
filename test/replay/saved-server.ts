import { Client } from '@temporalio/client';
import { msToTs } from '@temporalio/common/lib/time';

export interface SavedRun {
  readonly workflowId: string;
  readonly history: any;
}

/** Temporal's status of a run, by the event that ended it. */
const STATUSES = { Completed: 2, Failed: 3, Canceled: 4, Terminated: 5, ContinuedAsNew: 6, TimedOut: 7 };
const RUNNING = 1;

export const startOf = ({ history }: SavedRun) => history.events[0].workflowExecutionStartedEventAttributes;

function described(run: SavedRun) {
  const { events } = run.history;
  const { originalExecutionRunId: runId, workflowType: type, taskQueue } = startOf(run);
  const [, status = RUNNING] =
    Object.entries(STATUSES).find(([name]) => events.at(-1)[`workflowExecution${name}EventAttributes`]) ?? [];
  return {
    workflowExecutionInfo: {
      execution: { workflowId: run.workflowId, runId },
      type,
      status,
      taskQueue: taskQueue.name,
      startTime: msToTs(Number(events[0].eventTime.seconds) * 1000),
      historyLength: events.at(-1).eventId,
    },
  };
}

/** A client whose server has these runs and no worker. No real server can be given a history, so this answers in its place. */
export function clientOf(runs: readonly SavedRun[]): Client {
  const find = ({ execution: { workflowId, runId } }: any): SavedRun => {
    const ofId = runs.filter((run) => run.workflowId === workflowId);
    const next = new Set(ofId.map((run) => startOf(run).continuedExecutionRunId));
    const found = ofId.find((run) => {
      const { originalExecutionRunId } = startOf(run);
      return runId ? originalExecutionRunId === runId : !next.has(originalExecutionRunId);
    });
    if (!found) throw new Error(`No run of ${workflowId} was saved.`);
    return found;
  };
  const connection: any = {
    plugins: [],
    withDeadline: (_deadline: unknown, call: () => unknown) => call(),
    withAbortSignal: (_signal: unknown, call: () => unknown) => call(),
    workflowService: {
      describeWorkflowExecution: async (request: unknown) => described(find(request)),
      getWorkflowExecutionHistory: async (request: unknown) => ({ history: find(request).history, nextPageToken: [] }),
    },
  };
  return new Client({ connection });
}
