import { attemptKey } from '../../../src/session/frozen/ids.js';
import { present } from '../../../src/session/present.js';
import type { BackgroundCall, Call, Delegation, Place, SessionState } from './state.js';
import { traceRefOf } from '../../../src/session/views/trace.js';

// A call is named by a number: its index in the current step, or if it has gone to the background, its negative `ref`.

export function isBackground(ref: number): boolean {
  return ref < 0;
}

/** The calls of the current step that have no result yet, each with its index. */
export function* openCalls(state: SessionState): Generator<[number, Call]> {
  const calls = state.exchange?.step?.calls ?? [];
  // An indexed loop, since a turn may have thousands of calls and this runs for each of them.
  for (let index = 0; index < calls.length; index += 1) {
    const call = calls[index];
    if (call && !call.done) yield [index, call];
  }
}

/** The open calls for which `holds` is true: those in the background, and then those of the current step. */
export function callsWhere(state: SessionState, holds: (call: Call, ref: number) => unknown): [number, Call][] {
  const found: [number, Call][] = [];
  for (const call of state.background ?? []) if (holds(call, call.ref)) found.push([call.ref, call]);
  state.exchange?.step?.calls.forEach((call, index) => {
    if (!call.done && holds(call, index)) found.push([index, call]);
  });
  return found;
}

export function findCall(state: SessionState, holds: (call: Call, ref: number) => unknown): number | undefined {
  return callsWhere(state, holds)[0]?.[0];
}

export function delegations(state: SessionState): [number, Delegation][] {
  return callsWhere(state, ({ delegation, unchecked }) => delegation && !unchecked).map(([index, call]) => [
    index,
    present(call.delegation, 'delegate'),
  ]);
}

function backgroundCall(state: SessionState, ref: number): BackgroundCall {
  return present(
    state.background?.find((call) => call.ref === ref),
    `call ${ref}`,
  );
}

export function callAt(state: SessionState, ref: number): Call {
  return isBackground(ref) ? backgroundCall(state, ref) : present(state.exchange?.step?.calls[ref], `call ${ref}`);
}

export function placeOf(state: SessionState, ref: number): Place {
  if (isBackground(ref)) return backgroundCall(state, ref).place;
  const { turn, key, mode, truncated } = present(state.exchange?.step, 'step');
  return { turn, key, mode, truncated, call: ref, trace: traceRefOf(state.exchange?.opening) };
}

/** The key of the call's run, or of its wake once a wait has ended. */
export function idempotencyKeyOf(state: SessionState, ref: number): string {
  const place = placeOf(state, ref);
  return attemptKey(place, place.call, callAt(state, ref).wake?.count);
}

/** True if the call must get its result now: its exchange is ending, or if it is in the background, its session. */
export function isEnding(state: SessionState, ref: number): boolean {
  return (isBackground(ref) ? state.closing : state.exchange?.ending) !== undefined;
}

/** The delegate that a request came from. */
export function delegateWith(state: SessionState, id: string): string | undefined {
  const has = delegations(state).find(([, { pending }]) => pending.some((request) => request.id === id));
  return has?.[1].session;
}
