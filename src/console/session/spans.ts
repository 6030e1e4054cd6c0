import type { Usage } from '../../messages/values.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { duration } from '../lib/format.js';
import type { Call } from './rows.js';

/** A stretch of time, and what it went to. */
export interface Span {
  readonly kind: 'model' | 'tool' | 'person' | 'wait' | 'delay';
  readonly label: string;
  readonly from: number;
  readonly to: number;
  /** No worker measured it, so it may include time in which nothing ran. */
  readonly isAtMost?: boolean;
  readonly usage?: Usage;
}

/** The work that ended with this entry, and began no sooner than `from`. */
export function workUntil(end: LogEntry | { time: number }, from: number): Pick<Span, 'from' | 'to' | 'isAtMost'> {
  const ranMs = 'ranMs' in end ? end.ranMs : undefined;
  return ranMs === undefined ? { from, to: end.time, isAtMost: true } : { from: end.time - ranMs, to: end.time };
}

/** What a call does after one of its entries. Undefined if the entry does not change that. */
function kindAfter(entry: LogEntry, { delegate, events }: Call): Span['kind'] | undefined {
  switch (entry.type) {
    case 'approval_requested':
    case 'held':
      return 'person';
    case 'waiting':
      return entry.wait.kind === 'question' ? 'person' : 'wait';
    case 'delegate_report':
      return entry.pending.length > 0 ? 'person' : 'tool';
    case 'decision':
      return entry.approved || delegate ? 'tool' : 'delay';
    case 'settled':
      return entry.rerun || delegate ? 'tool' : 'delay';
    case 'wait_ended':
      return delegate || events.some((one) => one.type === 'waiting' && one.wakes) ? 'tool' : 'delay';
    case 'approval_withdrawn':
    case 'result':
      return 'delay';
    default:
      return undefined;
  }
}

/** True of an entry which shows that the tool has not run since the call's last one. */
function ranNothing(entry: LogEntry): boolean {
  return (
    entry.type === 'approval_requested' || (entry.type === 'result' && ['denied', 'not_run'].includes(entry.status))
  );
}

/** Leaves out the time in which the call is known to have been only delayed. */
export function spansOfCall(call: Call, now: number): Span[] {
  const { name: label, began, events, result, usage, halt } = call;
  const spans: Span[] = [];
  let [kind, from]: [Span['kind'], number] = ['tool', began];
  const endWith = (end: LogEntry | { time: number }, hasRun: boolean): void => {
    if (kind === 'tool' && hasRun) spans.push({ kind, label, ...workUntil(end, from) });
    if (kind === 'person' || kind === 'wait') spans.push({ kind, label, from, to: end.time });
  };
  for (const entry of result ? [...events, result] : events) {
    const next = kindAfter(entry, call);
    if (!next || next === kind) continue;
    endWith(entry, !ranNothing(entry));
    [kind, from] = [next, entry.time];
  }
  endWith({ time: now }, halt !== 'blocked' || call.delegate !== undefined);
  return spans.map((span) => (span === spans.at(-1) ? { ...span, usage } : span));
}

/** The stretches between `from` and `to` that no span covers. */
export function delaysAmong(spans: readonly Span[], from: number, to: number): Span[] {
  const delays: Span[] = [];
  let end = from;
  for (const span of [...spans.toSorted((a, b) => a.from - b.from), { from: to, to }]) {
    if (span.from > end) delays.push({ kind: 'delay', label: '', from: end, to: span.from });
    end = Math.max(end, span.to);
  }
  return delays;
}

/** Calls run side by side, so this is the time that at least one span covers. */
export function timeOf(spans: readonly Pick<Span, 'from' | 'to' | 'isAtMost'>[]): string {
  let [total, end] = [0, 0];
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    total += Math.max(0, to - Math.max(from, end));
    end = Math.max(end, to);
  }
  return (spans.some(({ isAtMost }) => isAtMost) ? '≤ ' : '') + duration(total);
}
