import { uuid4 } from '@temporalio/workflow';
import type { z } from 'zod';
import { delegateWithRequest } from '../src/session/calls/table.js';
import { onAnswer, onDecide, onSettle, refuseExpired } from '../src/session/calls/verdicts.js';
import { isWorkingThrough, onCancelWait, onNotify } from '../src/session/calls/waits.js';
import { LongloopError } from '../src/session/errors.js';
import type { Entry } from '../src/session/log/entries.js';
import * as inputs from '../src/session/protocol/inputs.js';
import { INTERNAL, type UpdateName } from '../src/session/protocol/names.js';
import { onClose, onCompact, onInterrupt, onSend, onSetMode } from '../src/session/rules/commands.js';
import { readCarried } from '../src/session/state/carried.js';
import { accepted, command, loggingCommand, pinnedCommand, type Command } from './command.js';
import { forward } from './delegates.js';
import { driftCommands } from './drift-commands.js';
import { approveWithEdit } from './edits.js';
import { withinExpiry } from './expiry.js';
import { asFailure } from './failures.js';
import type { Run } from './run.js';
import { refuseMisfit, refuseSwitch } from './switch-log.js';

/** Every update of a session. None waits for a model, a tool or a person, since ten that wait would lock out all others. */
export function commands(run: Run): Record<UpdateName, Command> {
  const { state } = run;
  return {
    send: sendCommand(run),
    [INTERNAL.ready]: command(
      'ready',
      inputs.emptyInput,
      () => null,
      () => accepted(run),
    ),
    decide: decideCommand(run),
    settle: verdictCommand(run, 'settle', inputs.settleInput, (input) => onSettle(state, input)),
    answer: verdictCommand(run, 'answer', inputs.answerInput, (input) => onAnswer(state, input)),
    cancelWait: verdictCommand(run, 'cancelWait', inputs.cancelWaitInput, (input) => onCancelWait(state, input)),
    notify: notifyCommand(run),
    [INTERNAL.advance]: advanceCommand(run),
    [INTERNAL.switchLog]: switchLogCommand(run),
    interrupt: loggingCommand(
      run,
      'interrupt',
      inputs.interruptInput,
      (input) => onInterrupt(state, input),
      (interrupted) => ({ interrupted }),
    ),
    close: loggingCommand(run, 'close', inputs.attributionInput, (input) => onClose(state, input)),
    setMode: pinnedCommand(
      run,
      'setMode',
      inputs.setModeInput,
      (input) => onSetMode(state, input),
      (input) => {
        run.log(onSetMode(state, input));
        return null;
      },
    ),
    compact: pinnedCommand(
      run,
      'compact',
      inputs.emptyInput,
      () => onCompact(state),
      () => {
        run.log(onCompact(state));
        return { offset: state.length };
      },
    ),
    ...driftCommands(run),
  };
}

function sendCommand(run: Run): Command {
  const { state } = run;
  const check = (input: z.infer<typeof inputs.sendInput>): unknown => onSend(state, input.id ?? '', input);
  return command('send', inputs.sendInput, check, async (input, { caller, watched }) => {
    const id = input.id ?? uuid4();
    run.log(onSend(state, id, input, caller));
    if (watched) run.noteWatcher();
    if (state.blocked) run.log([{ fact: 'recheck_drift', wanted: true }]);
    await accepted(run);
    return { id };
  });
}

/** If there is no room for an event, the refusal tells its sender whether to expect some soon, and shows any progress. */
function notifyCommand(run: Run): Command {
  const { state } = run;
  const check = (input: z.infer<typeof inputs.notifyInput>): unknown => {
    try {
      return onNotify(state, input, run.now);
    } catch (error) {
      throw asFailure(error, { makesRoom: isWorkingThrough(state, input.event), oldest: state.events?.[0]?.time });
    }
  };
  return command('notify', inputs.notifyInput, check, (input) => {
    run.log(onNotify(state, input, run.now));
    return null;
  });
}

/** Makes a command by which a person ends a request. If the request is a delegate's, the command is passed on to it. */
function verdictCommand<T extends { id: string }>(
  run: Run,
  update: inputs.Forward['update'],
  schema: z.ZodType<T>,
  rule: (input: T) => Entry[],
): Command {
  const check = (input: T): void => {
    rule(input);
    refuseExpired(run.state, input.id, run.now);
  };
  return command(update, schema, check, async (input) => {
    const delegate = delegateWithRequest(run.state, input.id)?.delegation.session;
    run.log(rule(input));
    if (delegate) await forward(run, delegate, { update, input });
    return null;
  });
}

function decideCommand(run: Run): Command {
  const plain = verdictCommand(run, 'decide', inputs.decideInput, (input) => onDecide(run.state, input));
  return command('decide', inputs.decideInput, plain.check, async (input, envelope) => {
    const { arguments: text } = input;
    if (text === undefined) return plain.handle(input, envelope);
    await withinExpiry(envelope, (refuseLate) =>
      approveWithEdit(run, { ...input, arguments: text }, envelope, refuseLate),
    );
    return null;
  });
}

/** Moves the session's clock ahead, for the testing kit. */
function advanceCommand(run: Run): Command {
  const { state } = run;
  const check = (): void => {
    if (!state.settings?.testClock)
      throw new LongloopError('invalid_input', "Only a test environment's sessions let their clock be moved.");
  };
  return command('advance', inputs.advanceInput, check, ({ ms }) => {
    run.log([{ fact: 'clock_moved', ms }]);
    run.alarms.unsetAll();
    return null;
  });
}

/** Asks the session to go on from the copy of its log that an erasure has written. */
function switchLogCommand(run: Run): Command {
  const check = (): void => {
    refuseSwitch(run);
  };
  return command('erase', inputs.switchLogInput, check, async ({ copy }) => {
    check();
    if (!copy) return null;
    const carried = readCarried(copy.carried);
    await refuseMisfit(run, carried);
    run.logCopy = { from: copy.from, carried };
    run.changes += 1;
    return null;
  });
}
