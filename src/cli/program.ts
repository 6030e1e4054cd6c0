import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { addAdoptCommand } from './commands/adopt.js';
import { addConverseCommands } from './commands/converse.js';
import { addDecideCommands } from './commands/decide.js';
import { addEraseCommand } from './commands/erase.js';
import { addFileCommands } from './commands/files.js';
import { addInspectCommands } from './commands/inspect.js';
import { addLifecycleCommands } from './commands/lifecycle.js';
import { addMemoryCommands } from './commands/memory.js';
import { addPlanCommand } from './commands/plan.js';
import { addRehearseCommand } from './commands/rehearse.js';
import { addResumeCommand } from './commands/resume.js';
import { addSendCommand } from './commands/send.js';
import { addServeCommands } from './commands/serve.js';
import { addUsageCommand } from './commands/usage.js';
import { addWaitCommands } from './commands/waits.js';
import { addWorkspaceCommands } from './commands/workspace.js';
import { EXIT, EXIT_HELP, type ExitCode } from './exit.js';
import { exitCodeOf } from './options.js';
import { reportingErrors } from './process.js';
import { note } from './render/terminal.js';

const GROUPS = {
  'Run loops:': [addConverseCommands, addServeCommands],
  'Work with sessions:': [addSendCommand, addInspectCommands, addUsageCommand, addDecideCommands, addWaitCommands],
  'Work with files:': [addFileCommands],
  'Read a workspace:': [addWorkspaceCommands],
  'Work with memory:': [addMemoryCommands],
  'Change a loop:': [addPlanCommand, addRehearseCommand, addResumeCommand, addAdoptCommand],
  'Copy and end sessions:': [addLifecycleCommands, addEraseCommand],
};

function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('longloop/package.json') as { version: string };
  const program = new Command('longloop')
    .description('Durable agent sessions on Temporal.')
    .version(version)
    .helpCommand(true)
    .addHelpText('afterAll', `\n${EXIT_HELP}`)
    .exitOverride()
    .configureOutput({
      outputError: (text) => {
        note(`longloop: ${text.replace(/^error: /, '').trimEnd()}`, 'red');
      },
    });
  for (const [heading, adders] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const add of adders) add(program);
  }
  return program;
}

/** Runs one command line, given without the program's name, and returns its exit code. */
export function runCommandLine(words: readonly string[]): Promise<ExitCode> {
  return reportingErrors(async () => {
    const program = createProgram();
    try {
      await program.parseAsync(words, { from: 'user' });
      return exitCodeOf(program);
    } catch (error) {
      // Commander has already printed its help or its complaint.
      if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.badInput;
      throw error;
    }
  });
}
