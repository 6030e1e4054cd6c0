import { textResult, unknownResult } from '../calls/results.js';
import { factsOf, isBackground } from '../calls/table.js';
import { cancelWait } from '../calls/waits.js';
import { WAIT_TEXT, WHY } from '../frozen/texts.js';
import type { Entry } from '../log/entries.js';
import type { SessionState } from '../state/state.js';
import { dropQueue, finish } from './next-action.js';

/**
 * The entries that make a copy of a log, cut anywhere, an idle session of its own. Each must be applied before the next
 * is taken. A call that was open at the cut may have run in the source, so the fork never runs it.
 */
export function* forkEntries(state: SessionState, source: string): Generator<Entry> {
  for (const call of state.calls.filter((one) => !isBackground(one))) {
    yield* call.phase === 'waiting'
      ? cancelWait(state, call, { reason: WHY.forked })
      : [unknownResult(state, call, WHY.forked)];
  }
  if (state.exchange) yield* finish(state, state.exchange, state.exchange.ending ?? { outcome: 'interrupted' });
  // The model was told that these would come, so it is told that they will not.
  for (const call of [...state.calls])
    yield textResult(
      state,
      { ...factsOf(call), phase: 'woken', quiet: true },
      'failed',
      WAIT_TEXT.cancelled(WHY.forked),
    );
  if (state.queue.length > 0) yield dropQueue(state);
  yield { type: 'forked', from: source, nonce: state.origin.nonce };
}
