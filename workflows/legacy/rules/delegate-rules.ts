import { outsideResult, resultEntry } from './call-rules.js';
import { delegations } from './calls.js';
import type { Entry, Reply } from '../../../src/session/log/entries.js';
import { DELEGATE_LOST, DELEGATE_UNFINISHED } from '../../../src/session/frozen/texts.js';
import { follows } from './versions.js';
import type { DelegateEnded } from '../../../src/session/protocol/outcomes.js';
import type { Report } from './reports.js';
import type { SessionState } from './state.js';

export function afterReport(state: SessionState, report: Report): Entry[] {
  const found = delegations(state).find(([, { session }]) => session === report.session);
  if (!found) return [];
  const [call, known] = found;
  const { drift, usage, reply } = report;
  // A report may have crossed with a decision that is on its way to the delegate.
  const pending = report.pending.filter(({ id }) => !state.verdicts.some(([decided]) => decided === id));
  const isNews = JSON.stringify([pending, drift, usage]) !== JSON.stringify([known.pending, known.drift, known.usage]);
  const byModel = follows(state, 'costIsCounted') ? (report.byModel ?? known.byModel ?? []) : undefined;
  const entries: Entry[] = isNews ? [{ type: 'delegate_report', call, pending, drift, usage, byModel }] : [];
  // A reply that is cut is fetched whole once the delegate has ended.
  if (!reply || reply.truncated) return entries;
  const { status, content } = delegateResult(reply);
  return [...entries, outsideResult(state, call, status, content)];
}

/** What a parent's model is told of a delegate's reply. */
export function delegateResult({ outcome, text, error, limit }: Reply): { status: 'ok' | 'failed'; content: string } {
  if (outcome === 'answered') return { status: 'ok', content: text };
  return { status: 'failed', content: DELEGATE_UNFINISHED(outcome, error?.message ?? limit, text) };
}

export function afterDelegateEnded(
  state: SessionState,
  session: string,
  { usage, byModel, result }: DelegateEnded,
): Entry[] {
  return delegations(state)
    .filter(([, delegation]) => delegation.session === session)
    .flatMap(([call]) => [
      ...afterReport(state, { session, pending: [], usage, byModel }),
      outsideResult(state, call, result.status, result.body),
    ]);
}

export function afterDelegateLost(state: SessionState, session: string, why: string): Entry[] {
  return delegations(state)
    .filter(([, delegation]) => delegation.session === session)
    .map(([call]) => resultEntry(state, call, 'failed', DELEGATE_LOST(why)));
}
