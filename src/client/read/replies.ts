import { DriftError, LongloopError } from '../../session/errors.js';
import type { Reply } from '../../session/log/entries.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import { keyOf, type Receipt, type ReceiptKind } from '../../session/state/receipts.js';
import { driftOf, recentReply, replyReceipt } from '../../session/views/status.js';
import { findReceipt } from '../../store/receipt-index.js';
import { entryAt, replyIn, wholeReply } from '../../store/whole.js';
import type { Address } from '../transport/address.js';
import { closedError } from '../transport/failures.js';
import { follow, type Look } from './look.js';

interface Waiter {
  readonly expect?: Expectation;
  readonly signal?: AbortSignal;
  /** Called once the session is known to have the message. */
  readonly onStored?: () => void;
}

/** Waits for a message's reply. */
export async function awaitReply(address: Address, id: string, { onStored, ...options }: Waiter): Promise<Reply> {
  for await (const seen of follow(address, options)) {
    const reply = await replyIfAny(seen, id, onStored);
    if (reply) return reply;
    const { state } = seen;
    const drift =
      state.recheckDrift || state.exchange?.ending || seen.reader.fold.hasEnded ? undefined : driftOf(state);
    if (drift && replyReceipt(state, id)) throw new DriftError(drift);
  }
  throw closedError(address);
}

/** Gives a message's reply, or undefined if it has none yet. Rejects with `not_found` if there is no such message. */
export async function replyIfAny(seen: Look, id: string, onStored?: () => void): Promise<Reply | undefined> {
  const { state, log, reader } = seen;
  // The outcome of a background call gets the id of its wait.
  const isOpenWait = state.calls.some((call) => (call.phase === 'waiting' ? call.wait.id : call.lastWait) === id);
  const mayYetCome = isOpenWait || reader.fold.hasUnreadInput;
  const receipt = replyReceipt(state, id) ?? (await sealedReceipt(seen, id));
  if (!receipt && !mayYetCome) throw new LongloopError('not_found', `The session has no message "${id}".`);
  if (receipt) onStored?.();
  if (receipt?.reply === undefined) return undefined;
  return wholeReply(
    log,
    recentReply(state, id, receipt.reply) ?? replyIn(await entryAt(log, receipt.reply, 'reply'), id),
  );
}

async function sealedReceipt({ state, log }: Look, id: string): Promise<Receipt | undefined> {
  const find = (kind: ReceiptKind): Promise<Receipt | undefined> => findReceipt(log.segments, state, keyOf(kind, id));
  return (await find('message')) ?? find('outcome');
}
