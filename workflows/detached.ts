import { CancellationScope, condition } from '@temporalio/workflow';
import { callWithKey } from '../src/session/calls/late-results.js';
import { unknownOutcome } from '../src/session/calls/results.js';
import { callsIn, idempotencyKeyOf, isEnding } from '../src/session/calls/table.js';
import { attendanceId } from '../src/session/frozen/ids.js';
import { present } from '../src/session/present.js';
import { toolPolicy } from '../src/session/state/pin.js';
import { settingsOfTool } from '../src/session/state/settings.js';
import { outcomeOfFailure, retries } from './activities.js';
import type { Run } from './run.js';

/**
 * A flood can make a session roll over while a tool runs, and the server then forgets that attempt. So the new run
 * schedules a stand-in for it, to which the tool's worker sends its heartbeats. If they stop, the worker is lost. Once the
 * call has ended in any way the stand-in is cancelled, which the worker learns from its next heartbeat.
 */
export function attendDetachedCalls(run: Run): void {
  for (const call of callsIn(run.state, 'detached')) {
    const key = idempotencyKeyOf(run.state, call);
    run.chore(attendanceId(key), () => attend(run, key, call.tool));
  }
}

async function attend(run: Run, key: string, tool: string): Promise<void> {
  const { state } = run;
  const { timeoutMs, heartbeatTimeoutMs } = settingsOfTool(state.settings, tool);
  const scope = new CancellationScope();
  const ended = condition(() => callWithKey(state, key)?.phase !== 'detached').then(() => {
    scope.cancel();
  });
  const options = {
    ...retries(1),
    activityId: attendanceId(key),
    startToCloseTimeout: timeoutMs,
    heartbeatTimeout: heartbeatTimeoutMs,
    cancellationType: 'TRY_CANCEL',
    summary: tool,
  } as const;
  const outcome = await scope.run(() => run.activity('attend', undefined, options)).catch(outcomeOfFailure);
  const call = callWithKey(state, key);
  if (outcome.kind === 'failed' && outcome.error.code === 'worker_lost' && call?.phase === 'detached') {
    const mayRetry = toolPolicy(present(state.pin, 'pin'), tool)?.retry === 'idempotent' && !isEnding(state, call);
    run.log([mayRetry ? { type: 'attempt_lost', call: call.ref } : unknownOutcome(state, call, outcome.error.message)]);
  }
  await ended;
}
