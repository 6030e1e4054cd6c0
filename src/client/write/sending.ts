import { randomUUID } from 'node:crypto';
import { isSpanContextValid, trace, TraceFlags } from '@opentelemetry/api';
import { z } from 'zod';
import { decodeMessage, messageToJson } from '../../messages/codecs.js';
import { errorText, jsonBytes } from '../../messages/text.js';
import type { JsonObject, Message } from '../../messages/values.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { messageSignature, shortDigest } from '../../session/frozen/ids.js';
import { INLINE_BYTES } from '../../session/frozen/thresholds.js';
import { sendInput, type Expectation } from '../../session/protocol/inputs.js';
import type { SpanIds } from '../../session/log/entries.js';
import { keyOf, receiptOf } from '../../session/state/receipts.js';
import { refuseOversized } from '../../store/segments.js';
import type { Address } from '../transport/address.js';
import { copyOf, hasCode, isSilence, startRefusal } from '../transport/failures.js';
import { look } from '../read/look.js';
import type { Start } from './starting.js';
import { stageOf, update } from '../transport/updates.js';
import { opened, type Parts, type StoredParts } from './attaching.js';

/** A message may wait behind a burst of others for much longer than a command or a query does. */
const SEND_ROUNDS = 30;

/** Checks a message value by a trip through the codecs, and gives its stored JSON. */
export const messageValue = z.unknown().transform((value, context): JsonObject => {
  try {
    return messageToJson(decodeMessage(messageToJson(value as Message)));
  } catch (error) {
    context.addIssue(`is not a message (${errorText(error)})`);
    return z.NEVER;
  }
});

export interface Outgoing {
  readonly content: string | Parts;
  /** Set once its parts have been written. */
  readonly stored?: StoredParts;
  readonly id: string;
  readonly whenBusy?: string;
  readonly actor?: string;
  readonly expect: Expectation;
  /** Starts the session first, if it does not exist. */
  readonly start?: Start;
  /** Asks the session to send the progress of its next model call often. */
  readonly watched: boolean;
  /** Makes sure that a repeat reaches the session, which the server would otherwise answer itself. */
  readonly mustArrive?: true;
  readonly signal?: AbortSignal;
}

/** Has the session store a message. We check it first, since a refused update still leaves the workflow that it started. */
export async function sendMessage(address: Address, outgoing: Outgoing): Promise<void> {
  const { content, id, whenBusy, actor, expect, signal } = outgoing;
  if (outgoing.stored) {
    const input = { id, whenBusy, actor, expect, stored: outgoing.stored };
    return deliver(address, input, outgoing.stored.signature, { ...outgoing, start: undefined });
  }
  const given = parseInput('message', z.union([z.string(), z.array(z.unknown())], 'expected text or parts'), content);
  const message = parseInput('message', messageValue, {
    role: 'user',
    [typeof given === 'string' ? 'text' : 'parts']: given,
  });
  const input = { id, whenBusy, actor, expect, text: message.text, parts: message.parts };
  parseInput('message', sendInput, input);
  const signature = messageSignature(message);
  if (jsonBytes(message) <= INLINE_BYTES) return deliver(address, input, signature, outgoing);

  refuseOversized(JSON.stringify(message), 'The message');
  const { state, log } = await opened(address, outgoing);
  // Storing a repeat would bring back the text that was erased from it.
  if (state.erasedIds?.includes(keyOf('message', id))) return;
  const stored = { ...(await log.segments.store(message, 'The message')), nonce: log.nonce, signature };
  const named = { id, whenBusy, actor, expect, stored };
  return deliver(address, named, signature, { ...outgoing, start: undefined }).catch(async (error: unknown) => {
    // An erasure has replaced the log meanwhile, so the message must be stored with the new one.
    if (!hasCode(error, 'conflict') || (await look(address, { signal })).log.nonce === log.nonce) throw error;
    return sendMessage(address, outgoing);
  });
}

/** The sender's span, if the application traces its work. The exchange's trace is linked to it. */
function activeSpan(): SpanIds | undefined {
  const span = trace.getActiveSpan()?.spanContext();
  if (!span || !isSpanContextValid(span)) return undefined;
  return { traceId: span.traceId, spanId: span.spanId, sampled: (span.traceFlags & TraceFlags.SAMPLED) !== 0 };
}

/** True if the log has the message. An accepted update is not enough: it may wait behind signals, and then be refused. */
async function isStored(address: Address, updateId: string, id: string, signature: string): Promise<boolean> {
  if ((await stageOf(address, updateId)) !== 'accepted') return false;
  const seen = await look(address).catch(() => undefined);
  return !!seen && receiptOf(seen.state, 'message', id)?.signature === signature;
}

/** The update's id comes from the message, so that the server answers a repeat and the history does not grow. */
async function deliver(address: Address, input: unknown, signature: string, outgoing: Outgoing): Promise<void> {
  const { id, expect, start, watched, mustArrive, signal } = outgoing;
  const updateId = mustArrive ? randomUUID() : `send-${shortDigest(JSON.stringify([id, signature, expect]))}`;
  try {
    await update(address, 'send', [input, { watched, caller: activeSpan() }], {
      updateId,
      start,
      signal,
      rounds: SEND_ROUNDS,
    });
  } catch (error) {
    if (isSilence(error)) {
      const stored = error.code !== 'no_server' && (await isStored(address, updateId, id, signature));
      const words = stored ? 'The message is stored, and will be answered.' : 'The message may yet be stored.';
      throw Object.assign(copyOf(error, `${error.message}\n${words}`), { stored, mayApply: true });
    }
    // The server also repeats a refusal that came after a backlog of signals, or at the start. Its cause may be gone by now.
    if (mustArrive || !(error instanceof LongloopError)) throw error;
    const hadNoRoom = error.code === 'queue_full' || (outgoing.whenBusy === 'reject' && error.code === 'busy');
    if (!hadNoRoom && !(start && (await startRefusal(address)))) throw error;
    return deliver(address, input, signature, { ...outgoing, mustArrive: true });
  }
}
