import { defineQuery, setHandler } from '@temporalio/workflow';
import { LongloopError, parseInput } from '../src/session/errors.js';
import { replyInput } from '../src/session/protocol/inputs.js';
import { INTERNAL } from '../src/session/protocol/names.js';
import { keyOf, mayBeSealed } from '../src/session/state/receipts.js';
import type { SessionState } from '../src/session/state/state.js';
import { recentReply, replyReceipt, statusOf, valuesOf } from '../src/session/views/status.js';
import { guardAgainstRunningAhead } from './running-ahead.js';

/** The queries are for clients in other languages. longloop's own client reads the history. */
export function setQueries(state: SessionState): void {
  guardAgainstRunningAhead();
  setHandler(defineQuery('state'), () => valuesOf(state));
  setHandler(defineQuery('status'), () => statusOf(state));
  setHandler(defineQuery<unknown, [unknown]>('reply'), (input) => {
    const { id } = parseInput('reply input', replyInput, input);
    const offset = replyReceipt(state, id)?.reply;
    const reply = recentReply(state, id, offset);
    if (reply || (offset === undefined && !mayBeSealed(state, keyOf('message', id)))) return reply ?? null;
    throw new LongloopError('too_large', 'That reply is too old for this query. Read it with SessionClient.');
  });
  // A worker of 0.2.0 that is handed one of this run's activities needs this answer in order to refuse it.
  setHandler(defineQuery(INTERNAL.head), () => ({ origin: state.origin }));
}
