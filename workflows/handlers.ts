import { ApplicationFailure, currentUpdateInfo, defineSignal, defineUpdate, setHandler } from '@temporalio/workflow';
import { errorText } from '../src/messages/text.js';
import { afterReport } from '../src/session/calls/children.js';
import { lateResultInput } from '../src/session/calls/late-results.js';
import { reportInput, spentReport, workReport } from '../src/session/calls/reports.js';
import { onWorkReport } from '../src/session/calls/work-reports.js';
import { LongloopError, parseInput } from '../src/session/errors.js';
import { EVENTS_EACH } from '../src/session/frozen/thresholds.js';
import { SOURCE } from '../src/session/log/publication.js';
import {
  envelopeInput,
  forwardInput,
  identifier,
  refuseUnreadable,
  type Envelope,
} from '../src/session/protocol/inputs.js';
import { INTERNAL } from '../src/session/protocol/names.js';
import { refuseMismatch } from '../src/session/rules/commands.js';
import { keyOf, type ReceiptKind } from '../src/session/state/receipts.js';
import { pendingOf } from '../src/session/views/status.js';
import type { Command } from './command.js';
import { commands } from './commands.js';
import { refuseUntimely } from './expiry.js';
import { asFailure } from './failures.js';
import { setQueries } from './queries.js';
import type { Run } from './run.js';
import { onOtherSignals } from './signals.js';
import { refuseErasedRepeat } from './switch-log.js';
import { leave } from './home.js';

/** The kind of receipt that each update or signal goes by. */
const RECEIPT_KINDS: Readonly<Record<string, ReceiptKind | undefined>> = {
  send: 'message',
  notify: 'event',
  decide: 'request',
  settle: 'request',
  answer: 'request',
  cancelWait: 'request',
  [INTERNAL.late]: 'attempt',
  [INTERNAL.workEnded]: 'work',
};

/** Connects the session's commands to Temporal's updates and signals. */
export function setHandlers(run: Run): void {
  const all = commands(run);
  for (const [name, command] of Object.entries(all)) setUpdate(run, name, command);
  setSignal(run, 'send', (input) => all.send.handle(input, {}));
  setSignal(run, 'notify', (input) => all.notify.handle(input, {}));
  setSignal(run, INTERNAL.forward, (raw) => {
    const { update, input } = parseInput('forwarded update', forwardInput, raw);
    return all[update].handle(input, {});
  });
  setSignal(run, INTERNAL.report, (raw) => {
    run.log(afterReport(run.state, parseInput('report', reportInput, raw)));
  });
  setSignal(run, INTERNAL.workEnded, (raw) => {
    run.log(onWorkReport(run.state, parseInput('report', workReport, raw)));
  });
  setSignal(run, INTERNAL.late, (raw) => {
    run.lateResults.push(parseInput('late result', lateResultInput, raw));
    run.changes += 1;
  });
  setSignal(run, INTERNAL.spent, (raw) => {
    run.failedAttempts = parseInput('report', spentReport, raw);
  });
  setSignal(run, INTERNAL.homeLeft, (raw) => {
    const { home } = run.state;
    if (home && home.queue === (raw as { queue?: unknown } | undefined)?.queue) leave(run, home, false);
  });
  // A watcher's hint is an update that is always refused, since that leaves no event and cannot make the run go ahead.
  const validator = (): never => {
    run.noteWatcher();
    throw ApplicationFailure.nonRetryable('The hint is taken.');
  };
  setHandler(defineUpdate(INTERNAL.watched), () => undefined, { validator });
  // A signal of an unknown name does nothing, but it fills the history like any other.
  onOtherSignals((args) => {
    run.events += EVENTS_EACH;
    run.intake.takeSignal(args);
  });
  setQueries(run.state);
}

function idIn(input: unknown): string | undefined {
  const { id, key } = (input ?? {}) as { id?: unknown; key?: unknown };
  return identifier.safeParse(id ?? key).data;
}

/** The key of the receipt that would show this to be a repeat. A request that is still open has none. */
function receiptFor({ state }: Run, name: string, input: unknown): string | undefined {
  const [kind, id] = [RECEIPT_KINDS[name], idIn(input)];
  if (!kind || id === undefined) return undefined;
  const isOpen = (): boolean =>
    pendingOf(state).some((request) => request.id === id) ||
    state.calls.some((call) => call.phase === 'waiting' && call.wait.id === id);
  return kind === 'request' && isOpen() ? undefined : keyOf(kind, id);
}

function envelopeOf(raw: unknown): Envelope {
  return parseInput('envelope', envelopeInput, raw ?? {});
}

function setUpdate(run: Run, name: string, { check, handle }: Command): void {
  const { state, intake, journal } = run;
  const validator = (input: unknown, rawEnvelope?: unknown): void => {
    try {
      refuseUnreadable(`${name} input`, input);
      const envelope = envelopeOf(rawEnvelope);
      refuseUntimely(envelope);
      refuseMismatch(state.origin, envelope.expect ?? {});
      refuseErasedRepeat(run, RECEIPT_KINDS[name], idIn(input));
      if (!intake.isUnsure(receiptFor(run, name, input))) check(input);
    } catch (error) {
      throw asFailure(error);
    }
  };
  const handler = (input: unknown, rawEnvelope?: unknown): Promise<unknown> => {
    run.events += EVENTS_EACH;
    intake.count('updates', input);
    const source = SOURCE.update(currentUpdateInfo()?.id ?? '');
    const work = (): Promise<unknown> => {
      journal.refer(source, input);
      return handle(input, envelopeOf(rawEnvelope));
    };
    // A message or an event keeps its place behind those that came before. Other commands expire, so they go first.
    const receipt = receiptFor(run, name, input);
    const isInOrder = name === 'send' || name === 'notify' || intake.isUnsure(receipt);
    return (isInOrder ? intake.inOrder(receipt, work) : work()).catch((error: unknown) => {
      throw asFailure(error);
    });
  };
  setHandler(defineUpdate<unknown, [unknown, unknown?]>(name), handler, { validator });
}

/** A signal has nobody to answer to, so what it cannot do is logged. */
function setSignal(run: Run, name: string, handle: (input: unknown) => unknown): void {
  let count = 0;
  const handleOrLog = async (source: string, input: unknown): Promise<void> => {
    try {
      refuseUnreadable('signal', input);
      run.journal.refer(source, input);
      await handle(input);
    } catch (error) {
      if (!(error instanceof LongloopError)) throw error;
      run.log([{ type: 'signal_refused', id: idIn(input), error: { code: error.code, message: errorText(error) } }]);
    }
  };
  setHandler(defineSignal<unknown[]>(name), (...args) => {
    const source = SOURCE.signal(name, ++count);
    run.events += EVENTS_EACH;
    const input = run.intake.takeSignal(args);
    return run.intake.inOrder(receiptFor(run, name, input), () => handleOrLog(source, input));
  });
}
