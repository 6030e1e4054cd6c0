import { figure, type Row } from '../harness/table.js';
import type { Inbox } from './bursts.js';
import type { Callers } from './callers.js';
import { checkEventBursts, checkMessageBursts, checkRepeats } from './check-bursts.js';
import { checkDelegateResults, checkJobResults } from './check-children.js';
import {
  checkApprovals,
  checkAtMostOnce,
  checkKeys,
  checkLateResults,
  checkResults,
  checkStaleStarts,
} from './check-effects.js';
import { checkEditedOnce, checkFound, editFigures } from './check-files.js';
import { checkDelegates, checkEnded, checkMessages, checkTranscript } from './check-sessions.js';
import { checkState, checkWaits } from './check-waits.js';
import type { Cluster } from './cluster.js';
import { entries, isCutOff, lateResults, type Trace } from './evidence.js';
import type { FaultCounts } from './faults.js';
import type { LedgerLine } from './ledger.js';
import type { FlakyProvider } from './model.js';
import type { Persistence } from './persistence.js';
import type { Stop } from './saboteur.js';

export interface Aftermath {
  readonly cluster: Cluster;
  readonly faults: FaultCounts;
  readonly provider: FlakyProvider;
  readonly callers: Callers;
  readonly ledger: readonly LedgerLine[];
  readonly caller: Persistence;
  readonly stops: ReadonlyMap<string, Stop>;
  /** Of the sessions that did jobs, and of their delegates. */
  readonly traces: readonly Trace[];
  readonly inboxes: readonly { readonly inbox: Inbox; readonly trace: Trace; readonly isSealed: boolean }[];
  /** The sessions that have a workspace, their attempts at edits, and where the store differs from their results. */
  readonly coders: readonly Trace[];
  readonly edits: readonly LedgerLine[];
  readonly misstored: readonly string[];
  readonly rollovers: number;
  readonly segments: number;
}

function total(counts: readonly number[]): number {
  return counts.reduce((sum, count) => sum + count, 0);
}

/** The figures of the bursts, the stopped children and the edits. A run in which one of them is 0 is too small. */
function hardships({ inboxes, traces, ledger, stops, edits, coders }: Aftermath): Record<string, number> {
  const bursts = inboxes.flatMap(({ inbox }) => inbox.bursts);
  const stoppedJobs = ledger.flatMap(({ what, session = '' }) => (what === 'job' ? (stops.get(session) ?? []) : []));
  return {
    'Messages sent in bursts': total(bursts.map(({ messages }) => messages.length)),
    'Events sent in bursts': total(bursts.map(({ events }) => events.length)),
    'Repeats of recent ids': total(inboxes.map(({ inbox }) => inbox.repeats.recent)),
    'Repeats of sealed ids': total(inboxes.map(({ inbox, isSealed }) => (isSealed ? inbox.repeats.old : 0))),
    'Delegates cancelled or terminated': traces.filter((trace) => isCutOff(trace) || trace.status === 'CANCELLED')
      .length,
    'Jobs cancelled or terminated': stoppedJobs.length,
    ...editFigures(edits, coders),
  };
}

/** For each promise, how it was broken. */
export function violations(aftermath: Aftermath): Record<string, string[]> {
  const { cluster, provider, callers, caller, stops, ledger, traces, inboxes, coders } = aftermath;
  const all = [...traces, ...coders, ...inboxes.map(({ trace }) => trace)];
  const ofInboxes = (check: (trace: Trace, inbox: Inbox) => Iterable<string>): string[] =>
    inboxes.flatMap(({ trace, inbox }) => [...check(trace, inbox)]);
  const roots = traces.filter(({ isDelegate }) => !isDelegate);
  const exercised = {
    rollover: aftermath.rollovers,
    approval: entries(traces, 'decision').length,
    delegate: traces.length - roots.length,
    'late result': lateResults(traces).length,
    wait: entries(traces, 'waiting').length,
    'change of state': entries(traces, 'result').filter(({ state }) => state).length,
    ...hardships(aftermath),
  };
  return {
    'No accepted message is lost or doubled': [...roots, ...coders].flatMap((trace) => [
      ...checkMessages(trace, callers.accepted.get(trace.id) ?? []),
    ]),
    'No message of a burst is lost or doubled': ofInboxes(checkMessageBursts),
    'No event of a burst is lost or doubled': ofInboxes(checkEventBursts),
    'A repeat is a repeat, however late': ofInboxes(checkRepeats),
    'No at-most-once effect repeats': [...checkAtMostOnce(ledger)],
    'Each call keeps one idempotency key': [...checkKeys(ledger)],
    'No tool runs without its approval': [...checkApprovals(ledger)],
    'Results agree with effects': [...checkResults(ledger, traces)],
    'No call starts after it was given up': [...checkStaleStarts(ledger, traces)],
    'Each late result is true, and is told once': [...checkLateResults(ledger, traces)],
    'Each wait ends once': traces.flatMap((trace) => (isCutOff(trace) ? [] : [...checkWaits(trace)])),
    'A job that is stopped has an unknown outcome': traces.flatMap((trace) => [...checkJobResults(trace)]),
    'State agrees with results': traces.flatMap((trace) => [...checkState(trace)]),
    'At every offset, the files are what the results say': [...aftermath.misstored],
    'Each call finds the files that the results before it say': coders.flatMap((trace) => [...checkFound(trace)]),
    'No edit is applied twice': [...checkEditedOnce(aftermath.edits, coders)],
    'Each delegate starts once': [...checkDelegates(traces)],
    'Each delegate has a true result, however it ends': [...checkDelegateResults(traces, stops)],
    'Every transcript is valid': all.flatMap((trace) => (isCutOff(trace) ? [] : [...checkTranscript(trace)])),
    'Every model request is valid': provider.requests.flatMap(({ rejected, messages }) =>
      rejected ? [`${messages[0]?.text ?? ''}: ${rejected}`] : [],
    ),
    'Every session ends': all.flatMap((trace) => [...checkEnded(trace, stops.get(trace.id))]),
    'Callers meet no error but `no_worker`, `no_server`, `overloaded` and `busy`': caller.surprises,
    'No worker ends by itself': cluster.crashes > 0 ? [`${cluster.crashes} did. See workers.log.`] : [],
    'The run met all that these checks are about': Object.entries(exercised).flatMap(([what, count]) =>
      count === 0 ? [`It had none of this: ${what}. Make it larger.`] : [],
    ),
  };
}

export function figures(aftermath: Aftermath): Row[] {
  const { faults, provider, callers, caller, ledger, traces, rollovers, segments } = aftermath;
  const sent = [...callers.accepted.values()].flat();
  const decisions = entries(traces, 'decision');
  const results = entries(traces, 'result');
  const waits = entries(traces, 'waiting');
  const upserts = ledger.filter(({ what }) => what === 'upsert');
  const counts = {
    Sessions: callers.accepted.size,
    Delegates: traces.filter(({ isDelegate }) => isDelegate).length,
    'Sessions with a workspace': aftermath.coders.length,
    ...faults,
    'Model requests': provider.requests.length,
    'Model requests that the provider failed': provider.failures(),
    'Messages accepted': sent.length,
    'Messages sent twice on purpose': callers.counts.repeats,
    'Messages answered': sent.filter(({ reply }) => reply?.outcome === 'answered').length,
    'Messages that failed with another queued behind them': sent.filter(({ reply }) => reply?.outcome === 'failed')
      .length,
    'Failed exchanges resumed': callers.counts.resumes,
    'Requests repeated after `no_worker`, `no_server`, `overloaded` or `busy`': caller.retries,
    'Calls approved': decisions.filter(({ approved }) => approved).length,
    'Calls denied': decisions.filter(({ approved }) => !approved).length,
    'At-most-once effects': ledger.filter(({ what }) => what !== 'upsert' && what !== 'approval').length,
    'Unknown outcomes': results.filter(({ status }) => status === 'unknown').length,
    'Late results': lateResults(traces).length,
    'Edits that a worker finished after they were given up': lateResults(aftermath.coders).filter(
      ({ filesRolledBack }) => filesRolledBack,
    ).length,
    Waits: waits.length,
    'Waits in the background': waits.filter(({ wait }) => wait.background).length,
    'Waits that timed out': entries(traces, 'wait_ended').filter(({ cause }) => cause === 'timeout').length,
    'Idempotent effects': upserts.length,
    'Idempotent effects that were repeats': upserts.length - new Set(upserts.map(({ ref }) => ref)).size,
    ...hardships(aftermath),
    Rollovers: rollovers,
    Segments: segments,
  };
  return Object.entries(counts).map(([name, count]) => [name, figure(count)]);
}
