import { CancellationScope, getExternalWorkflowHandle, startChild, workflowInfo } from '@temporalio/workflow';
import { workId } from '../../src/session/frozen/ids.js';
import { WORK_WORKFLOW } from './rules/names.js';
import type { WorkReport } from './rules/work-report.js';
import type { WaitingEntry } from '../../src/session/log/wait-entries.js';
import { loggedErrorText } from './rules/error-text.js';
import type { WorkInput } from '../loop-work.js';

// A new run hears nothing from an old run's children. So the workflow or activity that a call waits for is run by an
// abandoned child, `loopWork`, which reports by signal.

/** Settles once the child has started. `onEnd` is told if it could not start, or ends in this run without a report. */
export function startWork(
  nonce: string,
  { id, tool, wait }: WaitingEntry,
  onEnd: (report: WorkReport) => void,
): Promise<void> {
  const input: WorkInput = {
    v: 1,
    session: workflowInfo().workflowId,
    id,
    workflow: wait.workflow,
    activity: wait.activity,
  };
  const options = {
    workflowId: workId(nonce, id),
    parentClosePolicy: 'ABANDON',
    cancellationType: 'ABANDON',
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
  } as const;
  const failed = (error: unknown): void => {
    // After a reset of the session, the child of the first time is still there and will report.
    if ((error as Error).name !== 'WorkflowExecutionAlreadyStartedError')
      onEnd({ id, cause: 'failed', value: failureText(error) });
  };
  return CancellationScope.nonCancellable(async () => {
    const child = await startChild(WORK_WORKFLOW, { ...options, args: [input], staticSummary: tool });
    child.result().catch(failed);
  }).catch(failed);
}

/**
 * It waits for `starting`, since the server drops a request to cancel a workflow that does not exist yet. Work that has
 * ended already needs no stopping, so this never rejects.
 */
export async function stopWork(nonce: string, id: string, starting?: Promise<void>): Promise<void> {
  if (starting) await starting;
  const cancel = (): Promise<void> => getExternalWorkflowHandle(workId(nonce, id)).cancel();
  await CancellationScope.nonCancellable(cancel).catch(() => undefined);
}

/** Why a child failed. Temporal wraps the reason in a failure that only says that it did. */
function failureText(failure: unknown): string {
  const error = failure as Error;
  return loggedErrorText(error.cause instanceof Error ? error.cause : error);
}
