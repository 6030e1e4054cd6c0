import { byteLength, jsonBytes } from '../../messages/text.js';
import { refuseOver } from '../errors.js';
import { INLINE_BYTES, WAKE_VALUE_BYTES } from '../frozen/thresholds.js';

// The limits on the values in commands. A client checks them as well as the session, because a refusal sends the whole
// update back to the server, and one of some megabytes fails the session's workflow task.

export function refuseLargePayload(payload: unknown): void {
  const wayOut = 'Send an id, and let the tool look the rest up.';
  refuseOver(WAKE_VALUE_BYTES, jsonBytes(payload ?? null), 'The payload', wayOut);
}

export function refuseLargeArguments(text = ''): void {
  const wayOut = 'Deny the call, and tell the model what to change.';
  refuseOver(WAKE_VALUE_BYTES, byteLength(text), 'The text of the arguments', wayOut);
}

export function refuseLargeAnswer(answer: string): void {
  refuseOver(WAKE_VALUE_BYTES, byteLength(answer), 'The answer', 'Give a shorter one.');
}

export function refuseLargeResult(result: unknown): void {
  const bytes = typeof result === 'string' ? byteLength(result) : jsonBytes(result ?? null);
  refuseOver(INLINE_BYTES, bytes, 'The result', 'Settle with a shorter one.');
}
