import { randomUUID } from 'node:crypto';
import { errorText } from '../../messages/text.js';
import { toJson } from '../../messages/to-json.js';
import type { Json } from '../../messages/values.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { shortDigest } from '../../session/frozen/ids.js';
import { notifyInput, type Expectation } from '../../session/protocol/inputs.js';
import type { Address } from '../transport/address.js';
import { copyOf, isSilence } from '../transport/failures.js';
import { update } from '../transport/updates.js';

export interface Notification {
  /** The name that a tool gave to `waitFor`. */
  readonly event: string;
  readonly payload?: unknown;
  /** A repeated id is one event. Default: a random one. */
  readonly id?: string;
}

/** Tells a session of an event. Like a message, and unlike a command, it does not expire. */
export async function notify(
  address: Address,
  notification: Notification,
  expect: Expectation,
): Promise<{ id: string }> {
  const { id = randomUUID(), payload } = notification;
  const input = parseInput('notification', notifyInput, { ...notification, id, payload: payloadJson(payload) });
  const updateId = `notify-${shortDigest(JSON.stringify([id, expect]))}`;
  try {
    await update(address, 'notify', [input, { expect }], { updateId });
    return { id };
  } catch (error) {
    if (!isSilence(error)) throw error;
    const words = `The event may yet arrive. To send it again, give the id "${id}".`;
    throw Object.assign(copyOf(error, `${error.message}\n${words}`), { mayApply: true });
  }
}

function payloadJson(payload: unknown): Json | undefined {
  try {
    return payload === undefined ? undefined : toJson(payload);
  } catch (error) {
    throw new LongloopError('invalid_input', `Invalid notification: payload: ${errorText(error)}`);
  }
}
