import { at } from '../harness/lists.js';
import { userTexts } from './check-sessions.js';
import { entries, isCutOff, lateResults, type Trace } from './evidence.js';
import type { LedgerLine } from './ledger.js';
import { jobRef } from './orders.js';
import { outcomesOf, type Outcome } from './outcomes.js';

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

function toolResults(traces: readonly Trace[]): Outcome[] {
  return traces.flatMap((trace) => [...outcomesOf(trace)]);
}

function givenUp(traces: readonly Trace[]): Outcome[] {
  return toolResults(traces).filter(({ status }) => status === 'unknown');
}

/** What the model was told is true: an `ok` call had its effect, and an effect belongs to an `ok` or `unknown` call. */
export function* checkResults(ledger: readonly LedgerLine[], traces: readonly Trace[]): Generator<string> {
  const effects = effectsByRef(ledger);
  const explained = new Set<string>();
  for (const { ref, status } of toolResults(traces)) {
    if (status === 'ok' && !effects.has(ref)) yield `${ref} has an ok result and had no effect.`;
    if (status === 'ok' || status === 'unknown') explained.add(ref);
  }
  // What a terminated delegate had running has no result. Its parent is told that it may have had effects.
  const cutOff = traces.filter(isCutOff).flatMap(userTexts);
  for (const ref of effects.keys()) {
    if (!explained.has(ref) && !cutOff.some((task) => ref.startsWith(`${task}/`)))
      yield `${ref} had an effect, and no result says that it may have.`;
  }
}

/** A worker that wakes does not start a call that its session gave up meanwhile. All processes here share one clock. */
export function* checkStaleStarts(ledger: readonly LedgerLine[], traces: readonly Trace[]): Generator<string> {
  const effects = effectsByRef(ledger);
  for (const { ref, time } of givenUp(traces)) {
    for (const { started = 0 } of effects.get(ref) ?? []) {
      if (started > time) yield `${ref} was started ${started - time} ms after it was given up.`;
    }
  }
}

/**
 * A late result belongs to a call or a job that its session gave up, and that had its effect. It is logged once, and the model is
 * told of it once, unless the session has no later turn. Not every such call has one, since its worker may have died.
 */
export function* checkLateResults(ledger: readonly LedgerLine[], traces: readonly Trace[]): Generator<string> {
  const unknown = givenUp(traces);
  for (const trace of traces) {
    const seen = new Set<string>();
    for (const { key, offset } of lateResults([trace])) {
      const where = `${trace.id}: the late result at ${offset}`;
      const ref = ledger.find((line) => line.key === key)?.ref;
      if (ref === undefined) yield `${where} is of a call that had no effect.`;
      else if (
        !unknown.some(
          (result) => [ref, jobRef(ref)].includes(result.ref) && result.session === trace.id && result.offset < offset,
        )
      ) {
        yield `${where} is of ${ref}, which the session had not given up.`;
      }
      if (seen.has(key)) yield `${where} is a repeat.`;
      seen.add(key);

      const told = entries([trace], 'told').filter(({ result }) => result.offset === offset);
      // The first later turn may come from a model call that was already running.
      const laterTurns = entries([trace], 'turn').filter((turn) => turn.offset > offset);
      if (told.length > 1 || (told.length === 0 && laterTurns.length > 1)) {
        yield `${where} was told to the model ${told.length} times.`;
      }
    }
  }
}
