import type { z } from 'zod';
import { jsonBytes } from '../../../src/messages/text.js';
import { nextRequestId, outsideResult, resultEntry, unknownOutcome } from './call-rules.js';
import { callAt, callsWhere, findCall, isBackground, isEnding } from './calls.js';
import { checkedEntries } from './check-rules.js';
import { refuseIfClosing } from './commands.js';
import type { Entry } from '../../../src/session/log/entries.js';
import { LongloopError, refuseOver } from '../../../src/session/errors.js';
import { receiptKey } from '../../../src/session/frozen/ids.js';
import { WAIT_TEXT, WHY } from '../../../src/session/frozen/texts.js';
import {
  KB,
  KEPT_EVENTS,
  OPEN_WAIT_BYTES,
  OPEN_WAITS,
  WAKE_VALUE_BYTES,
} from '../../../src/session/frozen/thresholds.js';
import type { cancelWaitInput, notifyInput } from './inputs.js';
import type { Waits } from '../../../src/session/protocol/outcomes.js';
import { present } from '../../../src/session/present.js';
import type { Call, KeptEvent, OpenWait, SessionState } from './state.js';
import type { WorkReport } from './work-report.js';
import {
  leavesDoubt,
  type WaitEndedEntry,
  type WaitRequest,
  type WaitStatus,
} from '../../../src/session/log/wait-entries.js';

// The rules of waits: how one begins, and each of the ways in which it ends.

type End = Pick<WaitEndedEntry, 'cause' | 'value' | 'actor' | 'reason'>;

export function openWaits(state: SessionState): [number, OpenWait][] {
  return callsWhere(state, ({ wait }) => wait).map(([ref, { wait }]) => [ref, present(wait, 'wait')]);
}

export function isWork({ kind }: Pick<WaitRequest, 'kind'>): boolean {
  return kind === 'workflow' || kind === 'activity';
}

/** A wait that a call returned. A session that ends with its exchange has no background, so there it is an ordinary one. */
export function beginWait(state: SessionState, ref: number, outcome: Waits): Entry[] {
  return [...checkedEntries(outcome.checked, callAt(state, ref).tool, ref), ...waitEntries(state, ref, outcome)];
}

/** The other calls that count as open waits. One in the background counts until its outcome, even while it wakes or is held. */
function othersWaiting(state: SessionState, ref: number): Call[] {
  return callsWhere(state, ({ wait }, other) => other !== ref && (wait ?? isBackground(other))).map(([, call]) => call);
}

/** What waits would add to the state that each rollover carries, if this call kept `own`. */
export function waitBytes(state: SessionState, ref: number, own: unknown): number {
  const others = othersWaiting(state, ref).map(({ request, edit, arguments: text }) => [
    request?.question,
    request?.choices,
    edit && text,
  ]);
  return jsonBytes([others, own]);
}

function waitEntries(state: SessionState, ref: number, { wait, wakes, state: changes }: Waits): Entry[] {
  const { tool, edit, arguments: text } = callAt(state, ref);
  const bytes = waitBytes(state, ref, [wait.question, wait.choices, edit && text]);
  if (othersWaiting(state, ref).length >= OPEN_WAITS || bytes > OPEN_WAIT_BYTES)
    return [resultEntry(state, ref, 'failed', WAIT_TEXT.tooMany)];

  const background = state.origin.once || isBackground(ref) || isEnding(state, ref) ? undefined : wait.background;
  const waiting: Entry = {
    type: 'waiting',
    call: ref,
    id: nextRequestId(state, ref),
    tool,
    wait: { ...wait, background },
    wakes,
    state: changes,
  };
  return background === undefined ? [waiting] : [waiting, resultEntry(state, ref, 'ok', background)];
}

/** What the model reads of a wait that has ended, if no `onWake` has a say. */
export function wakeResult(
  wait: Pick<WaitRequest, 'kind' | 'at'>,
  { cause, value, reason }: End,
): { status: 'ok' | 'failed'; text: string } {
  const shown = typeof value === 'string' || value === undefined ? value : JSON.stringify(value);
  const stopped = isWork(wait) ? WAIT_TEXT.workCancelled : '';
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
      return { status: isWork(wait) ? 'failed' : 'ok', text: WAIT_TEXT.timeout + stopped };
    case 'cancelled':
      return { status: 'failed', text: WAIT_TEXT.cancelled(reason) + stopped };
  }
}

/** Ends a wait. The call gets its result at once, unless its tool's `onWake` is to run. */
export function endWait(state: SessionState, ref: number, end: End): Entry[] {
  const wait = present(callAt(state, ref).wait, 'wait');
  const ended: Entry = { type: 'wait_ended', call: ref, id: wait.id, ...end };
  const { status, text } = wakeResult(wait, end);
  if (end.cause === 'cancelled') return [ended, resultEntry(state, ref, status, text, true)];
  if (leavesDoubt(wait, end.cause)) return [ended, unknownOutcome(state, ref, WHY.activityTimedOut)];
  return wait.wakes ? [ended] : [ended, outsideResult(state, ref, status, text)];
}

/** The entries for the oldest wait that a kept event or a passed deadline ends. An event wins if both have come. */
export function dueWait(state: SessionState, passed: Pick<ReadonlySet<string>, 'has'>): Entry[] | undefined {
  const waits = openWaits(state).filter(([ref]) => !isEnding(state, ref));
  for (const [ref, { id, event, end }] of waits.sort(([, a], [, b]) => a.entry.offset - b.entry.offset)) {
    const kept = event === undefined ? undefined : state.events?.find((other) => other.event === event);
    if (kept) return endWait(state, ref, { cause: 'event', value: kept.payload });
    if (end && passed.has(id)) return endWait(state, ref, { cause: end.cause });
  }
  return undefined;
}

export function onNotify(
  state: SessionState,
  { event, payload, id }: z.infer<typeof notifyInput>,
  now: number,
): Entry[] {
  if (id !== undefined && state.eventIds?.includes(receiptKey(id))) return [];
  refuseIfClosing(state);
  refuseOver(
    WAKE_VALUE_BYTES,
    jsonBytes(payload ?? null),
    'The payload',
    'Send an id, and let the tool look the rest up.',
  );
  const kept = state.events ?? [];
  const wanted = openWaits(state).filter(([, wait]) => wait.event === event).length;
  const isAwaited = wanted > kept.filter((other) => other.event === event).length;
  const fits = (others: readonly KeptEvent[]): boolean =>
    others.length < KEPT_EVENTS.count &&
    jsonBytes([others.map((other) => other.payload), payload]) <= KEPT_EVENTS.bytes;
  let drops = 0;
  while (!isAwaited && !fits(kept.slice(drops))) {
    if ((kept[drops]?.time ?? now) > now - KEPT_EVENTS.ms) {
      const limit = `${KEPT_EVENTS.count} events or ${KEPT_EVENTS.bytes / KB} KB`;
      throw new LongloopError(
        'queue_full',
        `Nothing waits for "${event}", and the session keeps at most ${limit} for later. Check the name, or send it again once the wait has begun.`,
      );
    }
    drops += 1;
  }
  return [{ type: 'notified', event, payload, id, drops: drops || undefined }];
}

/** A repeat changes nothing. `not_found` means that the wait has ended in another way, or never began. */
export function onCancelWait(state: SessionState, { id, ...attribution }: z.infer<typeof cancelWaitInput>): Entry[] {
  const ref = findCall(state, ({ wait }) => wait?.id === id);
  if (ref !== undefined) return endWait(state, ref, { cause: 'cancelled', ...attribution });
  const asking = findCall(state, ({ delegation }) =>
    delegation?.pending.some((request) => request.id === id && request.kind === 'question'),
  );
  if (asking !== undefined) return [{ type: 'wait_ended', call: asking, id, cause: 'cancelled', ...attribution }];
  if (state.verdicts.some(([other, verdict]) => other === id && verdict === 'cancelled')) return [];
  throw new LongloopError('not_found', `No wait "${id}" is open. The status lists those that are.`);
}

/** What the workflow that runs a wait's work reports. The wait may have ended in another way by then. */
export function onWorkEnded(state: SessionState, { id, cause, value }: WorkReport): Entry[] {
  const ref = findCall(state, ({ wait }) => wait?.id === id && isWork(wait));
  return ref === undefined ? [] : endWait(state, ref, { cause, value });
}

/** Questions are left out, since a status lists them as pending requests. */
export function waitStatuses(state: SessionState): WaitStatus[] {
  return openWaits(state).flatMap(([ref, { id, kind, since, end, event, type }]) => {
    if (kind === 'question') return [];
    return [
      {
        id,
        kind,
        tool: callAt(state, ref).tool,
        since,
        until: end?.at,
        event,
        type,
        ...(isBackground(ref) && { background: true as const }),
      },
    ];
  });
}
