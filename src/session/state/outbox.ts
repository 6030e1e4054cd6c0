import { jsonBytes } from '../../messages/text.js';
import { DELIVERY_PAUSE_MS, OUTBOX_BYTES } from '../frozen/thresholds.js';
import { OUTBOX_FULL } from '../frozen/texts.js';
import type { Entry, Failure, LogRecord } from '../log/entries.js';
import { pendingOf } from '../views/status.js';
import type { Fact } from './facts.js';
import { housekeeping } from './settings.js';
import type { Delivery, SessionState } from './state.js';

const MAY_ASK: readonly Entry['type'][] = ['approval_requested', 'held', 'waiting', 'delegate_report'];

/** The part of `apply` that puts in the outbox what the loop's hooks must be told of a record. `applyRest` is the rest. */
export function withDeliveries(state: SessionState, record: LogRecord, applyRest: () => void): void {
  const entry = { offset: record.offset, digest: record.digest };
  const before = state.settings?.onRequest && MAY_ASK.includes(record.type) ? pendingOf(state) : undefined;
  // Messages that joined one exchange share its reply. Those that a close dropped each have their own.
  const replied = record.type === 'reply' && state.settings?.onReply ? record.ids : [];
  const deliveries: Delivery[] = replied.slice(0, state.exchange ? 1 : Infinity).map((id) => ({ entry, id }));
  applyRest();
  for (const request of before ? pendingOf(state) : []) {
    const isNew = !before?.some(({ id }) => id === request.id);
    if (isNew) deliveries.push({ entry, id: request.id, request: { ...request, arguments: '', input: undefined } });
  }
  if (deliveries.length > 0) (state.outbox ??= []).push(...deliveries);
}

/** Gives up the oldest delivery if the outbox is too large. Times may differ on replay, so the size leaves them out. */
export function overflowOf({ outbox = [] }: SessionState): Entry[] | undefined {
  const size = ({ id, request }: Delivery): number =>
    96 + id.length + (request ? 256 + jsonBytes([request.question, request.choices]) : 0);
  if (!outbox[0] || outbox.reduce((sum, delivery) => sum + size(delivery), 0) <= OUTBOX_BYTES) return undefined;
  return [{ type: 'delivery_failed', of: outbox[0].entry.offset, error: { code: 'queue_full', message: OUTBOX_FULL } }];
}

export function afterDelivery(
  { settings }: SessionState,
  { entry, failures = 0 }: Delivery,
  error?: Failure,
): Entry | Fact {
  const isLast = error && deliveryPause(failures + 1, housekeeping(settings).deliveryMs) === undefined;
  return isLast
    ? { type: 'delivery_failed', of: entry.offset, error }
    : { fact: 'delivery', failed: error !== undefined };
}

/** When to try the first delivery again, if its last attempt failed. */
export function retryTime({ outbox, settings }: SessionState): number | undefined {
  const { failures = 0, failedAt } = outbox?.[0] ?? {};
  return failedAt === undefined
    ? undefined
    : failedAt + (deliveryPause(failures, housekeeping(settings).deliveryMs) ?? 0);
}

/** The pause after this many failures, or undefined if the pauses so far add up to `deliveryMs`, which ends the trying. */
export function deliveryPause(failures: number, deliveryMs: number): number | undefined {
  const pause = (after: number): number =>
    Math.min(DELIVERY_PAUSE_MS.longest, DELIVERY_PAUSE_MS.first * 2 ** (after - 1));
  let waited = 0;
  for (let earlier = 1; earlier < failures; earlier += 1) waited += pause(earlier);
  return waited < deliveryMs ? Math.min(pause(failures), deliveryMs - waited) : undefined;
}
