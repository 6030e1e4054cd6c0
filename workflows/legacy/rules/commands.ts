import type { z } from 'zod';
import { messageToJson } from '../../../src/messages/codecs.js';
import { byteLength, jsonBytes } from '../../../src/messages/text.js';
import type { Attribution, Entry, SpanIds } from '../../../src/session/log/entries.js';
import { DriftError, LongloopError } from '../../../src/session/errors.js';
import { contextDigest, messageSignature } from '../../../src/session/frozen/ids.js';
import { REFUSAL, refuseLargeMessage } from './refusals.js';
import { QUEUED_MESSAGES } from '../../../src/session/frozen/thresholds.js';
import type { Expectation, interruptInput, sendInput, setModeInput } from './inputs.js';
import { modePolicy } from '../../../src/session/state/pin.js';
import { receiptOf } from './replies.js';
import type { Origin, SessionState } from './state.js';

export function refuseIfClosing({ closing }: SessionState): void {
  if (closing) throw REFUSAL.closed();
}

export function refuseMismatch(origin: Origin, { loop, context }: Expectation): void {
  if (loop !== undefined && loop !== origin.loop) throw REFUSAL.otherLoop(origin.loop, loop);
  if (context !== undefined && context !== contextDigest(origin.context)) throw REFUSAL.otherContext();
}

export function onSend(state: SessionState, id: string, input: z.infer<typeof sendInput>, caller?: SpanIds): Entry[] {
  const { text, parts, stored, whenBusy } = input;
  refuseMismatch(state.origin, input.expect ?? {});
  if (stored && stored.nonce !== state.origin.nonce) throw REFUSAL.replaced();
  const message = messageToJson(parts ? { role: 'user', parts } : { role: 'user', text: text ?? '' });
  refuseLargeMessage(parts ? jsonBytes(message.parts) : byteLength(text ?? ''));

  const signature = stored?.signature ?? messageSignature(message);
  const receipt = receiptOf(state, id);
  if (receipt?.[1] === signature) return [];
  if (receipt) throw REFUSAL.idInUse(id);

  refuseIfClosing(state);
  if (whenBusy === 'reject' && (state.exchange || state.queue.length > 0)) throw REFUSAL.busy();
  if (state.queue.filter((queued) => !queued.isResult && queued.id !== state.exchange?.id).length >= QUEUED_MESSAGES)
    throw REFUSAL.queueFull();
  const body = stored ? { segments: stored.segments } : { value: message };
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
  const { pin } = state;
  refuseIfClosing(state);
  if (!pin) throw REFUSAL.notPinned();
  if (!modePolicy(pin, input.mode)) {
    const modes = pin.manifest.modes.map(({ name }) => name).join(', ') || 'none';
    throw new LongloopError('invalid_input', `mode: the loop has no mode "${input.mode ?? ''}". Its modes: ${modes}.`);
  }
  return input.mode === state.mode ? [] : [{ type: 'mode', ...input }];
}

export function onCompact(state: SessionState): Entry[] {
  refuseIfClosing(state);
  if (!state.pin) throw REFUSAL.notPinned();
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
