import { safeText } from '../../messages/text.js';
import { requestOf } from '../calls/table.js';
import type { Pending } from '../log/entries.js';
import type { SessionState } from '../state/state.js';
import { driftOf, pausedOf, pendingOf } from './status.js';

/** What the session waits for, in Markdown for Temporal's web UI. It holds names and never message text. */
export function detailsOf(state: SessionState): string {
  const code = (names: string[]): string =>
    [...new Set(names)].map((name) => `\`${name.replace(/[^\w.-]/g, '?')}\``).join(', ');
  const drift = driftOf(state);
  const pending = pendingOf(state);
  const waitingFor = (kind: Pending['kind']): string[] => pending.filter((p) => p.kind === kind).map((p) => p.tool);
  const working = state.calls.filter((call) => !requestOf(call));
  const lines: [label: string, names: string[]][] = [
    ['Blocked by a change to', drift?.changes.map(({ field }) => field) ?? []],
    ['Waiting for approval of', waitingFor('approval')],
    ['Waiting for an operator to settle', waitingFor('unknown_outcome')],
    ['Waiting for an answer to', waitingFor('question')],
    ['Waiting for the result of', working.map(({ tool }) => tool)],
  ];
  const said = lines.filter(([, names]) => names.length > 0).map(([label, names]) => `${label} ${code(names)}.`);
  if (said.length > 0) return safeText(said.join('\n\n'));
  if (state.closing) return 'Closed.';
  if (pausedOf(state)) return 'Waiting for an outage of the provider to end.';
  return state.exchange || state.compactionAsked ? 'Waiting for the model.' : 'Waiting for a message.';
}
