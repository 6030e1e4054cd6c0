import { callWithWork } from '../src/session/calls/children.js';
import { settledByResult } from '../src/session/calls/late-results.js';
import type { WorkReport } from '../src/session/calls/reports.js';
import { resultOf, textBody } from '../src/session/calls/results.js';
import { endWait, wakeResult } from '../src/session/calls/waits.js';
import { RESULT_UNCHECKED } from '../src/session/frozen/texts.js';
import type { Entry } from '../src/session/log/entries.js';
import type { CallOutcome } from '../src/session/protocol/outcomes.js';
import { checkedEntries } from '../src/session/rules/check-rules.js';
import { hasChecks } from '../src/session/state/pin.js';
import { receiptOf } from '../src/session/state/receipts.js';
import { CHECK } from './activities.js';
import { notStarted } from './call-steps.js';
import { guarded } from './guard.js';
import type { Run } from './run.js';

/** Takes the report of a `loopWork`. If its wait has been cut short, the result is logged as a late one, once. */
export async function takeWorkReport(run: Run, { id, cause, value }: WorkReport): Promise<void> {
  const { state } = run;
  const waiting = callWithWork(state, id);
  if (waiting) run.log(endWait(state, waiting, { cause, value }));
  const { tool = '', id: callId = '', place, key = '' } = receiptOf(state, 'work', id)?.awaited ?? {};
  if (waiting || !place || cause === 'unknown') return;
  run.log([{ fact: 'work_heard', wait: id }]);

  const { status, text } = wakeResult({ kind: 'activity' }, { cause, value });
  const mustCheck = hasChecks(state.pin, 'result');
  const unchecked = RESULT_UNCHECKED("no worker ran the checks. It is in the history of the wait's workflow.");
  let outcome: CallOutcome & { kind: 'result' } = {
    kind: 'result',
    status,
    body: { value: textBody(callId, mustCheck ? unchecked : text) },
  };
  if (mustCheck) {
    await guarded(run, 'waitResult', {
      input: { ...place, late: { cause, value } },
      options: { ...CHECK, startToCloseTimeout: '1 hour' },
      inBackground: true,
      onFailure: notStarted,
      conclude(answer) {
        if (answer.kind === 'result') outcome = answer;
      },
    });
  }
  const { body, checked } = outcome;
  const held = state.calls.find((call) => call.phase === 'held' && call.ofWork && call.lastWait === id);
  const entries: Entry[] = held
    ? [...settledByResult(held, key), resultOf(state, held, { status, body, late: true })]
    : [{ type: 'late_result', key, tool, status, body }];
  run.log([...checkedEntries(checked, tool, held?.ref), ...entries]);
}
