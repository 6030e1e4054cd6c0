import type { Attribution, Entry } from '../log/entries.js';
import { fingerprintPrefix } from '../frozen/ids.js';
import { OWN_ACTOR, REASON } from '../frozen/texts.js';
import type { Offered, ProbeOutcome } from '../protocol/outcomes.js';
import type { Pin } from '../state/pin.js';
import { unlogged } from '../log/policy-texts.js';
import type { SessionState } from '../state/state.js';

/** Automatic adoption never returns to a fingerprint that the session has left, or two builds would flip it. */
export function mayAdoptItself(formerFingerprints: readonly string[], fingerprint: string): boolean {
  return !formerFingerprints.includes(fingerprintPrefix(fingerprint));
}

export function adoption(state: SessionState, offered: Offered, pin: Pin, { actor, reason }: Attribution): Entry {
  return { type: 'adopted', pin, changes: offered.changes, actor, reason, ...unlogged(offered, state.textIndex) };
}

export function afterProbe(state: SessionState, outcome: ProbeOutcome): Entry[] {
  if (outcome.kind === 'failed') return [];
  if (outcome.kind === 'match') return state.blocked ? [{ type: 'unblocked' }] : [];
  const { fingerprint, changes, allowed, pin } = outcome;
  if (pin && allowed) {
    return [adoption(state, outcome, pin, { actor: OWN_ACTOR, reason: REASON.allowedDrift })];
  }
  const recorded = unlogged(outcome, state.textIndex);
  // A session that 0.1.0 blocked logs the same drift once more, this time with its texts.
  const isNews = state.blocked?.drift.fingerprint !== fingerprint || recorded.texts !== undefined;
  return isNews ? [{ type: 'blocked', drift: { fingerprint, changes }, ...recorded }] : [];
}
