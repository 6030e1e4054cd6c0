import { allHandlersFinished, isCancellation, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import { onLateResult } from '../src/session/calls/late-results.js';
import { callAt } from '../src/session/calls/table.js';
import {
  CARRIED_TAIL_BYTES,
  IDLE_TAIL_BYTES,
  OVERDUE_EVENTS,
  RECEIPTS,
  RUN_BYTES,
} from '../src/session/frozen/thresholds.js';
import { PUBLICATION_KEY } from '../src/session/log/publication.js';
import { SESSION_WORKFLOW } from '../src/session/protocol/names.js';
import { LOOP } from '../src/session/rules/next-action.js';
import type { Carried } from '../src/session/state/carried.js';
import { housekeeping, settingsOfTool } from '../src/session/state/settings.js';
import { sealableReceipts } from '../src/session/state/state.js';
import { MEMO_KEY, memoOf } from '../src/session/views/memo.js';
import { retries } from './activities.js';
import type { Run } from './run.js';

const SEAL = 'seal';
const SEAL_OPTIONS = { ...retries(0), startToCloseTimeout: '10 minutes', cancellationType: 'TRY_CANCEL' } as const;

/** The alarm for an idle session's rollover. Its name has the log's length, so any new entry cancels it. */
export function idleAlarm({ state }: Run): string {
  return `idle at ${state.length}`;
}

function isDue(run: Run): boolean {
  const { state, worked, events, tail, alarms } = run;
  const isLong = events >= housekeeping(state.settings).rolloverEvents || tail.bytes >= RUN_BYTES;
  return workflowInfo().continueAsNewSuggested || (worked && isLong) || alarms.has(idleAlarm(run));
}

/**
 * True if the run should start nothing more, and roll over. It waits for its work in flight, unless callers have sent so
 * much that it cannot. Then it leaves a model call, which can be made again, and a tool, which can bring its result later.
 */
export function mustRollOver(run: Run): boolean {
  const { started, state, intake, inFlight } = run;
  if (!started || state.closing) return false;
  // A probe in progress holds the rollover up. The next run would start it again, and short runs would never finish one.
  if (!intake.isNearLimit) return inFlight.size === 0 && !run.chores.has('probe') && isDue(run);
  return [...inFlight].every(([subject, kind]) => subject === LOOP || kind === 'run');
}

/** True if no more calls may start, so that those in flight end and the run can roll over. */
export function holdsCallsBack(run: Run): boolean {
  return !run.state.closing && (run.intake.isNearLimit || (run.events >= OVERDUE_EVENTS && isDue(run)));
}

export function isQuiet({ errands }: Run): boolean {
  return allHandlersFinished() && errands === 0;
}

/** Takes the next step of a rollover. It seals beside the loop, and gives what to carry once nothing is left to wait for. */
export function prepareRollover(run: Run): Carried | undefined {
  const { state, tail, inFlight, intake } = run;
  // Under a flood more comes during each seal, so a forced rollover carries more.
  const [bytes, receipts] = intake.isNearLimit
    ? [IDLE_TAIL_BYTES, 3 * RECEIPTS.most]
    : [CARRIED_TAIL_BYTES, RECEIPTS.most];
  if (tail.bytes > bytes || Object.keys(state.receipts).length > receipts) run.chore(SEAL, () => seal(run));
  if (run.chores.has(SEAL) || !isQuiet(run)) return undefined;

  // The next run hears nothing from this one's activities. It waits for their workers to bring the results by signal.
  for (const call of inFlight.keys()) {
    if (call === LOOP) continue;
    const { timeoutMs } = settingsOfTool(state.settings, callAt(state, call).tool);
    run.log([{ type: 'detached', call, timeoutMs }]);
  }
  for (const late of run.lateResults) run.log(onLateResult(state, late, new Set()));
  return { v: 2, state, sealed: tail.sealed, tail: tail.records };
}

/** No await may come between making `carried` and this call, or a message could slip in and be lost. */
export function continueFrom(carried: Carried): Promise<never> {
  const { [PUBLICATION_KEY]: published, ...others } = workflowInfo().memo ?? {};
  const memo = { ...others, [MEMO_KEY]: memoOf(carried.state) };
  return makeContinueAsNewFunc({ workflowType: SESSION_WORKFLOW, memo })({ loop: carried.state.origin.loop, carried });
}

async function seal(run: Run): Promise<void> {
  const { state, tail } = run;
  const { nonce } = state.origin;
  try {
    if (tail.bytes > CARRIED_TAIL_BYTES) {
      const input = { nonce, sealed: tail.sealed, to: state.length };
      tail.dropSealed(await run.closable(() => run.activity('seal', input, SEAL_OPTIONS)));
    }
    const receipts = sealableReceipts(state);
    if (!receipts || state.closing) return;
    const input = { nonce, index: state.sealedReceipts?.index, receipts };
    const index = await run.closable(() => run.activity('sealReceipts', input, SEAL_OPTIONS));
    // A receipt that changed while it was being sealed stays in the state.
    const keys = Object.keys(receipts).filter((key) => state.receipts[key] === receipts[key]);
    run.log([{ fact: 'receipts_sealed', index, keys }]);
  } catch (error) {
    if (!isCancellation(error)) throw error;
  }
}
