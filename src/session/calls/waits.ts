import type { z } from 'zod';
import { jsonBytes } from '../../messages/text.js';
import { LongloopError } from '../errors.js';
import { WAIT_TEXT, WHY } from '../frozen/texts.js';
import { KB, KEPT_EVENTS, OPEN_WAIT_BYTES, OPEN_WAITS } from '../frozen/thresholds.js';
import type { Attribution, Entry, ResultStatus } from '../log/entries.js';
import { isWork, leavesDoubt, type WaitEndedEntry, type WaitRequest } from '../log/wait-entries.js';
import { refuseLargePayload } from '../protocol/input-sizes.js';
import type { cancelWaitInput, notifyInput } from '../protocol/inputs.js';
import type { Waits } from '../protocol/outcomes.js';
import { checkedEntries } from '../rules/check-rules.js';
import { bodyOf, refuseIfClosing } from '../rules/commands.js';
import { receiptOf } from '../state/receipts.js';
import type { KeptEvent, SessionState } from '../state/state.js';
import { nextRequestId, resultOf, textBody, textResult, underChecks, unknownOutcome } from './results.js';
import {
  callsIn,
  delegateWithRequest,
  factsOf,
  isBackground,
  isEnding,
  requestOf,
  type Call,
  type CallIn,
} from './table.js';

// The rules of waits: how one begins, and each of the ways in which it ends.

type End = Pick<WaitEndedEntry, 'cause' | 'value' | 'partsAt' | 'actor' | 'reason'>;

/** The other calls that count as open waits. One in the background counts even while it wakes or is held. */
function othersWaiting({ calls }: SessionState, { ref }: Call): Call[] {
  return calls.filter((other) => other.ref !== ref && (other.phase === 'waiting' || isBackground(other)));
}

/** What waits would add to the state that each rollover carries, if this call kept `own`. */
export function waitBytes(state: SessionState, call: Call, own: unknown): number {
  const kept = (other: Call): unknown => [
    requestOf(other)?.question,
    requestOf(other)?.choices,
    other.edit && other.arguments,
  ];
  return jsonBytes([othersWaiting(state, call).map(kept), own]);
}

/** A wait that a call returned. A session that ends with its exchange has no background, so there it is an ordinary one. */
export function beginWait(
  state: SessionState,
  call: Call,
  { wait, wakes, checked, state: changes, snapshot, ranMs }: Waits,
): Entry[] {
  const { ref, tool } = call;
  const verdicts = checkedEntries(checked, tool, ref);
  // An outcome or a late result counts as a wait until the model has read it, which bounds their number too.
  const unread = state.queue.filter(({ isResult }) => isResult).length + (state.untold?.length ?? 0);
  const open = othersWaiting(state, call).length + unread;
  if (
    open >= OPEN_WAITS ||
    waitBytes(state, call, [wait.question, wait.choices, call.edit && call.arguments]) > OPEN_WAIT_BYTES
  ) {
    const body = { value: textBody(call.id, WAIT_TEXT.tooMany) };
    return [...verdicts, resultOf(state, call, { status: 'failed', body, state: changes, snapshot })];
  }
  const background = state.origin.once || isBackground(call) || isEnding(state, call) ? undefined : wait.background;
  const id = nextRequestId(state, call);
  const waiting: Entry = {
    type: 'waiting',
    call: ref,
    id,
    tool,
    wait: { ...wait, background },
    wakes,
    state: changes,
    snapshot,
    ranMs,
  };
  return [...verdicts, waiting, ...(background === undefined ? [] : [textResult(state, call, 'ok', background)])];
}

/** What the model reads of a wait that has ended, if no `onWake` has a say. */
export function wakeResult(
  wait: Pick<WaitRequest, 'kind' | 'at'>,
  { cause, value, reason }: End,
): { status: ResultStatus; text: string } {
  const shown = typeof value === 'string' || value === undefined ? value : JSON.stringify(value);
  const cutShort = (status: ResultStatus, text: string): ReturnType<typeof wakeResult> =>
    isWork(wait) ? { status: 'unknown', text: text + WAIT_TEXT.workCancelled } : { status, text };
  switch (cause) {
    case 'time':
      return { status: 'ok', text: WAIT_TEXT.time(wait.at ?? 0) };
    case 'event':
    case 'answer':
      return { status: 'ok', text: shown ?? WAIT_TEXT.event };
    case 'finished':
      return { status: 'ok', text: shown ?? WAIT_TEXT.finished };
    case 'failed':
    case 'unknown':
      return { status: 'failed', text: WAIT_TEXT.failed(shown ?? '') };
    case 'timeout':
      return cutShort('ok', WAIT_TEXT.timeout);
    case 'cancelled':
      return cutShort('failed', WAIT_TEXT.cancelled(reason));
  }
}

/** The call as it will be once its wait has ended. */
function woken(call: CallIn<'waiting'>, quiet?: true): Call {
  return { ...factsOf(call), phase: 'woken', lastWait: call.wait.id, quiet };
}

/** Ends a wait. A worker then makes the call's result, since only it knows whether the tool has an `onWake` by now. */
export function endWait(state: SessionState, call: CallIn<'waiting'>, end: End): Entry[] {
  const ended: Entry = { type: 'wait_ended', call: call.ref, id: call.wait.id, ...end };
  if (!leavesDoubt(call.wait, end.cause)) return [ended];
  return [ended, unknownOutcome(state, woken(call), end.cause === 'timeout' ? WHY.activityTimedOut : WHY.workLost)];
}

/** Cancels a wait, and gives its call a result at once. If a person gave the reason, the result checks see it first. */
export function cancelWait(
  state: SessionState,
  call: CallIn<'waiting'>,
  attribution: Attribution,
  byPerson = false,
): Entry[] {
  const end = { cause: 'cancelled', ...attribution } as const;
  const { status, text } = wakeResult(call.wait, end);
  const result = textResult(state, woken(call, true), status, text);
  const ended: Entry = { type: 'wait_ended', call: call.ref, id: call.wait.id, ...end };
  return [ended, byPerson && end.reason ? underChecks(state, call, result) : result];
}

/** The entries for the oldest wait that a kept event or a passed deadline ends. An event wins if both have come. */
export function dueWait(state: SessionState, passed: Pick<ReadonlySet<string>, 'has'>): Entry[] | undefined {
  const waiting = callsIn(state, 'waiting').filter((call) => !isEnding(state, call));
  for (const call of waiting.sort((a, b) => a.wait.entry.offset - b.wait.entry.offset)) {
    const { id, event, end } = call.wait;
    const kept = event === undefined ? undefined : state.events?.find((other) => other.event === event);
    if (kept) return endWait(state, call, { cause: 'event', value: kept.payload, partsAt: kept.partsAt });
    if (end && passed.has(id)) return endWait(state, call, { cause: end.cause });
  }
  return undefined;
}

/** True if the session keeps events of this name and is between two waits, so that it may soon take the next. */
export function isWorkingThrough(state: SessionState, event: string): boolean {
  const isAtWork = callsIn(state, 'woken').length > 0 || (!!state.exchange && state.calls.every(isUnderWay));
  return isAtWork && !state.blocked && !!state.events?.some((kept) => kept.event === event);
}

function isUnderWay(call: Call): boolean {
  return isBackground(call) || !['waiting', 'asking', 'held'].includes(call.phase);
}

export function onNotify(
  state: SessionState,
  { event, payload, id, parts, stored }: z.infer<typeof notifyInput>,
  now: number,
): Entry[] {
  if (id !== undefined && receiptOf(state, 'event', id)) return [];
  refuseIfClosing(state);
  refuseLargePayload(payload);
  const body = (parts ?? stored) && bodyOf(state, { parts, stored }).body;
  const kept = state.events ?? [];
  const wanted = callsIn(state, 'waiting').filter(({ wait }) => wait.event === event).length;
  const isAwaited = wanted > kept.filter((other) => other.event === event).length;
  const fits = (others: readonly KeptEvent[]): boolean =>
    others.length < KEPT_EVENTS.count &&
    jsonBytes([others.map((other) => other.payload), payload]) <= KEPT_EVENTS.bytes;
  let drops = 0;
  while (!isAwaited && !fits(kept.slice(drops))) {
    if ((kept[drops]?.time ?? now) > now - KEPT_EVENTS.ms) {
      const limit = `${KEPT_EVENTS.count} events or ${KEPT_EVENTS.bytes / KB} KB`;
      if (isWorkingThrough(state, event))
        throw new LongloopError(
          'queue_full',
          `Events come faster than the session takes them, and it keeps at most ${limit}. Send it again later.`,
        );
      throw new LongloopError(
        'queue_full',
        `Nothing waits for "${event}", and the session keeps at most ${limit} for later. Check the name, or send it again once the wait has begun.`,
      );
    }
    drops += 1;
  }
  return [{ type: 'notified', event, payload, id, body, drops: drops || undefined }];
}

/** A repeat changes nothing. `not_found` means that the wait has ended in another way, or never began. */
export function onCancelWait(state: SessionState, { id, ...attribution }: z.infer<typeof cancelWaitInput>): Entry[] {
  const call = callsIn(state, 'waiting').find(({ wait }) => wait.id === id);
  if (call) return cancelWait(state, call, attribution, true);
  const delegate = delegateWithRequest(state, id);
  if (delegate?.delegation.pending.some((request) => request.id === id && request.kind === 'question'))
    return [{ type: 'wait_ended', call: delegate.ref, id, cause: 'cancelled', ...attribution }];
  if (receiptOf(state, 'request', id)?.verdict === 'cancelled') return [];
  throw new LongloopError('not_found', `No wait "${id}" is open. The status lists those that are.`);
}
