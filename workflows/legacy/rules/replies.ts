import type { Json } from '../../../src/messages/values.js';
import type { Reply } from '../../../src/session/log/entries.js';
import { receiptKey } from '../../../src/session/frozen/ids.js';
import type { Receipt, SessionState } from './state.js';

export function receiptOf(state: SessionState, id: string): Receipt | undefined {
  const key = receiptKey(id);
  return state.receipts.findLast(([other]) => other === key);
}

export function recentReply(state: SessionState, id: string): Reply<Json> | undefined {
  const offset = receiptOf(state, id)?.[2];
  const recent = state.recentReplies.find((reply) => reply.offset === offset);
  return recent && { id, ...recent.reply };
}
