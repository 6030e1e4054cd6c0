import { resultEntry, unknownResult } from '../calls/call-rules.js';
import { openCalls } from '../calls/calls.js';
import type { Entry } from '../log/entries.js';
import { WAIT_TEXT, WHY } from '../frozen/texts.js';
import { dropQueue, finish } from './next-action.js';
import type { SessionState } from '../state/state.js';
import { endWait } from '../calls/waits.js';

/**
 * The entries that make a copy of a log, cut anywhere, an idle session of its own. Each must be applied before the next
 * is taken. A call that was open at the cut may have run in the source, so the fork never runs it.
 */
export function* forkEntries(state: SessionState, source: string): Generator<Entry> {
  for (const [index, { wait }] of openCalls(state)) {
    yield* wait
      ? endWait(state, index, { cause: 'cancelled', reason: WHY.forked })
      : [unknownResult(state, index, WHY.forked)];
  }
  if (state.exchange) yield* finish(state, state.exchange, state.exchange.ending ?? { outcome: 'interrupted' });
  // The model was told that these would come, so it is told that they will not.
  for (const { ref } of state.background ?? [])
    yield resultEntry(state, ref, 'failed', WAIT_TEXT.cancelled(WHY.forked), true);
  if (state.queue.length > 0) yield dropQueue(state);
  yield { type: 'forked', from: source, nonce: state.origin.nonce };
}
