import type { Usage } from '../messages/values.js';
import { approvalRequest, notRun, resultEntry, unknownOutcome } from './call-rules.js';
import type { Attribution, CompactionEntry, Entry, Failure, Hiding, Reply, ResultEntry, TurnEntry } from './entries.js';
import type { Change, Pin } from './pin.js';
import type { Report } from './protocol.js';
import type { Settings } from './settings.js';
import { callAt, delegations, fingerprintPrefix, type SessionState } from './state.js';

// What activities answer, and the entries that each answer becomes. The answers are written to history.

/** The worker's loop is not the pinned one, so this attempt started nothing. */
export interface Drifted {
  readonly kind: 'drift';
  /** An earlier attempt, on another worker, may have started the work. */
  readonly retried?: true;
  readonly spent?: Usage;
}

export interface Failed {
  readonly kind: 'failed';
  readonly error: Failure;
  readonly hide?: Hiding;
  readonly spent?: Usage;
}

export interface Aborted {
  readonly kind: 'aborted';
  readonly spent?: Usage;
}

export type RestoreOutcome =
  | {
      readonly kind: 'restored';
      readonly settings: Settings;
      /** Only when it differs from the last. */
      readonly briefing?: string;
      /** Only for a session that is not pinned yet. */
      readonly pinned?: { readonly pin: Pin; readonly mode: string | null };
    }
  /** The session cannot start as it was asked to. */
  | { readonly kind: 'refused'; readonly error: Failure }
  | Failed
  | Aborted;

export type InferOutcome =
  | { readonly kind: 'turn'; readonly turn: TurnEntry; readonly hide?: Hiding; readonly spent?: Usage }
  | { readonly kind: 'overflow'; readonly spent?: Usage }
  | Failed
  | Aborted;

export type CompactOutcome =
  { readonly kind: 'compacted'; readonly entry: CompactionEntry; readonly spent?: Usage } | Failed | Aborted;

export type CallOutcome =
  | { readonly kind: 'result'; readonly status: 'ok' | 'failed'; readonly body: ResultEntry['body'] }
  | { readonly kind: 'not_run' | 'unknown'; readonly why: string }
  | { readonly kind: 'screened'; readonly needsApproval: boolean };

export type ProbeOutcome =
  | { readonly kind: 'match' }
  | {
      readonly kind: 'offer';
      readonly fingerprint: string;
      readonly changes: readonly Change[];
      /** The worker's loop allows every change by its `onDrift`, and the session has never left it. */
      readonly allowed: boolean;
      /** Only when it may be adopted, since a blocked session probes again and again. */
      readonly pin?: Pin;
    }
  | Failed;

export interface DelegateEnded {
  readonly kind: 'ended';
  readonly usage: Usage;
  readonly result: CallOutcome;
}

export type DelegateCheck = { readonly kind: 'open' } | { readonly kind: 'lost'; readonly why: string } | DelegateEnded;

/** The details of a failure that asks Temporal for another attempt. */
export interface AttemptFailure {
  readonly error: Failure;
  readonly spent?: Usage;
}

export const NOTHING_TO_COMPACT = 'nothing_to_compact';

export function spentEntries({ spent }: { readonly spent?: Usage }): Entry[] {
  return spent && spent.totalTokens > 0 ? [{ type: 'spent', usage: spent }] : [];
}

export function failExchange({ exchange }: SessionState, error: Failure): Entry[] {
  return exchange && !exchange.ending ? [{ type: 'stopping', outcome: 'failed', error }] : [];
}

export function afterRestore(state: SessionState, outcome: RestoreOutcome): Entry[] {
  switch (outcome.kind) {
    case 'restored': {
      const { pinned, briefing } = outcome;
      return [
        ...(pinned ? [{ type: 'pinned' as const, ...pinned }] : []),
        ...(briefing !== undefined ? [{ type: 'note' as const, kind: 'briefing' as const, text: briefing }] : []),
      ];
    }
    case 'refused':
      return [{ type: 'closing', error: outcome.error }];
    case 'failed':
      return failExchange(state, outcome.error);
    case 'aborted':
      return [];
  }
}

/** A briefing is wanted as an exchange opens or resumes, and never between a turn and its results. */
export function wantsBriefing({ exchange }: SessionState): boolean {
  return exchange !== undefined && !exchange.step;
}

function hidden(hiding: Hiding | undefined, reason: string): Entry[] {
  return hiding ? [{ type: 'hidden', ...hiding, reason }] : [];
}

export function afterInfer(state: SessionState, outcome: InferOutcome): Entry[] {
  const spent = spentEntries(outcome);
  switch (outcome.kind) {
    case 'turn':
      return [...spent, outcome.turn, ...hidden(outcome.hide, "The provider's filter blocked the request.")];
    case 'overflow':
      return [...spent, { type: 'compaction_requested', cause: 'overflow' }];
    case 'failed':
      return [...spent, ...hidden(outcome.hide, outcome.error.message), ...failExchange(state, outcome.error)];
    case 'aborted':
      return spent;
  }
}

/** A failed summary costs nothing but its tokens, unless the context is already too large to go on with. */
export function afterCompact(state: SessionState, outcome: CompactOutcome): Entry[] {
  const spent = spentEntries(outcome);
  if (outcome.kind === 'aborted') return spent;
  if (outcome.kind === 'compacted') return [...spent, outcome.entry];
  const { error } = outcome;
  const fatal = state.exchange?.overflowing && error.code !== NOTHING_TO_COMPACT;
  return [...spent, { type: 'compaction_failed', error }, ...(fatal ? failExchange(state, error) : [])];
}

export function afterCall(state: SessionState, call: number, outcome: CallOutcome): Entry {
  switch (outcome.kind) {
    case 'result':
      if (outcome.status === 'failed' && callAt(state, call).doubt === 'lost') {
        return unknownOutcome(state, call, 'an attempt was lost, and the next one failed.');
      }
      return { type: 'result', call, tool: callAt(state, call).tool, status: outcome.status, body: outcome.body };
    case 'not_run':
      return notRun(state, call, outcome.why, 'failed');
    case 'unknown':
      return unknownOutcome(state, call, outcome.why);
    case 'screened':
      return outcome.needsApproval ? approvalRequest(state, call) : { type: 'approval_waived', call };
  }
}

/** Automatic adoption never returns to a fingerprint that the session has left, or two builds would flip it. */
export function mayAdoptItself(left: readonly string[], fingerprint: string): boolean {
  return !left.includes(fingerprintPrefix(fingerprint));
}

export function adoption(pin: Pin, changes: readonly Change[], { actor, reason }: Attribution): Entry {
  return { type: 'adopted', pin, changes, actor, reason };
}

export function afterProbe(state: SessionState, outcome: ProbeOutcome): Entry[] {
  if (outcome.kind === 'failed') return [];
  if (outcome.kind === 'match') return state.blocked ? [{ type: 'unblocked' }] : [];
  const { fingerprint, changes, allowed, pin } = outcome;
  if (pin && allowed) {
    return [adoption(pin, changes, { actor: 'longloop', reason: 'allowed by onDrift' })];
  }
  return state.blocked?.drift.fingerprint === fingerprint ? [] : [{ type: 'blocked', drift: { fingerprint, changes } }];
}

export function afterReport(state: SessionState, report: Report): Entry[] {
  const found = delegations(state).find(([, { session }]) => session === report.session);
  if (!found) return [];
  const [call, known] = found;
  const { drift, usage, reply } = report;
  // A report may have crossed with a decision that is on its way to the delegate.
  const pending = report.pending.filter(({ id }) => !state.verdicts.some(([decided]) => decided === id));
  const isNews = JSON.stringify([pending, drift, usage]) !== JSON.stringify([known.pending, known.drift, known.usage]);
  const entries: Entry[] = isNews ? [{ type: 'delegate_report', call, pending, drift, usage }] : [];
  // A reply that is cut is fetched whole once the delegate has ended.
  if (!reply || reply.truncated) return entries;
  const { status, content } = delegateResult(reply);
  return [...entries, resultEntry(state, call, status, content)];
}

/** What a parent's model is told of a delegate's reply. */
export function delegateResult({ outcome, text, error, limit }: Reply): { status: 'ok' | 'failed'; content: string } {
  if (outcome === 'answered') return { status: 'ok', content: text };
  const detail = error?.message ?? limit;
  const ending = `The delegate did not finish (${outcome}${detail ? `: ${detail}` : ''}).`;
  return { status: 'failed', content: `${ending}\n${text}`.trim() };
}

export function afterDelegateEnded(state: SessionState, session: string, { usage, result }: DelegateEnded): Entry[] {
  return delegations(state)
    .filter(([, delegation]) => delegation.session === session)
    .flatMap(([call]) => [...afterReport(state, { session, pending: [], usage }), afterCall(state, call, result)]);
}

export function afterDelegateLost(state: SessionState, session: string, why: string): Entry[] {
  const text = `The delegate ended without a reply (${why}). It may have done part of its work.`;
  return delegations(state)
    .filter(([, delegation]) => delegation.session === session)
    .map(([call]) => resultEntry(state, call, 'failed', text));
}
