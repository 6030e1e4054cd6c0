import { CancellationScope, getExternalWorkflowHandle, startChild, workflowInfo } from '@temporalio/workflow';
import { errorText } from '../src/messages/text.js';
import { maxDepth } from '../src/session/call-rules.js';
import { tokensLeft } from '../src/session/next-action.js';
import { afterCall, afterDelegateLost, afterReport } from '../src/session/outcomes.js';
import { INTERNAL, SESSION_WORKFLOW, type Forward } from '../src/session/protocol.js';
import { callAt, callKey, delegations, ownedIdPrefix, present, type Parent } from '../src/session/state.js';
import { reportOf } from '../src/session/status.js';
import { activity, outcomeOfFailure, retries } from './activities.js';
import { guarded, guardOf } from './guard.js';
import type { Run } from './run.js';
import { CHECK_ATTEMPTS, notStarted } from './steps.js';

// A new run hears nothing from an old run's children. So a delegate is abandoned to run by itself and reports by
// signal, and its parent passes on by signal whatever concerns it.

export const DELEGATES_ALARM = 'delegates';

export async function startDelegate(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { origin, pin } = state;
  const { turn, key } = present(state.exchange?.step, 'step');
  const { tool: loop } = callAt(state, call);
  const options = { ...retries(CHECK_ATTEMPTS), cancellationType: 'TRY_CANCEL' as const, summary: loop };
  const outcome = await guarded(run, (guard, dispatch) =>
    activity('readTask', { ...guard, turn, key, call }, { ...options, ...dispatch }).catch(notStarted),
  );
  const settings = present(state.settings, 'settings');
  const exchange = present(state.exchange, 'exchange');
  const overtaken =
    state.pin !== pin || exchange.ending !== undefined || exchange.delegates >= settings.limits.delegates;
  if (!outcome || overtaken) return;
  if (outcome.kind !== 'task') {
    run.log([afterCall(state, call, outcome)]);
    return;
  }

  const { workflowId, taskTimeoutMs } = workflowInfo();
  const { fingerprint, runtime } = guardOf(run);
  const tokens = tokensLeft(state);
  const parent: Parent = {
    session: workflowId,
    loop: origin.loop,
    fingerprint,
    runtime,
    root: origin.parent?.root ?? workflowId,
    depth: (origin.parent?.depth ?? 0) + 1,
    maxDepth: maxDepth(state, settings),
    tokens: tokens === Infinity ? undefined : tokens,
  };
  const input = { loop, message: outcome.task, context: origin.context, once: true, parent };
  const session = ownedIdPrefix('delegate', origin.nonce) + callKey({ key }, call);
  // Logged first, since the delegate's first report can overtake the news that it started.
  run.log([{ type: 'delegated', call, session }]);
  const checkSoon = (): void => {
    if (delegations(state).some(([, open]) => open.session === session)) run.alarms.ring(DELEGATES_ALARM);
  };
  try {
    const child = await startChild(SESSION_WORKFLOW, {
      workflowId: session,
      args: [input],
      parentClosePolicy: 'ABANDON',
      cancellationType: 'ABANDON',
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
      workflowTaskTimeout: taskTimeoutMs,
      staticSummary: loop,
    });
    child.result().then(checkSoon, checkSoon);
  } catch (error) {
    if ((error as Error).name === 'WorkflowExecutionAlreadyStartedError') checkSoon();
    else run.log(afterDelegateLost(state, session, errorText(error)));
  }
}

/** A signal to a session that has ended is dropped. False says so. */
function signal(session: string, name: string, value: unknown): Promise<boolean> {
  return CancellationScope.nonCancellable(() => getExternalWorkflowHandle(session).signal(name, value)).then(
    () => true,
    () => false,
  );
}

export async function forward(run: Run, session: string, update: Forward): Promise<void> {
  if (!(await signal(session, INTERNAL.forward, update))) run.alarms.ring(DELEGATES_ALARM);
}

export async function dismissDelegate(run: Run, call: number): Promise<void> {
  const { session } = present(callAt(run.state, call).delegation, 'delegate');
  run.log([{ type: 'delegate_dismissed', call }]);
  await forward(run, session, {
    update: 'close',
    input: { actor: 'longloop', reason: "its parent's exchange is ending" },
  });
}

/** Finds the delegates that ended without a report, such as one that an operator terminated. */
export async function checkDelegates(run: Run): Promise<void> {
  const started = delegations(run.state).filter(([call]) => !run.inFlight.has(call));
  await Promise.all(
    started.map(async ([, { session }]) => {
      const found = await activity('checkDelegate', session, retries(CHECK_ATTEMPTS)).catch(outcomeOfFailure);
      run.countActivity();
      if (found.kind === 'lost') run.log(afterDelegateLost(run.state, session, found.why));
      if (found.kind !== 'replied') return;
      run.log(afterReport(run.state, { session, pending: [], usage: found.reply.usage, reply: found.reply }));
    }),
  );
}

/** Makes the function by which a delegate tells its parent what has changed. Usage is news only under a budget. */
export function parentReporter(run: Run): (final?: boolean) => Promise<void> | undefined {
  const { parent } = run.state.origin;
  const news = (): string => {
    const { pending, drift, usage } = reportOf(run.state, '');
    return JSON.stringify([pending, drift, parent?.tokens === undefined ? 0 : usage.totalTokens]);
  };
  // What an earlier run last reported is not carried, so a later run reports once in any case.
  let reported = workflowInfo().continuedFromExecutionRunId ? '' : news();
  return (final = false) => {
    if (!parent || (!final && news() === reported)) return undefined;
    reported = news();
    const report = { ...reportOf(run.state, workflowInfo().workflowId), reply: final ? run.firstReply : undefined };
    return signal(parent.session, INTERNAL.report, report).then(() => undefined);
  };
}
