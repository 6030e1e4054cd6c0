import {
  CancellationScope,
  executeChild,
  getExternalWorkflowHandle,
  isCancellation,
  scheduleActivity,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { errorText, jsonBytes } from '../src/messages/text.js';
import { toJson } from '../src/messages/to-json.js';
import { refuseOver } from '../src/session/errors.js';
import { WAKE_VALUE_BYTES } from '../src/session/frozen/thresholds.js';
import { INTERNAL } from '../src/session/protocol/names.js';
import { present } from '../src/session/present.js';
import type { WorkReport } from '../src/session/calls/work-report.js';
import type { WaitRequest } from '../src/session/log/wait-entries.js';
import { failureText } from './failures.js';

const ACTIVITY_TIMEOUT_MS = 600_000;

export interface WorkInput extends Pick<WaitRequest, 'workflow' | 'activity'> {
  readonly v: 1;
  readonly session: string;
  /** The wait's. */
  readonly id: string;
}

/** Runs the workflow or the activity that a call waits for, and tells the session how it ended. Cancelling it cancels them. */
export async function loopWork(input: WorkInput): Promise<void> {
  const { session, id } = input;
  let report: WorkReport;
  try {
    report = { id, ...kept(await work(input)) };
  } catch (error) {
    if (isCancellation(error) && CancellationScope.current().consideredCancelled) throw error;
    const timedOut = input.activity && (error as Error).cause instanceof TimeoutFailure;
    report = { id, cause: timedOut ? 'unknown' : 'failed', value: failureText(error) };
  }
  // The session may have closed meanwhile.
  await getExternalWorkflowHandle(session)
    .signal(INTERNAL.workEnded, report)
    .catch(() => undefined);
}

function work({ workflow, activity }: WorkInput): Promise<unknown> {
  if (workflow) {
    const { type, taskQueue, args } = workflow;
    const workflowId = `${workflowInfo().workflowId}-run`.replace('longloop-work-', 'longloop-job-');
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
