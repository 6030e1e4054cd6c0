import { defineQuery, setHandler } from '@temporalio/workflow';
import { LongloopError, parseInput } from '../../src/session/errors.js';
import { replyInput, tailInput } from './rules/inputs.js';
import { INTERNAL } from './rules/names.js';
import type { TailPage } from '../../src/session/log/tail.js';
import { receiptOf, recentReply } from './rules/replies.js';
import { statusOf } from './rules/status.js';
import type { Run } from './run.js';
import { guardAgainstRunningAhead } from '../running-ahead.js';

export function setQueries(run: Run): void {
  const { state } = run;
  guardAgainstRunningAhead();
  setHandler(defineQuery('state'), () => ({ ...state.settings?.stateDefaults, ...state.values }));
  setHandler(defineQuery(INTERNAL.snapshot), () => ({ state }));
  setHandler(defineQuery('status'), () => statusOf(state));
  setHandler(defineQuery<unknown, [unknown]>('reply'), (input) => {
    const { id } = parseInput('reply input', replyInput, input);
    const [reply, offset] = [recentReply(state, id), receiptOf(state, id)?.[2]];
    if (reply || offset === undefined) return reply ?? null;
    throw new LongloopError('too_large', `That reply is too old for this query. It is in the log at offset ${offset}.`);
  });
  setHandler(defineQuery<TailPage, [unknown]>(INTERNAL.tail), (input) => {
    const { from, to } = parseInput('range', tailInput, input);
    return {
      nonce: state.origin.nonce,
      length: state.length,
      sealed: run.tail.sealed,
      records: run.tail.page(from, to),
    };
  });
}
