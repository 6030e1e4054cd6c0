import type { Json } from '../../messages/values.js';
import type { Reply } from '../log/entries.js';
import { receiptKey } from '../frozen/ids.js';
import type { Receipt, SessionState } from '../state/state.js';

export function receiptOf(state: SessionState, id: string): Receipt | undefined {
  const key = receiptKey(id);
  return state.receipts.findLast(([other]) => other === key);
}

export function recentReply(state: SessionState, id: string): Reply<Json> | undefined {
  const offset = receiptOf(state, id)?.[2];
  const recent = state.recentReplies.find((reply) => reply.offset === offset);
  return recent && { id, ...recent.reply };
}

/** The session's count of replies at which this message may have its own, at the earliest. */
export function replyDueAt({ replies, queue, exchange }: SessionState, id: string): number {
  const index = queue.findIndex((queued) => queued.id === id && !queued.steer && id !== exchange?.id);
  if (index < 0) return replies + 1;
  const ahead = queue.slice(0, index).filter((queued) => !queued.steer && queued.id !== exchange?.id);
  return replies + (exchange ? 1 : 0) + ahead.length + 1;
}
