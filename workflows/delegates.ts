import { CancellationScope, getExternalWorkflowHandle, workflowInfo } from '@temporalio/workflow';
import { afterCall, maxDepth } from '../src/session/calls/call-rules.js';
import { reportOf } from '../src/session/calls/reports.js';
import { callAt, placeOf } from '../src/session/calls/table.js';
import { callKey, ownedIdPrefix } from '../src/session/frozen/ids.js';
import { OWN_ACTOR, REASON } from '../src/session/frozen/texts.js';
import { present } from '../src/session/present.js';
import type { Forward } from '../src/session/protocol/inputs.js';
import { INTERNAL, SESSION_WORKFLOW } from '../src/session/protocol/names.js';
import { allowanceOf } from '../src/session/state/spending.js';
import type { Parent } from '../src/session/state/state.js';
import { accessOf } from '../src/session/state/workspace.js';
import { exchangeSpan } from '../src/session/views/trace.js';
import { callInput, notStarted, screeningOptions } from './call-steps.js';
import { guarded, guardOf } from './guard.js';
import type { Run } from './run.js';

export function startDelegate(run: Run, call: number): Promise<void> {
  const { state } = run;
  const { pin } = state;
  return guarded(run, 'readTask', {
    input: callInput(run, call),
    options: screeningOptions(run, call),
    onFailure: notStarted,
    conclude(outcome) {
      const { ending, delegates } = present(state.exchange, 'exchange');
      if (state.pin !== pin || ending || delegates >= present(state.settings, 'settings').limits.delegates) return;
      if (outcome.kind === 'task') handOver(run, call, outcome.task);
      else run.log(afterCall(state, callAt(state, call), outcome));
    },
  });
}

function sharedFiles({ state: { workspace, store, origin } }: Run): Parent['workspace'] {
  const own = { session: workflowInfo().workflowId, nonce: origin.nonce };
  const { snapshot, first, owner = own } = present(workspace, 'workspace');
  return { snapshot, first, owner, store: present(store, 'store') };
}

function handOver(run: Run, call: number, task: string): void {
  const { state } = run;
  const { origin } = state;
  const { tool: loop } = callAt(state, call);
  const { workflowId } = workflowInfo();
  const { fingerprint, runtime } = guardOf(run);
  const place = placeOf(state, callAt(state, call));
  const parent: Parent = {
    session: workflowId,
    loop: origin.loop,
    fingerprint,
    runtime,
    root: origin.parent?.root ?? workflowId,
    depth: (origin.parent?.depth ?? 0) + 1,
    maxDepth: maxDepth(state, present(state.settings, 'settings')),
    ...allowanceOf(state),
    span: place.trace && exchangeSpan(origin, place.trace),
    workspace: accessOf(state.pin, loop) && sharedFiles(run),
  };
  const input = { loop, message: task, context: origin.context, once: true, parent, labels: origin.labels };
  const session = ownedIdPrefix('delegate', origin.nonce) + callKey(place, call);
  run.log([{ type: 'delegated', call, session }]);
  run.children.start(SESSION_WORKFLOW, session, input, loop);
}

/** Passes an update on to a delegate. */
export function forward(run: Run, session: string, update: Forward): Promise<void> {
  return run.children.tell(session, INTERNAL.forward, update);
}

export async function dismissDelegate(run: Run, ref: number): Promise<void> {
  const call = callAt(run.state, ref);
  const { session } = present(call.phase === 'delegated' ? call.delegation : undefined, 'delegate');
  run.log([{ type: 'delegate_dismissed', call: ref }]);
  await forward(run, session, { update: 'close', input: { actor: OWN_ACTOR, reason: REASON.parentEnding } });
}

/** Tells a delegate's parent what has changed. A change of usage alone is reported only if the parent has a budget. */
export class Reports {
  readonly #run: Run;
  #reported: string;

  constructor(run: Run) {
    this.#run = run;
    // What an earlier run last reported is not carried, so a later run reports once in any case.
    this.#reported = workflowInfo().continuedFromExecutionRunId ? '' : this.#news();
  }

  get hasNews(): boolean {
    return this.#run.state.origin.parent !== undefined && this.#news() !== this.#reported;
  }

  /** A signal to a parent that has ended is dropped. */
  send(isFinal = false): Promise<void> {
    const { state, firstReply } = this.#run;
    const { session } = present(state.origin.parent, 'parent');
    const report = {
      ...reportOf(state, workflowInfo().workflowId),
      reply: isFinal ? firstReply : undefined,
      snapshot: isFinal && state.workspace?.owner ? state.workspace.snapshot : undefined,
    };
    this.#reported = this.#news();
    const signal = (): Promise<void> => getExternalWorkflowHandle(session).signal(INTERNAL.report, report);
    const sending = CancellationScope.nonCancellable(signal).catch(() => undefined);
    this.#run.errand(sending);
    return sending;
  }

  #news(): string {
    const { state } = this.#run;
    const { pending, drift, usage } = reportOf(state, '');
    const hasBudget = (state.origin.parent?.tokens ?? state.origin.parent?.cost) !== undefined;
    return JSON.stringify([pending, drift, hasBudget ? usage.totalTokens : 0]);
  }
}
