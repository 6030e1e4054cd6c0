import { head } from '../../../src/messages/text.js';
import { callAt, placeOf } from './calls.js';
import type { LogRecord } from '../../../src/session/log/entries.js';
import { receiptKey } from '../../../src/session/frozen/ids.js';
import { REMEMBERED_MESSAGES } from './thresholds.js';
import { present } from '../../../src/session/present.js';
import { remember, type Call, type SessionState } from './state.js';
import {
  leavesDoubt,
  type NotifiedEntry,
  type WaitEndedEntry,
  type WaitingEntry,
} from '../../../src/session/log/wait-entries.js';

/** A background call keeps this much of its arguments, since it may be carried through many rollovers. */
const PREVIEW_BYTES = 512;

/** The part of `apply` that opens a wait. */
export function applyWaiting(state: SessionState, record: WaitingEntry & LogRecord): void {
  const { id, wait, wakes, offset, digest, time } = record;
  const call = wait.background === undefined ? callAt(state, record.call) : toBackground(state, record.call, -offset);
  const comesAt = wait.afterMs === undefined ? (wait.at ?? Infinity) : time + wait.afterMs;
  const timesOutAt = time + (wait.timeoutMs ?? Infinity);
  const end =
    comesAt <= timesOutAt ? ({ at: comesAt, cause: 'time' } as const) : ({ at: timesOutAt, cause: 'timeout' } as const);
  const { kind, event, at, question, choices } = wait;
  const type = (wait.workflow ?? wait.activity)?.type;

  call.wait = {
    id,
    kind,
    event,
    at,
    type,
    since: time,
    entry: { offset, digest },
    end: end.at === Infinity ? undefined : end,
    wakes,
  };
  call.requests += 1;
  call.doubt = call.detachedUntil = undefined;
  if (kind === 'question') call.request = { id, kind, question, choices, since: time, expiresAt: call.wait.end?.at };
}

function toBackground(state: SessionState, index: number, ref: number): Call {
  const call = callAt(state, index);
  const preview = call.edit ? call.arguments : head(call.arguments, PREVIEW_BYTES);
  const place = { ...placeOf(state, index), ...(preview !== call.arguments && { truncated: true as const }) };
  const moved = { ...call, arguments: preview, ref, place };
  (state.background ??= []).push(moved);
  return moved;
}

export function applyWaitEnded(state: SessionState, record: WaitEndedEntry & LogRecord): void {
  const { id, cause, offset, digest } = record;
  const call = callAt(state, record.call);
  const wait = present(call.wait, 'wait');
  const taken = cause === 'event' ? (state.events?.findIndex(({ event }) => event === wait.event) ?? -1) : -1;
  if (taken >= 0) state.events?.splice(taken, 1);

  // If an operator reruns an activity whose outcome is unknown, the attempt that asked for it runs again.
  if (leavesDoubt(wait, cause)) call.workInDoubt = true;
  else call.wake = { count: (call.wake?.count ?? 0) + 1, began: wait.entry, ended: { offset, digest } };
  call.lastWait = id;
  call.wait = call.request = undefined;
}

export function applyNotified(
  state: SessionState,
  { event, payload, id, drops = 0, time }: NotifiedEntry & LogRecord,
): void {
  state.events = [...(state.events ?? []).slice(drops), { event, payload, time }];
  if (id !== undefined) remember((state.eventIds ??= []), receiptKey(id), REMEMBERED_MESSAGES);
}
