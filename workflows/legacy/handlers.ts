import { CancellationScope, condition, defineSignal, defineUpdate, setHandler } from '@temporalio/workflow';
import { refuseMismatch } from './rules/commands.js';
import { afterReport } from './rules/delegate-rules.js';
import { LongloopError } from '../../src/session/errors.js';
import { parseCommand } from './rules/refusals.js';
import { loggedErrorText } from './rules/error-text.js';
import { EVENTS_EACH } from '../../src/session/frozen/thresholds.js';
import { follows, type RuleChange } from './rules/versions.js';
import {
  envelopeInput,
  firstForwardInput,
  forwardInput,
  identifier,
  NO_ENVELOPE,
  refuseUnreadable,
  type Envelope,
} from './rules/inputs.js';
import { callWithKey, lateResultInput, onLateResult } from './rules/late-results.js';
import { INTERNAL } from './rules/names.js';
import { reportInput } from './rules/reports.js';
import { workReport } from './rules/work-report.js';
import { onWorkEnded } from './rules/waits.js';
import type { Command } from './command.js';
import { commands } from './commands.js';
import { refuseUntimely } from './expiry.js';
import { asFailure } from '../failures.js';
import { setQueries } from './queries.js';
import type { Run } from './run.js';

/** Connects the session's commands to Temporal's updates and signals. */
export function setHandlers(run: Run): void {
  const all = commands(run);
  for (const [name, command] of Object.entries(all)) setUpdate(run, name, command);

  setSignal(run, 'send', (input) => all.send.handle(input, NO_ENVELOPE));
  setSignal(run, INTERNAL.forward, (raw) => {
    const schema = follows(run.state, 'waits') ? forwardInput : firstForwardInput;
    const { update, input } = parseCommand('forwarded update', schema, raw);
    return all[update].handle(input, NO_ENVELOPE);
  });
  setSignal(run, INTERNAL.report, (raw) => {
    run.log(afterReport(run.state, parseCommand('report', reportInput, raw)));
  });
  setSignal(run, INTERNAL.late, (raw) => takeLateResult(run, raw), 'lateResults');
  setSignal(run, 'notify', (input) => all.notify.handle(input, NO_ENVELOPE), 'waits');
  setSignal(
    run,
    INTERNAL.workEnded,
    (raw) => {
      run.log(onWorkEnded(run.state, parseCommand('report', workReport, raw)));
    },
    'waits',
  );
  setQueries(run);
}

function envelopeOf(raw: unknown): Envelope {
  return raw === undefined || raw === null ? NO_ENVELOPE : parseCommand('envelope', envelopeInput, raw);
}

function setUpdate(run: Run, name: string, { check, handle }: Command): void {
  const { state, intake } = run;
  const validator = (input: unknown, rawEnvelope?: unknown): void => {
    try {
      refuseUnreadable(`${name} input`, input);
      const envelope = envelopeOf(rawEnvelope);
      refuseUntimely(envelope);
      refuseMismatch(state.origin, envelope.expect ?? {});
      check(input);
    } catch (error) {
      throw asFailure(error);
    }
  };
  const handler = (input: unknown, rawEnvelope?: unknown): Promise<unknown> => {
    run.takeNewRules();
    run.events += EVENTS_EACH;
    const isBounded = follows(state, 'boundedTasks');
    if (isBounded) intake.count('updates', input);
    // A worker of 0.1.0 ignored the envelope, so a replay of what it did must too.
    const work = (): Promise<unknown> => handle(input, isBounded ? envelopeOf(rawEnvelope) : NO_ENVELOPE);
    // A message keeps its place behind those that came as signals. Other commands expire, so they cannot wait.
    const working = name === 'send' && intake.hasBacklog ? until(() => !intake.hasBacklog).then(work) : work();
    return working.catch((error: unknown) => {
      throw asFailure(error);
    });
  };
  setHandler(defineUpdate<unknown, [unknown, unknown?]>(name), handler, { validator });
}

/** A signal has nobody to answer to, so what it cannot do is logged. Rules from before the change `since` ignore it. */
function setSignal(run: Run, name: string, handle: (input: unknown) => unknown, since?: RuleChange): void {
  const { state, intake } = run;
  const handleOrLog = async (input: unknown): Promise<void> => {
    try {
      if (follows(state, 'shallowInputs')) refuseUnreadable('signal', input);
      await handle(input);
    } catch (error) {
      if (!(error instanceof LongloopError)) throw error;
      const id = identifier.safeParse((input as { id?: unknown } | null | undefined)?.id).data;
      run.log([{ type: 'signal_refused', id, error: { code: error.code, message: loggedErrorText(error) } }]);
    }
  };
  setHandler(defineSignal<[unknown]>(name), (input) => {
    run.takeNewRules();
    if (since && !follows(state, since)) return undefined;
    run.events += EVENTS_EACH;
    if (!follows(state, 'boundedTasks')) return handleOrLog(input);
    intake.count('signals', input);
    return intake.inOrder(() => handleOrLog(input));
  });
}

/** Waits even if the workflow has been cancelled, since the session still closes in good order then. */
function until(holds: () => boolean): Promise<void> {
  return CancellationScope.nonCancellable(() => condition(holds));
}

/** The server gave the attempt up before its worker sent this, so if the call is still in flight, that is about to end. */
async function takeLateResult(run: Run, raw: unknown): Promise<void> {
  const { state, inFlight, intake } = run;
  const late = parseCommand('late result', lateResultInput, raw);
  const call = callWithKey(state, late.key);
  const isRunning = (): boolean => call !== undefined && inFlight.has(call) && callWithKey(state, late.key) === call;
  if (isRunning()) await until(() => !isRunning() || intake.isNearLimit);
  if (!isRunning()) run.log(onLateResult(state, late, inFlight));
}
