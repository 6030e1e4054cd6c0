import type { Entry, Refusal } from '../../../src/session/log/entries.js';
import type { Finding } from '../../../src/session/state/pin.js';
import type { SessionState } from './state.js';

/** Puts on the record what the checks of one call found. `call` is absent if the call is no longer open. */
export function checkedEntries(findings: readonly Finding[] = [], tool: string, call?: number): Entry[] {
  return findings.map((finding) => ({ type: 'checked', ...finding, tool, call }));
}

export function refusalOf({ check, reason = '' }: Finding): Refusal {
  return { check, reason };
}

export function refuseExchange({ exchange }: SessionState, refusal: Refusal | undefined): Entry[] {
  return refusal && exchange && !exchange.ending ? [{ type: 'stopping', outcome: 'refused', refusal }] : [];
}
