import { CancellationScope, getExternalWorkflowHandle, startChild, workflowInfo } from '@temporalio/workflow';
import { afterCall, maxDepth } from './rules/call-rules.js';
import { callAt, delegations } from './rules/calls.js';
import { afterDelegateEnded, afterDelegateLost } from './rules/delegate-rules.js';
import { callKey, ownedIdPrefix } from '../../src/session/frozen/ids.js';
import { loggedErrorText } from './rules/error-text.js';
import { OWN_ACTOR, REASON } from '../../src/session/frozen/texts.js';
import { follows } from './rules/versions.js';
import type { Forward } from './rules/inputs.js';
import { INTERNAL, SESSION_WORKFLOW } from './rules/names.js';
import { present } from '../../src/session/present.js';
import { reportOf } from './rules/reports.js';
import { costLeft, tokensLeft } from '../../src/session/state/spending.js';
import type { Parent } from './rules/state.js';
import { exchangeSpan } from '../../src/session/views/trace.js';
import { activity, CHECK, outcomeOfFailure } from '../activities.js';
import { guarded, guardOf } from './guard.js';
import type { Run } from './run.js';
import { callInput, notStarted, screeningOptions } from './steps.js';

// A new run hears nothing from an old run's children. So a delegate is abandoned to run by itself and reports by
// signal, and its parent passes on by signal whatever concerns it.

export const DELEGATES_ALARM = 'delegates';

export function startDelegate(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { pin } = state;
  return guarded(run, 'readTask', {
    input: callInput(run, call),
    options: screeningOptions(run, call),
    onFailure: notStarted,
    async conclude(outcome) {
      const { ending, delegates } = present(state.exchange, 'exchange');
      if (state.pin !== pin || ending || delegates >= present(state.settings, 'settings').limits.delegates) return;
      if (outcome.kind === 'task') await handOver(run, call, outcome.task);
      else run.log(afterCall(state, call, outcome));
    },
  });
}

async function handOver(run: Run, call: number, task: string): Promise<void> {
  const { state } = run;
  const { origin } = state;
  const { tool: loop } = callAt(state, call);
  const { workflowId, taskTimeoutMs } = workflowInfo();
  const { fingerprint, runtime } = guardOf(run);
  const [tokens, cost] = [tokensLeft(state), costLeft(state)].map((left) => (left === Infinity ? undefined : left));
  const { trace } = callInput(run, call);
  const parent: Parent = {
    session: workflowId,
    loop: origin.loop,
    fingerprint,
    runtime,
    root: origin.parent?.root ?? workflowId,
    depth: (origin.parent?.depth ?? 0) + 1,
    maxDepth: maxDepth(state, present(state.settings, 'settings')),
    tokens,
    cost,
    span: trace && follows(state, 'callersAreTraced') ? exchangeSpan(origin, trace) : undefined,
  };
  const input = { loop, message: task, context: origin.context, once: true, parent, labels: origin.labels };
  const session = ownedIdPrefix('delegate', origin.nonce) + callKey(callInput(run, call), call);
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
    else run.log(afterDelegateLost(state, session, loggedErrorText(error as Error)));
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
    input: { actor: OWN_ACTOR, reason: REASON.parentEnding },
  });
}

/** Finds the delegates that have ended with no reply in a report: one that was terminated, or had too much to say. */
export async function checkDelegates(run: Run): Promise<void> {
  const { state } = run;
  const started = delegations(state).filter(([call]) => !run.inFlight.has(call));
  await Promise.all(
    started.map(async ([call, { session }]) => {
      const input = { session, nonce: state.origin.nonce, callId: callAt(state, call).id };
      const found = await activity('checkDelegate', input, CHECK).catch(outcomeOfFailure);
      run.countActivity();
      if (found.kind === 'lost') run.log(afterDelegateLost(state, session, found.why));
      if (found.kind === 'ended') run.log(afterDelegateEnded(state, session, found));
    }),
  );
}

/** Makes the function by which a delegate tells its parent what has changed. Usage is news only under a budget. */
export function parentReporter(run: Run): (final?: boolean) => Promise<void> | undefined {
  const { parent } = run.state.origin;
  const news = (): string => {
    const { pending, drift, usage } = reportOf(run.state, '');
    return JSON.stringify([pending, drift, (parent?.tokens ?? parent?.cost) === undefined ? 0 : usage.totalTokens]);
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
