import type { z } from 'zod';
import { messageToJson } from '../../messages/codecs.js';
import { byteLength, jsonBytes } from '../../messages/text.js';
import type { Attribution, Entry, SpanIds, Stored } from '../log/entries.js';
import { DriftError, LongloopError, refuseOver } from '../errors.js';
import { contextDigest, messageSignature } from '../frozen/ids.js';
import { INLINE_BYTES, QUEUED_MESSAGES } from '../frozen/thresholds.js';
import type { Expectation, interruptInput, sendInput, setModeInput } from '../protocol/inputs.js';
import { modePolicy, type Pin } from '../state/pin.js';
import { receiptOf } from '../state/receipts.js';
import { waitingMessages, type Origin, type SessionState } from '../state/state.js';
import type { JsonObject } from '../../messages/values.js';

// Each rule here takes a caller's command and gives the entries to log for it, or throws and leaves nothing to log.

export function refuseIfClosing({ closing }: SessionState): void {
  if (closing) throw new LongloopError('session_closed', 'The session is closed. Fork it, or use another id.');
}

/** Gives the pin of a session that is open and has one. */
export function pinOrRefuse(state: SessionState): Pin {
  refuseIfClosing(state);
  if (state.pin) return state.pin;
  throw new LongloopError('tools_unavailable', 'No worker could load the loop yet. Send a message to try again.');
}

export function refuseMismatch(origin: Origin, { loop, context }: Expectation): void {
  const mismatch = (what: string): LongloopError =>
    new LongloopError('session_mismatch', `The session ${what}. Use another id, or name neither loop nor context.`);
  if (loop !== undefined && loop !== origin.loop) throw mismatch(`runs the loop "${origin.loop}", not "${loop}"`);
  if (context !== undefined && context !== contextDigest(origin.context)) throw mismatch('has another context');
}

/** The body of a message or an event, which its update holds or which the client has stored before. */
export function bodyOf(
  { origin, store }: SessionState,
  { text, stored, parts = stored?.parts }: Pick<z.infer<typeof sendInput>, 'text' | 'parts' | 'stored'>,
): { body: Stored<JsonObject>; signature: string } {
  const isElsewhere = stored?.store !== undefined && stored.store !== (store ?? stored.store);
  if (stored && (stored.nonce !== origin.nonce || isElsewhere))
    throw new LongloopError('conflict', 'The session was replaced while the message was being stored. Send it again.');
  const message = messageToJson(parts ? { role: 'user', parts } : { role: 'user', text: text ?? '' });
  const bytes = parts ? jsonBytes(message.parts) : byteLength(text ?? '');
  refuseOver(INLINE_BYTES, bytes, 'The message', 'SessionClient sends up to 32 MB.');
  const where = stored?.segments ? { segments: stored.segments } : { value: message };
  const body = stored?.store === undefined ? where : { ...where, store: stored.store };
  return { body, signature: stored?.signature ?? messageSignature(message) };
}

export function onSend(state: SessionState, id: string, input: z.infer<typeof sendInput>, caller?: SpanIds): Entry[] {
  const { whenBusy } = input;
  refuseMismatch(state.origin, input.expect ?? {});
  const { body, signature } = bodyOf(state, input);
  const receipt = receiptOf(state, 'message', id);
  if (receipt?.signature === signature) return [];
  if (receipt) throw new LongloopError('conflict', `The id "${id}" belongs to a message with other content.`);

  refuseIfClosing(state);
  if (whenBusy === 'reject' && (state.exchange || state.queue.length > 0))
    throw new LongloopError('busy', 'The session is busy with another message, and whenBusy is "reject".');
  if (waitingMessages(state).filter(({ isResult }) => !isResult).length >= QUEUED_MESSAGES)
    throw new LongloopError('queue_full', `${QUEUED_MESSAGES} messages are queued. Wait for a reply, then send again.`);
  return [
    { type: 'message', id, signature, ...(whenBusy === 'steer' && { steer: true }), body, actor: input.actor, caller },
  ];
}

export function onInterrupt({ exchange }: SessionState, input: z.infer<typeof interruptInput>): Entry[] {
  const { id, actor, reason } = input;
  if (!exchange || exchange.interrupted) return [];
  const named = id === undefined || id === exchange.id || exchange.ids.includes(id);
  return named ? [{ type: 'stopping', outcome: 'interrupted', actor, reason }] : [];
}

export function onSetMode(state: SessionState, input: z.infer<typeof setModeInput>): Entry[] {
  const pin = pinOrRefuse(state);
  if (!modePolicy(pin, input.mode)) {
    const modes = pin.manifest.modes.map(({ name }) => name).join(', ') || 'none';
    throw new LongloopError('invalid_input', `mode: the loop has no mode "${input.mode ?? ''}". Its modes: ${modes}.`);
  }
  return input.mode === state.mode ? [] : [{ type: 'mode', ...input }];
}

export function onCompact(state: SessionState): Entry[] {
  pinOrRefuse(state);
  if (state.blocked) throw new DriftError(state.blocked.drift);
  return state.compactionAsked ? [] : [{ type: 'compaction_requested', cause: 'asked' }];
}

/** Continues the last exchange if it failed and nothing has been sent since. */
export function onResume(state: SessionState, attribution: Attribution): Entry[] {
  refuseIfClosing(state);
  return state.failed && state.queue.length === 0 && !state.origin.once ? [{ type: 'resumed', ...attribution }] : [];
}

export function onClose(state: SessionState, attribution: Attribution): Entry[] {
  return state.closing ? [] : [{ type: 'closing', ...attribution }];
}
