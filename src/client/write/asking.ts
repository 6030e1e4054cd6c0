import type { Reply } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import type { Address } from '../transport/address.js';
import { copyOf, hasCode } from '../transport/failures.js';
import { awaitReply } from '../read/replies.js';
import { sendMessage, type Outgoing } from './sending.js';
import { keyOf } from '../../session/state/receipts.js';
import { hasFiles, isPlainMessage, sendParts, type StoredParts } from './attaching.js';

/** Gives the message as it can be sent again, since a stream of its files can be read only once. */
export function send(address: Address, outgoing: Outgoing): Promise<Outgoing> {
  const sending = async (): Promise<Outgoing> => {
    const { id, content, stored } = outgoing;
    if (stored !== undefined || !hasFiles(content) || (await isPlainMessage(address, content))) {
      await sendMessage(address, outgoing);
      return outgoing;
    }
    const deliver = (written: StoredParts): Promise<void> => sendMessage(address, { ...outgoing, stored: written });
    const to = { ...outgoing, receipt: keyOf('message', id) };
    return { ...outgoing, stored: await sendParts(address, content, to, deliver) };
  };
  return withMessageId(outgoing.id, () => !!outgoing.mustArrive, sending());
}

/** Stores a message and waits for its reply. `mayBeRepeat` is true if the caller chose the id. */
export async function ask(address: Address, outgoing: Outgoing, mayBeRepeat: boolean): Promise<Reply> {
  const { id, signal } = outgoing;
  let sent = outgoing;
  try {
    sent = await send(address, outgoing);
    return await withMessageId(id, () => true, awaitReply(address, id, { signal }));
  } catch (error) {
    // A message makes a blocked session check the worker's loop again, but a repeat may have gone only to the server.
    if (!mayBeRepeat || !hasCode(error, 'drift')) throw error;
    return ask(address, { ...sent, mustArrive: true }, false);
  }
}

/** Adds the message's id to an error, and whether the message is stored, so that the caller can retry safely. */
export async function withMessageId<T>(messageId: string, isStored: () => boolean, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof LongloopError)) throw error;
    throw Object.assign(copyOf(error), { messageId, stored: isStored() || error.stored === true });
  }
}
