import type { CompactOutcome, InferOutcome, RunOutcome } from '../src/session/protocol/outcomes.js';

// The times of two entries are apart by the work between them, but also by any wait for a worker or a slot, and by
// attempts that failed. Only the worker knows how long the work itself took.

function withTime(outcome: InferOutcome | CompactOutcome | RunOutcome, ranMs: number): object {
  if (outcome.kind === 'turn') return { ...outcome, turn: { ...outcome.turn, ranMs } };
  if (outcome.kind === 'compacted') return { ...outcome, entry: { ...outcome.entry, ranMs } };
  return outcome.kind === 'result' || outcome.kind === 'wait' ? { ...outcome, ranMs } : outcome;
}

/** Adds the attempt's own duration to an outcome that becomes a turn, a summary, a result or a wait. */
export function timed<Input, Outcome extends { readonly kind: string }>(
  work: (input: Input) => Promise<Outcome>,
): typeof work {
  return async (input) => {
    const began = performance.now();
    const outcome = await work(input);
    return withTime(outcome as unknown as InferOutcome, Math.round(performance.now() - began)) as Outcome;
  };
}
