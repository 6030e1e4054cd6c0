import type { Attribution, Entry } from '../../../src/session/log/entries.js';
import { fingerprintPrefix } from '../../../src/session/frozen/ids.js';
import { OWN_ACTOR, REASON } from '../../../src/session/frozen/texts.js';
import type { Offered, ProbeOutcome } from '../../../src/session/protocol/outcomes.js';
import type { Change, Pin } from '../../../src/session/state/pin.js';
import { unlogged } from '../../../src/session/log/policy-texts.js';
import type { SessionState } from './state.js';

/** Automatic adoption never returns to a fingerprint that the session has left, or two builds would flip it. */
export function mayAdoptItself(formerFingerprints: readonly string[], fingerprint: string): boolean {
  return !formerFingerprints.includes(fingerprintPrefix(fingerprint));
}

export function adoption(state: SessionState, offered: Offered, pin: Pin, { actor, reason }: Attribution): Entry {
  return { type: 'adopted', pin, changes: offered.changes, actor, reason, ...unlogged(offered, state.textIndex) };
}

/** A worker of 0.1.0 knows nothing of checks and fallbacks, so it may allow a pin that drops them and not say so. */
function dropsUnseen({ pin }: SessionState, changes: readonly Change[], next: Pin): boolean {
  const hasFallbacks = ({ manifest }: Pin): boolean =>
    [manifest.base, ...manifest.modes].some((mode) => mode.fallbacks);
  const isListed = (word: string): boolean => changes.some(({ field }) => field.split('.').includes(word));
  if (pin?.manifest.checks && !next.manifest.checks && !changes.some(({ field }) => field.startsWith('checks.')))
    return true;
  return pin !== undefined && hasFallbacks(pin) && !hasFallbacks(next) && !isListed('fallbacks');
}

export function afterProbe(state: SessionState, outcome: ProbeOutcome): Entry[] {
  if (outcome.kind === 'failed') return [];
  if (outcome.kind === 'match') return state.blocked ? [{ type: 'unblocked' }] : [];
  const { fingerprint, changes, allowed, pin } = outcome;
  if (pin && allowed && !dropsUnseen(state, changes, pin)) {
    return [adoption(state, outcome, pin, { actor: OWN_ACTOR, reason: REASON.allowedDrift })];
  }
  const recorded = unlogged(outcome, state.textIndex);
  // A session that a worker of 0.1.0 blocked logs the same drift once more, this time with its texts.
  const isNews = state.blocked?.drift.fingerprint !== fingerprint || recorded.texts !== undefined;
  return isNews ? [{ type: 'blocked', drift: { fingerprint, changes }, ...recorded }] : [];
}
