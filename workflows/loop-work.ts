import {
  CancellationScope,
  CancelledFailure,
  executeChild,
  getExternalWorkflowHandle,
  isCancellation,
  patched,
  scheduleActivity,
  sleep,
  TerminatedFailure,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { errorText, jsonBytes } from '../src/messages/text.js';
import { toJson } from '../src/messages/to-json.js';
import { refuseOver } from '../src/session/errors.js';
import { LONGEST_PAUSE_MS, WAKE_VALUE_BYTES } from '../src/session/frozen/thresholds.js';
import { INTERNAL } from '../src/session/protocol/names.js';
import { present } from '../src/session/present.js';
import type { WorkReport } from '../src/session/calls/reports.js';
import type { WaitRequest } from '../src/session/log/wait-entries.js';
import { jobId } from '../src/session/frozen/ids.js';

const ACTIVITY_TIMEOUT_MS = 600_000;

export interface WorkInput extends Pick<WaitRequest, 'workflow' | 'activity'> {
  readonly v: 1;
  readonly session: string;
  /** The wait's. */
  readonly id: string;
}

/**
 * Runs the workflow or the activity that a call waits for, and tells the session how it ended. Cancelling it cancels them,
 * and if they finish all the same it still reports. The report is also its result, which remains if the session has closed.
 */
export async function loopWork(input: WorkInput): Promise<WorkReport> {
  const { session, id } = input;
  const since = Date.now();
  let failure: Error | undefined;
  const report: WorkReport = await work(input).then(
    (result) => ({ id, ...kept(result) }),
    (error: unknown) => {
      failure = error as Error;
      // Temporal wraps the reason in a failure that only says that the work failed.
      const reason = failure.cause ?? failure;
      return {
        id,
        cause: wasStopped(reason) || mayHaveLostAttempt(input, Date.now() - since) ? 'unknown' : 'failed',
        value: errorText(reason),
      };
    },
  );
  const wasCancelled = CancellationScope.current().consideredCancelled;
  // Without the marker, this is the history of one that 0.2.0 ran, which said nothing once it was cancelled.
  if (!wasCancelled || patched('reports-when-cancelled'))
    await CancellationScope.nonCancellable(() => tell(session, report));
  if (wasCancelled && failure && isCancellation(failure)) throw failure;
  return report;
}

/** True if the work was cut off, or failed because something of its own was. Its effects are then unknown. */
function wasStopped(reason: unknown): boolean {
  const isStop = [TimeoutFailure, TerminatedFailure, CancelledFailure].some((kind) => reason instanceof kind);
  return isStop || (reason instanceof Error && wasStopped(reason.cause));
}

/** A run that has had all the signals that the server allows takes none until a worker has rolled it over. */
async function tell(session: string, report: WorkReport): Promise<void> {
  for (let pauseMs = 1_000; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const isRefused = await getExternalWorkflowHandle(session)
      .signal(INTERNAL.workEnded, report)
      .then(
        () => false,
        (error: unknown) => errorText(error).includes('signal limit'),
      );
    if (!isRefused) return;
    await sleep(pauseMs);
  }
}

/** Only its timeout ends an attempt whose worker is lost, and the failure of the next attempt does not mention it. */
function mayHaveLostAttempt({ activity }: WorkInput, tookMs: number): boolean {
  return (activity?.attempts ?? 1) > 1 && tookMs >= (activity?.timeoutMs ?? ACTIVITY_TIMEOUT_MS);
}

function work({ workflow, activity }: WorkInput): Promise<unknown> {
  if (workflow) {
    const { type, taskQueue, args } = workflow;
    const workflowId = jobId(workflowInfo().workflowId);
    return executeChild(type, { workflowId, taskQueue, args: [...args], parentClosePolicy: 'REQUEST_CANCEL' });
  }
  const { type, taskQueue, args, timeoutMs = ACTIVITY_TIMEOUT_MS, attempts = 1 } = present(activity, 'work');
  return scheduleActivity(type, [...args], {
    taskQueue,
    startToCloseTimeout: timeoutMs,
    retry: { maximumAttempts: attempts },
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
}

/** A result that the session cannot take is still in this workflow's history, so the model is told where. */
function kept(result: unknown): Omit<WorkReport, 'id'> {
  if (result === undefined || result === null) return { cause: 'finished' };
  try {
    const value = toJson(result);
    refuseOver(WAKE_VALUE_BYTES, jsonBytes(value), 'It', 'Return an id in its place.');
    return { cause: 'finished', value };
  } catch (error) {
    const where = `It is in the history of the workflow ${workflowInfo().workflowId}.`;
    return {
      cause: 'finished',
      value: `The work finished, but its result could not be kept. ${errorText(error)} ${where}`,
    };
  }
}
