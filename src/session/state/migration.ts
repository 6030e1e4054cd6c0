import { callsIn, givenUpWork } from '../calls/table.js';
import type { Call, CallFacts, Consent, Delegation, OpenWait, Phase, Request, Step } from '../calls/table.js';
import type { Position, ResultStatus } from '../log/entries.js';
import { KEY_PREFIX, keyOf, type Receipts, type Verdict } from './receipts.js';
import type { Exchange, SessionState } from './state.js';

// The state as 0.1.0 and 0.2.0 carried it, and the one way from there to today's.

interface FirstCall extends Omit<CallFacts, 'ref' | 'consent'> {
  readonly request?: Request;
  readonly wait?: OpenWait;
  readonly delegation?: Delegation;
  readonly unchecked?: { readonly entry: Position; readonly status: ResultStatus };
  readonly detachedUntil?: number;
  readonly basis?: string;
  readonly shown?: Position;
  readonly withdrawn?: string;
  readonly waivedUnder?: string;
  readonly workInDoubt?: true;
  readonly done?: true;
}

export interface FirstState extends Omit<SessionState, 'calls' | 'receipts' | 'exchange'> {
  readonly rules?: number;
  readonly exchange?: Exchange & { readonly step?: Step & { readonly calls: readonly FirstCall[] } };
  readonly background?: readonly (FirstCall & { readonly ref: number })[];
  /** The signature of a background call's outcome is its idempotency key, which is longer than that of a message. */
  readonly receipts: readonly [key: string, signature: string, reply?: number][];
  readonly eventIds?: readonly string[];
  readonly verdicts: readonly [id: string, verdict: Verdict, signature?: string][];
  readonly givenUp?: readonly [key: string, tool: string, callId: string][];
}

function phaseOf({ unchecked, delegation, wait, request, detachedUntil, workInDoubt }: FirstCall): Phase {
  if (unchecked) return { phase: 'checking', ...unchecked };
  if (delegation) return { phase: 'delegated', delegation };
  if (wait) return { phase: 'waiting', wait: { ...wait, question: request?.question, choices: request?.choices } };
  if (request?.kind === 'approval') return { phase: 'asking', request };
  if (request) return { phase: 'held', request, ofWork: workInDoubt };
  return detachedUntil === undefined ? { phase: 'ready' } : { phase: 'detached', until: detachedUntil };
}

function consentOf(
  { basis, shown, withdrawn, waivedUnder, request }: FirstCall,
  valuesAt?: string,
): Consent | undefined {
  if (basis !== undefined) return { kind: 'asked', basis, shown, withdrawn: request ? undefined : withdrawn };
  return waivedUnder === undefined ? undefined : { kind: 'waived', fingerprint: waivedUnder, valuesAt };
}

function receiptsOf({ receipts, eventIds = [], verdicts, givenUp = [] }: FirstState): Receipts {
  const all: Receipts = {};
  for (const key of eventIds) all[KEY_PREFIX.event + key] = {};
  for (const [id, verdict, signature] of verdicts) all[keyOf('request', id)] = { verdict, signature };
  for (const [key, tool, id] of givenUp) all[keyOf('attempt', key)] = { awaited: { tool, id } };
  for (const [key, signature, reply] of receipts) {
    if (signature.length === 32) all[KEY_PREFIX.outcome + key] = { reply };
    else all[KEY_PREFIX.message + key] = { signature, reply };
  }
  return all;
}

export function migrate(first: FirstState): SessionState {
  const { rules, background = [], eventIds, verdicts, givenUp, ...kept } = first;
  const receipts = receiptsOf(first);
  const rowOf = (call: FirstCall, ref: number): Call => {
    const { place, id, tool, signature, edit, requests, doubt, lastWait, wake } = call;
    const facts = { ref, place, id, tool, arguments: call.arguments, signature, edit, requests, doubt, lastWait, wake };
    return { ...facts, consent: consentOf(call, first.valuesAt), ...phaseOf(call) };
  };
  const marked = (exchange: Exchange): Exchange => ({
    ...exchange,
    isResult: keyOf('outcome', exchange.id) in receipts || undefined,
  });
  const { calls = [], ...step } = first.exchange?.step ?? {};
  const state = {
    ...kept,
    receipts,
    calls: [
      ...background.map((call) => rowOf(call, call.ref)),
      ...calls.flatMap((call, ref) => (call.done ? [] : rowOf(call, ref))),
    ],
    exchange: first.exchange && marked({ ...first.exchange, step: first.exchange.step && (step as Step) }),
    failed: first.failed && marked(first.failed),
  };
  for (const call of callsIn(state, 'held')) {
    if (call.ofWork && call.lastWait) receipts[keyOf('work', call.lastWait)] = { work: givenUpWork(state, call) };
  }
  return state;
}
