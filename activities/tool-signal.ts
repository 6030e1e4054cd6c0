import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { callWithKey } from '../src/session/calls/late-results.js';
import { attendanceId } from '../src/session/frozen/ids.js';
import { present } from '../src/session/present.js';
import { describeWorkflow, isOpen } from '../src/store/executions.js';
import { RunReader } from '../src/store/history/run-reader.js';
import { heartbeatPause } from './heartbeats.js';

const REQUEST_MS = 10_000;

/**
 * The signal that the tool with this idempotency key gets. It follows the attempt's own, with one exception. When a flood
 * makes the session roll over, the server forgets the attempt, but the session still wants its result. The worker then
 * sends its heartbeats to the attempt's stand-in, until `end` is called or the session no longer waits for the call.
 */
export function toolSignal(key: string): { readonly signal: AbortSignal; readonly end: () => void } {
  const context = Context.current();
  const { info, client, cancellationSignal } = context;
  const { workflowId, runId } = present(info.workflowExecution, 'workflow');
  const server = { client, timeoutMs: REQUEST_MS };
  const deadline = performance.now() + info.startToCloseTimeoutMs;
  const controller = new AbortController();
  let hasEnded = false;

  const wasDetached = async (): Promise<boolean> => {
    const run = await describeWorkflow(server, workflowId, runId);
    const isOwn = ({ activityId, attempt }: { activityId?: string | null; attempt?: number | null }): boolean =>
      activityId === info.activityId && attempt === info.attempt;
    return run?.status.name === 'CONTINUED_AS_NEW' && run.raw.pendingActivities?.some(isOwn) === true;
  };
  const isAwaited = async (): Promise<boolean> => {
    const run = await describeWorkflow(server, workflowId);
    if (!run || !isOpen(run)) return false;
    const reader = RunReader.of(client, run);
    await reader.catchUp(server, run.historyLength);
    return callWithKey(reader.fold.state, key)?.phase === 'detached';
  };
  // A heartbeat also fails between two runs, and while the server is away. So only the session's state ends the waiting.
  const beat = (): Promise<boolean> =>
    client
      .withDeadline(Date.now() + REQUEST_MS, () =>
        client.activity.heartbeat({ workflowId, activityId: attendanceId(key) }),
      )
      .then(() => true, isAwaited)
      .catch(() => true);
  const attend = async (): Promise<void> => {
    let isDetached: boolean | undefined;
    while (!hasEnded && performance.now() < deadline) {
      // The flood may also keep the server from answering, and that is no reason to stop a tool.
      isDetached ??= await wasDetached().catch(() => undefined);
      if (isDetached === false || (isDetached && !(await beat()))) return;
      await sleep(heartbeatPause(info.heartbeatTimeoutMs ?? Infinity, 0), undefined, { ref: false });
    }
  };
  const abort = (): void => {
    if (!hasEnded) controller.abort(cancellationSignal.reason);
  };
  cancellationSignal.addEventListener('abort', () => {
    if (context.cancellationDetails?.notFound) attend().then(abort, abort);
    else abort();
  });
  return { signal: controller.signal, end: () => (hasEnded = true) };
}
