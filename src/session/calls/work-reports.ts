import type { Happening } from '../state/apply.js';
import { receiptOf } from '../state/receipts.js';
import type { SessionState } from '../state/state.js';
import { callWithWork } from './children.js';
import { settledByResult } from './late-results.js';
import type { WorkReport } from './reports.js';
import { textBody } from './results.js';
import { hasChecks } from '../state/pin.js';
import { attemptKey } from '../frozen/ids.js';
import { endWait, wakeResult } from './waits.js';

/**
 * Takes the report of a `loopWork`. If its wait has been cut short, a call that is held for it wakes as if it had come in
 * time. Otherwise the result is logged as a late one, once.
 */
export function onWorkReport(state: SessionState, { id, cause, value }: WorkReport): Happening[] {
  const waiting = callWithWork(state, id);
  if (waiting) return endWait(state, waiting, { cause, value });
  const work = receiptOf(state, 'work', id)?.work;
  if (!work || cause === 'unknown') return [];

  const { tool, place, wake, began } = work;
  const key = attemptKey(place, place.call, wake?.count);
  const held = state.calls.find((call) => call.phase === 'held' && call.ofWork && call.lastWait === id);
  if (held && began)
    return [...settledByResult(held, key), { type: 'wait_ended', call: held.ref, id, cause, value, late: true }];

  const { status, text } = wakeResult({ kind: 'activity' }, { cause, value });
  const result = { tool, status, body: { value: textBody(work.id, text) } };
  if (!hasChecks(state.pin, 'result'))
    return [
      { fact: 'work_heard', wait: id },
      { type: 'late_result', key, ...result },
    ];
  return [{ type: 'unchecked_result', call: -state.length, lateWork: id, ...result }];
}
