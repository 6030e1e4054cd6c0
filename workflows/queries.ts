import { defineQuery, setHandler, workflowInfo } from '@temporalio/workflow';
import { LongloopError, parseInput } from '../src/session/errors.js';
import { replyInput, tailInput, type Envelope } from '../src/session/protocol/inputs.js';
import { INTERNAL } from '../src/session/protocol/names.js';
import type { Head, Located, Snapshot, TailPage, Values } from '../src/session/protocol/queries.js';
import { receiptOf, recentReply, replyDueAt } from '../src/session/views/replies.js';
import { sealedLength } from '../src/session/log/segment-links.js';
import { driftOf, statusOf } from '../src/session/views/status.js';
import type { Run } from './run.js';
import { guardAgainstRunningAhead } from './running-ahead.js';

export function setQueries(run: Run): void {
  const { state } = run;
  const marked = guardAgainstRunningAhead();
  const locate = (input: unknown): Located => {
    const { id } = parseInput('reply input', replyInput, input);
    const receipt = receiptOf(state, id);
    const { runId, historyLength } = workflowInfo();
    return {
      known: receipt !== undefined,
      reply: recentReply(state, id),
      offset: receipt?.[2],
      drift: run.mustRecheckDrift || state.exchange?.ending ? undefined : driftOf(state),
      dueAt: replyDueAt(state, id),
      asOf: { runId, event: historyLength },
    };
  };
  setHandler(defineQuery('state'), () => ({ ...state.settings?.stateDefaults, ...state.values }));
  setHandler(defineQuery<Values>(INTERNAL.values), () => ({ values: state.values, valuesAt: state.valuesAt }));
  setHandler(defineQuery<Snapshot>(INTERNAL.snapshot), () => ({ state, isSwitching: run.logCopy !== undefined }));
  setHandler(defineQuery('status'), () => marked(statusOf(state)));
  setHandler(defineQuery<unknown, [unknown]>('reply'), (input) => {
    const { reply, offset } = locate(input);
    if (reply || offset === undefined) return reply ?? null;
    throw new LongloopError('too_large', `That reply is too old for this query. It is in the log at offset ${offset}.`);
  });
  setHandler(defineQuery<unknown, [unknown]>(INTERNAL.locate), (input) => marked(locate(input)));
  setHandler(defineQuery<Head>(INTERNAL.head), () => {
    const { origin, pin, left, length, blocked, outbox, textIndex } = state;
    const { taskQueue } = workflowInfo();
    const { since: blockedSince, editsAt } = blocked ?? {};
    return { origin, taskQueue, pin, left, length, blockedSince, editsAt, textIndex, undelivered: outbox?.length };
  });
  setHandler(defineQuery<TailPage, [unknown, Envelope?, number?]>(INTERNAL.tail), (input, envelope, last) => {
    const { from, to } = parseInput('range', tailInput, input);
    if (envelope?.watched) run.noteWatcher();
    return marked({
      nonce: state.origin.nonce,
      length: state.length,
      sealed: run.tail.sealed,
      records: run.tail.page(
        last === undefined ? from : Math.max(sealedLength(run.tail.sealed), state.length - last),
        to,
      ),
    });
  });
}
