import { refuseExchange } from './check-rules.js';
import type { Entry, Failure, Hiding, Loss } from '../log/entries.js';
import { REASON } from '../frozen/texts.js';
import {
  NOTHING_TO_COMPACT,
  type CompactOutcome,
  type InferOutcome,
  type ModelCallFacts,
  type RestoreOutcome,
} from '../protocol/outcomes.js';
import { afterOutage, type Passed } from './patience.js';
import type { Spending } from '../state/spending.js';
import type { SessionState } from '../state/state.js';

export function spentEntries({ spent, spentBy }: Spending): Entry[] {
  return spent && spent.totalTokens > 0 ? [{ type: 'spent', usage: spent, byModel: spentBy }] : [];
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

/** The entries for what any model call reports beside its outcome. */
function factEntries(state: SessionState, facts: ModelCallFacts): Entry[] {
  const { lost, checked = [], refusal } = facts;
  return [...lossEntries(state, lost), ...spentEntries(facts), ...checked, ...refuseExchange(state, refusal)];
}

export function afterInfer(state: SessionState, outcome: InferOutcome, passed?: Passed): Entry[] {
  const spent = factEntries(state, outcome);
  switch (outcome.kind) {
    case 'turn':
      return [
        ...spent,
        ...(outcome.error ? failExchange(state, outcome.error) : []),
        outcome.turn,
        ...(outcome.after ?? []),
        ...hidden(outcome.hide, REASON.filtered),
      ];
    case 'overflow':
      return [...spent, { type: 'compaction_requested', cause: 'overflow', fallback: outcome.fallback }];
    case 'failed': {
      const patient = afterOutage(state, outcome, passed);
      if (patient) return [...spent, patient];
      return [...spent, ...hidden(outcome.hide, outcome.error.message), ...failExchange(state, outcome.error)];
    }
    case 'stale':
    case 'checked':
      return spent;
    case 'aborted':
      // A worker that shuts down also aborts its calls, and those are made again.
      return outcome.turn && state.exchange?.ending ? [...spent, outcome.turn] : spent;
  }
}

/** A failed summary costs nothing but its tokens, unless the context is already too large to go on with. */
export function afterCompact(state: SessionState, outcome: CompactOutcome, passed?: Passed): Entry[] {
  const spent = factEntries(state, outcome);
  if (outcome.kind === 'aborted' || outcome.kind === 'checked') return spent;
  if (outcome.kind === 'compacted') return [...spent, outcome.entry];
  const { error } = outcome;
  const fatal = state.exchange?.overflowing && error.code !== NOTHING_TO_COMPACT;
  const patient = fatal && afterOutage(state, outcome, passed);
  if (patient) return [...spent, patient];
  return [...spent, { type: 'compaction_failed', error }, ...(fatal ? failExchange(state, error) : [])];
}

/** Puts on the record what an activity found to be gone from the log, unless it is there already. */
function lossEntries({ lostSegments = [] }: SessionState, lost: readonly Loss[] = []): Entry[] {
  return lost.filter(({ segment }) => !lostSegments.includes(segment)).map((loss) => ({ type: 'log_lost', ...loss }));
}
