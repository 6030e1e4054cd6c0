import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorText } from '../../messages/text.js';
import { toJson } from '../../messages/to-json.js';
import type { Json } from '../../messages/values.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { shortDigest } from '../../session/frozen/ids.js';
import { refuseLargePayload } from '../../session/protocol/input-sizes.js';
import { notifyInput, type Expectation } from '../../session/protocol/inputs.js';
import { Line } from '../../store/line.js';
import type { Address } from '../transport/address.js';
import { copyOf, detailsOf, hasCode, isSilence } from '../transport/failures.js';
import { update } from '../transport/updates.js';
import { keyOf } from '../../session/state/receipts.js';
import { sendParts, type Parts, type StoredParts } from './attaching.js';

const ROOM_PAUSE_MS = 500;
/** A sender that others keep beating to the room gives up after this many timeouts. */
const ROOM_ROUNDS = 30;

const eventFields = notifyInput.omit({ parts: true, stored: true });

export interface Notification {
  /** The name that a tool gave to `waitFor`. */
  readonly event: string;
  readonly payload?: unknown;
  /** Text, images and files, which join the result of the call that waits for the event. */
  readonly parts?: Parts;
  /** A repeated id is one event. Default: a random one. */
  readonly id?: string;
}

/** Tells a session of an event. Like a message, and unlike a command, it does not expire. */
export async function notify(
  address: Address,
  notification: Notification,
  expect: Expectation,
): Promise<{ id: string }> {
  const { id = randomUUID(), payload, parts, ...others } = notification;
  const input = parseInput('notification', eventFields, { ...others, id, payload: payloadJson(payload) });
  refuseLargePayload(input.payload);
  const updateId = `notify-${shortDigest(JSON.stringify([id, expect]))}`;
  const deliver = async (stored?: StoredParts): Promise<void> => {
    try {
      await whenThereIsRoom(address, input.event, (isFirst) =>
        update(address, 'notify', [{ ...input, stored }, { expect }], { updateId: isFirst ? updateId : randomUUID() }),
      );
    } catch (error) {
      if (!isSilence(error)) throw error;
      const words = `The event may yet arrive. To send it again, give the id "${id}".`;
      throw Object.assign(copyOf(error, `${error.message}\n${words}`), { mayApply: true });
    }
  };
  const hasParts = parts !== undefined && !(Array.isArray(parts) && parts.length === 0);
  await (hasParts ? sendParts(address, parts, { expect, receipt: keyOf('event', id) }, deliver) : deliver());
  return { id };
}

/**
 * A burst of events can outrun the session that takes them one by one. So a sender waits while the session expects to
 * have room soon, but gives up once the session has taken no event for the client's `timeoutMs`.
 */
function whenThereIsRoom(
  address: Address,
  event: string,
  send: (isFirst: boolean) => Promise<unknown>,
): Promise<unknown> {
  const [since, { timeoutMs }] = [performance.now(), address.endpoint];
  return Line.join(address.endpoint, JSON.stringify([address.id, event]), async (line) => {
    const lastTryAt = performance.now() + ROOM_ROUNDS * timeoutMs;
    for (let isFirst = true, seen: number | undefined; ; isFirst = false) {
      try {
        return await send(isFirst);
      } catch (error) {
        if (!hasCode(error, 'queue_full')) throw error;
        // A refusal that says nothing of room came after a backlog, and the server repeats it for that update's id.
        const { makesRoom = isFirst, oldest } = detailsOf(error);
        const now = performance.now();
        // The room that was made may have gone to other senders.
        if (!isFirst && oldest !== seen) line.movedAt = now;
        seen = oldest;
        if (!makesRoom || now > Math.min(Math.max(since, line.movedAt) + timeoutMs, lastTryAt)) throw error;
      }
      await sleep(ROOM_PAUSE_MS * (0.5 + Math.random()));
    }
  });
}

function payloadJson(payload: unknown): Json | undefined {
  try {
    return payload === undefined ? undefined : toJson(payload);
  } catch (error) {
    throw new LongloopError('invalid_input', `Invalid notification: payload: ${errorText(error)}`);
  }
}
