import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
} from '@temporalio/workflow';
import { safeText } from '../../src/messages/text.js';
import type { Json } from '../../src/messages/values.js';
import { onClose } from './rules/commands.js';
import type { Reply } from '../../src/session/log/entries.js';
import { REASON } from '../../src/session/frozen/texts.js';
import { follows } from './rules/versions.js';
import { NEVER_STARTED } from './rules/names.js';
import { LOOP, nextAction, type Action } from './rules/next-action.js';
import { doChoreOrWait, setAlarms } from './chores.js';
import { dismissDelegate, parentReporter, startDelegate } from './delegates.js';
import { Deliveries } from './deliveries.js';
import { setHandlers } from './handlers.js';
import { publisher } from './publish.js';
import { holdsCallsBack, mustRollOverNow, rollOver } from './rollover.js';
import type { Run } from './run.js';
import { start } from './start.js';
import { checkResult, compact, infer, restore, runTool, screenCall } from './steps.js';
import { switchLog } from './switch-log.js';

/** Replays a run that longloop 0.1.0 or 0.2.0 began, and brings it to a rollover. */
export async function legacySession(args: readonly unknown[]): Promise<Reply<Json> | undefined> {
  const run = start(args);
  setHandlers(run);
  const root = CancellationScope.current();
  root.cancelRequested.catch(() => {
    run.log(onClose(run.state, { reason: REASON.cancelled }));
  });

  await CancellationScope.nonCancellable(() => drive(run));
  if (root.consideredCancelled) throw new CancelledFailure('The session was cancelled, and is closed.');
  return result(run);
}

/** Does what the rules say until they say to end. */
async function drive(run: Run): Promise<void> {
  const { state, inFlight, intake } = run;
  const report = parentReporter(run);
  const publish = publisher(run);
  const deliveries = new Deliveries(run);
  // Each round awaits at most once and then asks the rules again, since a handler may have changed the state.
  for (;;) {
    run.takeNewRules();
    const action = nextAction(state, inFlight, run.alarms);
    if (action.kind === 'append') {
      if (intake.takeStep() || !follows(state, 'boundedTasks')) run.log(action.entries);
      else await intake.nextTask();
      // 0.2.0 kept the alarm of a detached call after it had held that call, and so held it again without end.
      if (run.mustLeave) setAlarms(run, false);
      continue;
    }
    if (action.kind !== 'end' && !mustRollOverNow(run)) deliveries.advance();
    publish();
    setAlarms(run, action.kind === 'wait');
    if (action.kind === 'end') break;

    const reporting = report();
    if (reporting) await reporting;
    else if (run.logCopy) await switchLog(run, run.logCopy);
    else if (mustRollOverNow(run)) await rollOver(run, publish);
    else if (action.kind === 'wait' && (run.started || inFlight.has(LOOP))) await doChoreOrWait(run, publish);
    else if (!('call' in action)) await doOwnWork(run, action.kind === 'wait' ? 'restore' : action.kind);
    else if (holdsCallsBack(run) && action.kind !== 'dismiss') await doChoreOrWait(run, publish);
    else launch(run, action.call, action.kind, () => CALL_WORK[action.kind](run, action.call));
  }
  run.started = true;
  await report(true);
  if (state.outbox?.length) await deliveries.handOver();
  await condition(() => allHandlersFinished() && run.errands.size === 0);
}

const OWN_WORK = { restore, infer, compact };
const CALL_WORK = {
  screen: screenCall,
  run: runTool,
  check: checkResult,
  delegate: startDelegate,
  dismiss: dismissDelegate,
};

function doOwnWork(run: Run, kind: keyof typeof OWN_WORK): Promise<void> | undefined {
  if (!follows(run.state, 'modelCallsRunBesideTheLoop')) return OWN_WORK[kind](run);
  launch(run, LOOP, kind, () => OWN_WORK[kind](run));
  return undefined;
}

/** Runs work beside the loop. It never rejects, short of a bug, which then fails the workflow task. */
function launch(run: Run, subject: number | typeof LOOP, kind: Action['kind'], work: () => Promise<void>): void {
  run.inFlight.set(subject, kind);
  void work().then(() => {
    run.inFlight.delete(subject);
    run.changes += 1;
  });
}

function result({ state, firstReply }: Run): Reply<Json> | undefined {
  const refusal = state.closing?.error;
  if (refusal) throw ApplicationFailure.nonRetryable(safeText(refusal.message), refusal.code, NEVER_STARTED);
  if (!state.origin.once) return undefined;
  if (firstReply?.error) {
    // A failure's message bypasses payload codecs, so a provider's words go in the details.
    const { code } = firstReply.error;
    throw ApplicationFailure.nonRetryable(
      `The exchange failed with ${code}. The details hold its reply.`,
      code,
      firstReply,
    );
  }
  return firstReply;
}
