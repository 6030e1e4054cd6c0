import { CancellationScope, condition, workflowInfo } from '@temporalio/workflow';

interface Position {
  readonly length: number;
  readonly size: number;
  readonly time: number;
  readonly isReplaying: boolean;
}

function position(): Position {
  const { historyLength, historySize, unsafe } = workflowInfo();
  return { length: historyLength, size: historySize, time: Date.now(), isReplaying: unsafe.isReplaying };
}

/**
 * When Temporal's SDK replays a history to answer a query, it also applies the events that still await a workflow task,
 * and keeps that run. Whatever else then joins that task is handled after those events, whereas a replay handles updates
 * and signals first, and the history would never replay again. So a run that has run ahead fails the task that brings it
 * more. The worker then drops it, and the task is done again from the history.
 *
 * longloop's own client makes no such query. This guards against those that others make.
 */
export function guardAgainstRunningAhead(): void {
  let last = position();
  let isAhead = false;
  // A condition is the only code of a workflow that the SDK runs after every event.
  const hasMoreCome = (): boolean => {
    const now = position();
    const hasGrown = now.length > last.length;
    // A task that turns from replayed to live was in the query's history too, but without its updates.
    if (hasGrown ? isAhead : last.isReplaying && !now.isReplaying) return true;
    // The clock and the size move only when a task starts. A server that gives no size leaves us no safe sign.
    isAhead ||= now.isReplaying && hasGrown && now.time === last.time && now.size === last.size && now.size > 0;
    last = now;
    return false;
  };
  // Throwing from the condition itself would leave work to run after the run is dropped, which stops the whole worker.
  void CancellationScope.nonCancellable(() => condition(hasMoreCome)).then(() => {
    throw new Error('A query made this worker run ahead of the history. The task is done again, and nothing is lost.');
  });
}
