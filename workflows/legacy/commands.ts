import { readCarried } from './rules/carried.js';
import { onClose, onCompact, onInterrupt, onSetMode } from './rules/commands.js';
import { LongloopError } from '../../src/session/errors.js';
import {
  advanceInput,
  attributionInput,
  emptyInput,
  interruptInput,
  notifyInput,
  setModeInput,
  switchLogInput,
} from './rules/inputs.js';
import { INTERNAL, type UpdateName } from './rules/names.js';
import { onNotify } from './rules/waits.js';
import { accepted, command, loggingCommand, needsNewRules, pinnedCommand, type Command } from './command.js';
import { driftCommands } from './drift-commands.js';
import type { Run } from './run.js';
import { sendCommand } from './send-command.js';
import { refuseMisfit, refuseSwitch } from './switch-log.js';
import { verdictCommands } from './verdict-commands.js';

/** Every update of a session. None waits for a model, a tool or a person, since ten that wait would lock out all others. */
export function commands(run: Run): Record<UpdateName, Command> {
  const { state } = run;
  return {
    send: sendCommand(run),
    [INTERNAL.ready]: command(
      'ready',
      emptyInput,
      () => null,
      () => accepted(run),
    ),
    ...verdictCommands(run),
    notify: needsNewRules(
      run,
      loggingCommand(run, 'notify', notifyInput, (input) => onNotify(state, input, run.now)),
    ),
    [INTERNAL.advance]: needsNewRules(run, advanceCommand(run)),
    [INTERNAL.switchLog]: needsNewRules(run, switchLogCommand(run)),
    interrupt: loggingCommand(
      run,
      'interrupt',
      interruptInput,
      (input) => onInterrupt(state, input),
      (entries) => ({ interrupted: entries.length > 0 }),
    ),
    close: loggingCommand(run, 'close', attributionInput, (input) => onClose(state, input)),
    setMode: pinnedCommand(
      run,
      'setMode',
      setModeInput,
      (input) => onSetMode(state, input),
      (input) => {
        run.log(onSetMode(state, input));
        return null;
      },
    ),
    compact: pinnedCommand(
      run,
      'compact',
      emptyInput,
      () => onCompact(state),
      () => {
        run.log(onCompact(state));
        return { offset: state.length };
      },
    ),
    ...driftCommands(run),
  };
}

/** Moves the session's clock ahead, for the testing kit. */
function advanceCommand(run: Run): Command {
  const { state } = run;
  const check = (): void => {
    if (!state.settings?.testClock)
      throw new LongloopError('invalid_input', "Only a test environment's sessions let their clock be moved.");
  };
  return command('advance', advanceInput, check, ({ ms }) => {
    state.clockAhead = (state.clockAhead ?? 0) + ms;
    run.alarms.unsetAll();
    run.changes += 1;
    return null;
  });
}

/** Asks the session to go on from the copy of its log that an erasure has written. */
function switchLogCommand(run: Run): Command {
  const check = (): void => {
    refuseSwitch(run);
  };
  return command('erase', switchLogInput, check, async ({ copy }) => {
    check();
    if (!copy) return null;
    const carried = readCarried(copy.carried);
    await refuseMisfit(run, carried);
    run.logCopy = { from: copy.from, carried };
    run.changes += 1;
    return null;
  });
}
