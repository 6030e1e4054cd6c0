// A signal has no caller to refuse, so its refusal is logged, and under version 1 of the rules
// the wording is part of a digest. That also holds for the messages of the schemas in ../inputs.ts.

import type { z } from 'zod';
import { safeText } from '../../../src/messages/text.js';
import type { Pending } from '../../../src/session/log/entries.js';
import { LongloopError, refuseOver, type ErrorCode } from '../../../src/session/errors.js';
import { INLINE_BYTES, QUEUED_MESSAGES } from '../../../src/session/frozen/thresholds.js';

const refusal = (code: ErrorCode, message: string): LongloopError => new LongloopError(code, message);

const mismatch = (what: string): LongloopError =>
  refusal('session_mismatch', `The session ${what}. Use another id, or name neither loop nor context.`);

/** The refusals that a signal can meet. Those that only an update can meet may be worded anywhere. */
export const REFUSAL = {
  closed: () => refusal('session_closed', 'The session is closed. Fork it, or use another id.'),
  otherLoop: (has: string, named: string) => mismatch(`runs the loop "${has}", not "${named}"`),
  otherContext: () => mismatch('has another context'),
  replaced: () => refusal('conflict', 'The session was replaced while the message was being stored. Send it again.'),
  idInUse: (id: string) => refusal('conflict', `The id "${id}" belongs to a message with other content.`),
  busy: () => refusal('busy', 'The session is busy with another message, and whenBusy is "reject".'),
  queueFull: () => refusal('queue_full', `${QUEUED_MESSAGES} messages are queued. Wait for a reply, then send again.`),
  decided: (id: string, verdict: string) => refusal('conflict', `The request "${id}" was already decided: ${verdict}.`),
  notPending: (id: string) => refusal('not_found', `No request "${id}" is pending. The status lists those that are.`),
  wrongKind: (id: string, kind: Pending['kind']) =>
    refusal('invalid_input', `The request "${id}" is ${WAY_OUT[kind]}.`),
  notPinned: () => refusal('tools_unavailable', 'No worker could load the loop yet. Send a message to try again.'),
  delegateNotAdopted: () => refusal('conflict', 'The delegate has not adopted the change. Try again.'),
  notOffered: (fingerprint: string) =>
    refusal(
      'conflict',
      `No worker offers the fingerprint ${fingerprint}. Deploy the build that has it, or take the fingerprint from the status.`,
    ),
} as const;

const WAY_OUT = {
  unknown_outcome: 'an unknown outcome: settle it',
  approval: 'an approval: decide it',
  question: 'a question: answer it',
};

export function refuseLargeMessage(bytes: number): void {
  refuseOver(INLINE_BYTES, bytes, 'The message', 'SessionClient sends up to 32 MB.');
}

export function refuseLargeSettlement(bytes: number): void {
  refuseOver(INLINE_BYTES, bytes, 'The result', 'Settle with a shorter one.');
}

/** Parses what reached the workflow. It does not use `parseInput`, whose wording is free to improve. */
export function parseCommand<T>(what: string, schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const lines = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw refusal('invalid_input', `Invalid ${what}: ${safeText(lines.join('; '))}`);
}
