import { childrenOf } from '../../session/calls/children.js';
import { SESSION_WORKFLOW, WORK_WORKFLOW } from '../../session/protocol/names.js';
import { describeWorkflow, isOpen } from '../../store/executions.js';
import { timestampMs, type Server } from '../../store/server-calls.js';
import type { Look } from './look.js';

/** Work that has waited this long is not about to be taken. */
const STALLED_MS = 3_000;
/** Each child costs a request, so one status looks at no more than this many. */
const MOST_CHILDREN = 16;
const SCHEDULED = 1;

/** Says since when no worker has taken work of the session, of its delegates, or of what its calls wait for. */
export async function findStall(server: Server, { run, state }: Look): Promise<number | undefined> {
  const children = childrenOf(state).map(({ workflowId }) => workflowId);
  let since = stalledSince(run);
  for (const [index, workflowId] of children.entries()) {
    if (since !== undefined || index === MOST_CHILDREN) break;
    const child = await describeWorkflow(server, workflowId);
    if (!child || !isOpen(child)) continue;
    since = stalledSince(child);
    if (child.type === SESSION_WORKFLOW || child.type === WORK_WORKFLOW)
      children.push(...(child.raw.pendingChildren ?? []).flatMap((below) => below.workflowId ?? []));
  }
  return since;
}

/** A workflow task counts until it is completed, since one that fails on every worker is started again and again. */
function stalledSince({ raw: { pendingWorkflowTask: task, pendingActivities } }: Look['run']): number | undefined {
  // Nothing waits for `leaveHome`, which goes to a worker that may be gone for good.
  const untaken = (pendingActivities ?? []).filter(
    ({ state, activityType }) => (state as number) === SCHEDULED && activityType?.name !== 'leaveHome',
  );
  const keepsFailing = (task?.attempt ?? 1) > 2;
  const times = [
    task && (keepsFailing || !task.startedTime) ? (task.originalScheduledTime ?? task.scheduledTime) : undefined,
    ...untaken.map(({ nextAttemptScheduleTime, scheduledTime }) => nextAttemptScheduleTime ?? scheduledTime),
  ];
  const since = Math.min(...times.map((time) => timestampMs(time) ?? Infinity));
  return keepsFailing || Date.now() - since >= STALLED_MS ? Math.min(since, Date.now()) : undefined;
}
