// The sentences of a report, which the terminal and the page share. They are not yet safe for either.

import {
  TURN_KINDS,
  type Estimate,
  type Rehearsal,
  type TurnContent,
  type Take,
  type Tally,
  type TurnKind,
} from '../../../operations/rehearsal/report.js';
import type { Usage } from '../../../messages/values.js';
import { costText, counted, someOf, usageText } from '../wording.js';

const KIND_TEXT: Record<TurnKind, string> = {
  rejected: 'a request that the provider refuses',
  invalid: 'arguments or output that the schema refuses',
  other_tools: 'other tools',
  calls_for_answer: 'calls in place of an answer',
  answer_for_calls: 'an answer in place of calls',
  other_arguments: 'the same tools with other arguments',
  failed: 'no turn to compare',
  answer: 'an answer, not judged',
  same_calls: 'the same calls',
};

function spendingText(usage: Usage): string {
  if (usage.totalTokens === 0) return 'no usage reported';
  return usageText(usage) + (usage.cost === undefined ? ', price unknown' : '');
}

export function percent(share: number): string {
  return `${Number((100 * share).toFixed(1))}%`;
}

export function estimateText({ turns, sessions, requests, usage, maxCost, maxTokens }: Estimate): string {
  if (turns === 0) return 'There is no recorded turn to rehearse.';
  const cap = [costText({ cost: maxCost }), maxTokens !== undefined && counted(maxTokens, 'token')]
    .filter(Boolean)
    .join(' or ');
  const size = `${counted(turns, 'turn')} of ${counted(sessions, 'session')} in ${counted(requests, 'request')}`;
  return `Estimate for ${size}: ${spendingText(usage)}. The cap is ${cap}.`;
}

function shareText({ changed, compared, share }: Tally): string {
  return share === null
    ? 'no turn was compared'
    : `${changed} of ${counted(compared, 'turn')} changed (${percent(share)})`;
}

export function headline({ candidate, control }: Rehearsal): string {
  return `New build: ${shareText(candidate)}. Control: ${control ? shareText(control) : 'not run'}.`;
}

export function stoppedText({ stopped, turns, estimate }: Rehearsal): string | undefined {
  const after = `after ${turns.length} of ${counted(estimate.turns, 'turn')}`;
  if (stopped === 'cap') return `It reached its cap ${after}. Raise --max-cost or --max-tokens for the rest.`;
  return stopped && `It was stopped ${after}.`;
}

export function usageRows({ recorded, candidate, control, spent }: Rehearsal): [name: string, usage: string][] {
  const rows = {
    'As recorded': recorded,
    'New build': candidate.usage,
    Control: control?.usage,
    'Spent in all': spent,
  };
  return Object.entries(rows).flatMap(([name, usage]) => (usage ? [[name, spendingText(usage)]] : []));
}

/** A row for each kind that occurs, with the new build's count and the control's. */
export function kindRows({ candidate, control }: Rehearsal): [kind: string, candidate: string, control: string][] {
  return TURN_KINDS.filter((kind) => candidate.kinds[kind] ?? control?.kinds[kind]).map((kind) => [
    KIND_TEXT[kind],
    String(candidate.kinds[kind] ?? 0),
    control ? String(control.kinds[kind] ?? 0) : '-',
  ]);
}

export function verdictText({ kind, touchesApproval }: Take): string {
  return KIND_TEXT[kind] + (touchesApproval ? '; a call that may need approval differs' : '');
}

export function callTexts({ calls }: TurnContent): string[] {
  return calls.map((call) => `${call.name} ${call.arguments}`);
}

/** Notes with the same words are given once, with the places that they concern. */
export function noteTexts({ notes }: Rehearsal): string[] {
  return Array.from(new Set(notes.map(({ text }) => text)), (text) => {
    const places = notes
      .filter((note) => note.text === text)
      .map(({ session, offset }) => (offset === undefined ? session : `${session} at ${offset}`));
    return `${text} (${someOf(places)})`;
  });
}
