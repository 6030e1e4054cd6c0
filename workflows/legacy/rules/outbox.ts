import { jsonBytes } from '../../../src/messages/text.js';
import { append } from './apply.js';
import { callAt } from './calls.js';
import type { Entry, LogRecord, Pending } from '../../../src/session/log/entries.js';
import { DELIVERY_PAUSE_MS, OUTBOX_BYTES } from '../../../src/session/frozen/thresholds.js';
import type { Delivery, SessionState } from './state.js';
import { pendingOf } from './status.js';
import { callWithRequest } from './verdicts.js';

/** What the loop's hooks must be told of a record. `before` is what was pending before the record was applied. */
function deliveriesOf(state: SessionState, record: LogRecord, before: readonly Pending[]): Delivery[] {
  const entry = { offset: record.offset, digest: record.digest };
  if (record.type === 'reply') {
    // Messages that joined one exchange share its reply. Those that a close dropped each have their own.
    const ids = state.closing && record.usage.totalTokens === 0 ? record.ids : record.ids.slice(0, 1);
    return state.settings?.onReply ? ids.map((id) => ({ entry, id })) : [];
  }
  const added = pendingOf(state).filter(({ id }) => !before.some((other) => other.id === id));
  return added.map((request) => {
    const own = callWithRequest(state, request.id);
    const editAt = own === undefined ? undefined : callAt(state, own).edit?.offset;
    return { entry, id: request.id, request: { ...request, arguments: '', input: undefined }, editAt };
  });
}

/** Like `append`, and also puts in the outbox what the loop's hooks must be told. */
export function appendWithDeliveries(state: SessionState, entry: Entry, time: number): LogRecord {
  const mayAsk =
    state.settings?.onRequest && ['approval_requested', 'held', 'waiting', 'delegate_report'].includes(entry.type);
  const before = mayAsk ? pendingOf(state) : [];
  const record = append(state, entry, time);
  const added = mayAsk || entry.type === 'reply' ? deliveriesOf(state, record, before) : [];
  if (added.length > 0) (state.outbox ??= []).push(...added);
  return record;
}

/** Times may differ on replay, so the size leaves them out. */
export function isOutboxFull(outbox: readonly Delivery[]): boolean {
  const size = ({ id, request }: Delivery): number =>
    96 + id.length + (request ? 256 + jsonBytes([request.question, request.choices]) : 0);
  return outbox.reduce((sum, delivery) => sum + size(delivery), 0) > OUTBOX_BYTES;
}

/** The pause after this many failures, or undefined if the pauses so far add up to `deliveryMs`, which ends the trying. */
export function deliveryPause(failures: number, deliveryMs: number): number | undefined {
  const pause = (after: number): number =>
    Math.min(DELIVERY_PAUSE_MS.longest, DELIVERY_PAUSE_MS.first * 2 ** (after - 1));
  let waited = 0;
  for (let earlier = 1; earlier < failures; earlier += 1) waited += pause(earlier);
  return waited < deliveryMs ? Math.min(pause(failures), deliveryMs - waited) : undefined;
}
