import type { LogEntry, ToolCall } from '../../src/index.js';
import { at } from '../harness/lists.js';
import type { Trace } from './evidence.js';
import { refOf, type LedgerLine } from './ledger.js';

// Each check gives its violations, as sentences that name the call by its ref, which begins with its session's id.

function effectsByRef(ledger: readonly LedgerLine[]): Map<string, LedgerLine[]> {
  const effects = new Map<string, LedgerLine[]>();
  for (const line of ledger) {
    if (line.what !== 'approval') effects.set(line.ref, [...(effects.get(line.ref) ?? []), line]);
  }
  return effects;
}

export function* checkAtMostOnce(ledger: readonly LedgerLine[]): Generator<string> {
  for (const [ref, lines] of effectsByRef(ledger)) {
    if (at(lines, 0).what !== 'upsert' && lines.length > 1) yield `${ref} ran again: ${JSON.stringify(lines)}`;
  }
}

/** One key for each call, and one call for each key. */
export function* checkKeys(ledger: readonly LedgerLine[]): Generator<string> {
  const owners = new Map<string | undefined, string>();
  for (const [ref, lines] of effectsByRef(ledger)) {
    const { key } = at(lines, 0);
    if (lines.some((line) => line.key !== key)) yield `${ref} had several keys: ${JSON.stringify(lines)}`;
    const owner = owners.get(key);
    if (owner) yield `${ref} had the key of ${owner}.`;
    owners.set(key, ref);
  }
}

export function* checkApprovals(ledger: readonly LedgerLine[]): Generator<string> {
  const approved = new Set<string>();
  for (const { what, ref } of ledger) {
    if (what === 'approval') approved.add(ref);
    if (what === 'refund' && !approved.has(ref)) yield `${ref} ran with no approval before it.`;
  }
}

/** What the model was told is true: an `ok` call had its effect, and an effect belongs to an `ok` or `unknown` call. */
export function* checkResults(ledger: readonly LedgerLine[], traces: readonly Trace[]): Generator<string> {
  const effects = effectsByRef(ledger);
  const explained = new Set<string>();
  let calls: readonly ToolCall[] = [];
  for (const entry of traces.flatMap(({ log }): readonly LogEntry[] => log)) {
    if (entry.type === 'turn') calls = entry.turn.calls;
    if (entry.type !== 'result' || entry.tool === 'assistant') continue;
    const ref = refOf(at(calls, entry.call));
    if (entry.status === 'ok' && !effects.has(ref)) yield `${ref} has an ok result and had no effect.`;
    if (entry.status === 'ok' || entry.status === 'unknown') explained.add(ref);
  }
  for (const ref of effects.keys()) {
    if (!explained.has(ref)) yield `${ref} had an effect, and no result says that it may have.`;
  }
}
