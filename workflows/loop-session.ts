import { ApplicationFailure, CancellationScope, CancelledFailure, condition, patched } from '@temporalio/workflow';
import { safeText } from '../src/messages/text.js';
import type { Json } from '../src/messages/values.js';
import { callWithKey, onLateResult } from '../src/session/calls/late-results.js';
import { RULES_MARKER } from '../src/session/frozen/rules.js';
import { REASON } from '../src/session/frozen/texts.js';
import type { Reply } from '../src/session/log/entries.js';
import { NEVER_STARTED } from '../src/session/protocol/names.js';
import type { SessionInput } from '../src/session/protocol/start-input.js';
import { onClose } from '../src/session/rules/commands.js';
import { LOOP, nextAction, type Action } from '../src/session/rules/next-action.js';
import { checkResult, runTool, screenCall, waitResult } from './call-steps.js';
import { tendChores } from './chores.js';
import { dismissDelegate, Reports, startDelegate } from './delegates.js';
import { handOverDeliveries } from './deliveries.js';
import { setHandlers } from './handlers.js';
import { legacySession } from './legacy/loop-session.js';
import { skipPromiseStacks } from './promise-stacks.js';
import { publisher } from './publish.js';
import { continueFrom, holdsCallsBack, isQuiet, mustRollOver, prepareRollover } from './rollover.js';
import type { Run } from './run.js';
import { setUp } from './set-up.js';
import { start } from './start.js';
import { compact, infer, restore } from './steps.js';
import { readyCopy } from './switch-log.js';

/** How long a session that is ending waits for a delivery in flight, before it leaves that one to a child as well. */
const LAST_DELIVERY = '5 seconds';

/** One session of any loop. With `once`, it ends after one exchange and returns the reply. */
export function loopSession(input: SessionInput): Promise<Reply<Json> | undefined>;
export function loopSession(...args: unknown[]): Promise<Reply<Json> | undefined> {
  skipPromiseStacks();
  // The marker also makes a worker of an earlier release fail this run's tasks, and so leave it to another.
  return patched(RULES_MARKER) ? session(args) : legacySession(args);
}

async function session(args: readonly unknown[]): Promise<Reply<Json> | undefined> {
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

/** Does what the rules say until they say to end. All work runs beside this loop, which only ever waits for a change. */
async function drive(run: Run): Promise<void> {
  const { state, inFlight, intake } = run;
  const reports = new Reports(run);
  const publish = publisher(run);
  for (;;) {
    takeLateResults(run);
    const action = nextAction(state, inFlight, run.alarms);
    if (action.kind === 'end') break;
    if (action.kind === 'append' && intake.takeStep()) {
      run.log(action.entries);
      continue;
    }
    if (action.kind === 'append') {
      run.chore('next task', () => intake.nextTask());
      publish();
      await nextChange(run);
      continue;
    }

    const copy = readyCopy(run);
    const isLeaving = run.logCopy !== undefined || mustRollOver(run);
    const carried = copy ?? (isLeaving && !run.logCopy ? prepareRollover(run) : undefined);
    if (carried) await continueFrom(carried);
    if (!isLeaving && launch(run, action)) continue;

    tendChores(run, reports, !isLeaving);
    publish();
    const [changes, wasQuiet] = [run.changes, isQuiet(run)];
    const hasChanged = (): boolean =>
      run.changes !== changes || (isLeaving ? !wasQuiet && isQuiet(run) : mustRollOver(run));
    await condition(hasChanged);
  }
  await windUp(run, reports, publish);
}

const OWN_WORK = { restore, setUp, infer, compact };
const CALL_WORK = {
  screen: screenCall,
  run: runTool,
  wake: waitResult,
  check: checkResult,
  delegate: startDelegate,
  dismiss: dismissDelegate,
};

/** Starts an action's work, if it has any that may start. The work never rejects, short of a bug, which fails the task. */
function launch(run: Run, action: Action): boolean {
  const track = (subject: number | typeof LOOP, kind: Action['kind'], work: () => Promise<void>): true => {
    run.inFlight.set(subject, kind);
    void work().then(() => {
      run.inFlight.delete(subject);
      run.changes += 1;
    });
    return true;
  };
  if ('call' in action) {
    const { kind, call } = action;
    return (kind === 'dismiss' || !holdsCallsBack(run)) && track(call, kind, () => CALL_WORK[kind](run, call));
  }
  // A session with nothing to do still has a worker pin it.
  const kind = action.kind === 'wait' && !run.started && !run.inFlight.has(LOOP) ? 'restore' : action.kind;
  return (
    (kind === 'restore' || kind === 'setUp' || kind === 'infer' || kind === 'compact') &&
    track(LOOP, kind, () => OWN_WORK[kind](run))
  );
}

/** The server gave an attempt up before its worker sent the result. If the call is still in flight, that is about to end. */
function takeLateResults(run: Run): void {
  const { state, inFlight, lateResults } = run;
  for (const late of lateResults.splice(0)) {
    const call = callWithKey(state, late.key);
    if (call && inFlight.has(call.ref)) lateResults.push(late);
    else run.log(onLateResult(state, late, inFlight));
  }
}

/** Tells the parent and the hooks what they have yet to hear, and publishes all that is logged until the last moment. */
async function windUp(run: Run, reports: Reports, publish: () => void): Promise<void> {
  run.started = true;
  run.alarms.keep(new Map());
  void keepPublishing(run, publish);
  if (run.state.origin.parent) {
    await condition(() => !run.chores.has('report'));
    await reports.send(true);
  }
  if (run.chores.has('delivery')) await condition(() => !run.chores.has('delivery'), LAST_DELIVERY);
  await handOverDeliveries(run);
  do {
    await condition(() => isQuiet(run));
    takeLateResults(run);
    publish();
  } while (!isQuiet(run));
}

/** Takes over the ending of workflow tasks from `drive`, since handlers still log while the session winds up. */
async function keepPublishing(run: Run, publish: () => void): Promise<never> {
  for (;;) {
    publish();
    await nextChange(run);
  }
}

function nextChange(run: Run): Promise<void> {
  const { changes } = run;
  return condition(() => run.changes !== changes);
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
