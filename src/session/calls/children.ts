import { workId } from '../frozen/ids.js';
import { DELEGATE_LOST, DELEGATE_UNFINISHED, WORKSPACE_TEXT } from '../frozen/texts.js';
import type { Entry, Reply, ResultEntry } from '../log/entries.js';
import { isWork } from '../log/wait-entries.js';
import type { DelegateEnded } from '../protocol/outcomes.js';
import { receiptOf } from '../state/receipts.js';
import type { SessionState } from '../state/state.js';
import { accessOf } from '../state/workspace.js';
import type { Report, WorkReport } from './reports.js';
import { resultOf, textBody, textResult, underChecks } from './results.js';
import { callsIn, type Call, type CallIn } from './table.js';
import { endWait } from './waits.js';

// A child is a workflow that works for one call: a delegate, or the `loopWork` that runs the team's workflow or activity.

export interface Child {
  readonly workflowId: string;
  readonly since: number;
  readonly call: Call;
}

export function childrenOf({ calls, origin }: SessionState): Child[] {
  return calls.flatMap((call): Child[] => {
    if (call.phase === 'delegated')
      return [{ workflowId: call.delegation.session, since: call.delegation.since, call }];
    if (call.phase !== 'waiting' || !isWork(call.wait)) return [];
    return [{ workflowId: workId(origin.nonce, call.wait.id), since: call.wait.since, call }];
  });
}

/** What the server knows of a child. One that has ended without a result is `lost`. */
export type ChildCheck =
  | { readonly kind: 'open' }
  | { readonly kind: 'lost'; readonly why: string }
  | { readonly kind: 'worked'; readonly report: WorkReport }
  | DelegateEnded;

/** The entries for a child that a check found ended, though no report of that has come. */
export function afterChildCheck(state: SessionState, workflowId: string, found: ChildCheck): Entry[] {
  const call = childrenOf(state).find((child) => child.workflowId === workflowId)?.call;
  if (!call || found.kind === 'open') return [];
  if (call.phase === 'waiting') {
    const { cause, value }: Omit<WorkReport, 'id'> = found.kind === 'worked' ? found.report : { cause: 'unknown' };
    return endWait(state, call, { cause, value });
  }
  if (found.kind === 'lost') {
    const ofFiles = accessOf(state.pin, call.tool) === 'write' ? WORKSPACE_TEXT.rolledBack : '';
    return [textResult(state, call, 'failed', DELEGATE_LOST(found.why) + ofFiles)];
  }
  if (found.kind !== 'ended') return [];
  const { usage, byModel, result } = found;
  return [
    ...afterReport(state, { session: workflowId, pending: [], usage, byModel }),
    endDelegation(state, call, result),
  ];
}

export function afterReport(state: SessionState, report: Report): Entry[] {
  const call = callsIn(state, 'delegated').find(({ delegation }) => delegation.session === report.session);
  if (!call) return [];
  const { delegation: known } = call;
  const { drift, usage, reply, byModel = known.byModel ?? [] } = report;
  // A report may have crossed with a decision that is on its way to the delegate.
  const pending = report.pending.filter(({ id }) => !receiptOf(state, 'request', id));
  const isNews = JSON.stringify([pending, drift, usage]) !== JSON.stringify([known.pending, known.drift, known.usage]);
  const entries: Entry[] = isNews ? [{ type: 'delegate_report', call: call.ref, pending, drift, usage, byModel }] : [];
  // A reply that is cut is fetched whole once the delegate has ended.
  if (!reply || reply.truncated) return entries;
  const { content, ...result } = delegateResult(reply, report.snapshot);
  return [...entries, endDelegation(state, call, { ...result, body: { value: textBody(call.id, content) } })];
}

function endDelegation(
  state: SessionState,
  call: Call,
  { status, body, snapshot }: Pick<ResultEntry, 'status' | 'body' | 'snapshot'>,
): Entry {
  const hasWritten = accessOf(state.pin, call.tool) === 'write' && snapshot !== state.workspace?.snapshot;
  return underChecks(state, call, resultOf(state, call, { status, body, snapshot: hasWritten ? snapshot : undefined }));
}

/** What a parent's model is told of a delegate's reply. One that was interrupted leaves no trace in the parent's files. */
export function delegateResult(
  { outcome, text, error, limit }: Reply,
  snapshot?: string,
): { status: 'ok' | 'failed'; content: string; snapshot?: string } {
  if (outcome === 'answered') return { status: 'ok', content: text, snapshot };
  const content = DELEGATE_UNFINISHED(outcome, error?.message ?? limit, text);
  if (outcome === 'interrupted' && snapshot) return { status: 'failed', content: content + WORKSPACE_TEXT.rolledBack };
  return { status: 'failed', content, snapshot };
}

/** The call that still waits for this work. */
export function callWithWork(state: SessionState, wait: string): CallIn<'waiting'> | undefined {
  return callsIn(state, 'waiting').find((call) => call.wait.id === wait && isWork(call.wait));
}
