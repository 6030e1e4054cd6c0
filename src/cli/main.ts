#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { addAdoptCommand } from './commands/adopt.js';
import { addConverseCommands } from './commands/converse.js';
import { addDecideCommands } from './commands/decide.js';
import { addDeployCommands } from './commands/deploy.js';
import { addInspectCommands } from './commands/inspect.js';
import { addLifecycleCommands } from './commands/lifecycle.js';
import { addSendCommand } from './commands/send.js';
import { addServeCommands } from './commands/serve.js';
import { EXIT, EXIT_HELP, explain, type ExitCode } from './exit.js';
import { flushed, note, outputClosed } from './terminal.js';

const GROUPS = {
  'Run loops:': [addConverseCommands, addServeCommands],
  'Work with sessions:': [addSendCommand, addInspectCommands, addDecideCommands],
  'Change a loop:': [addDeployCommands, addAdoptCommand],
  'Copy and end sessions:': [addLifecycleCommands],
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

function report(error: unknown): ExitCode {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.badInput;
  if (error === outputClosed.reason && (error as NodeJS.ErrnoException).code === 'EPIPE') return EXIT.ok;
  const { message, code } = explain(error);
  note(`longloop: ${message}`, 'red');
  return code;
}

try {
  await createProgram().parseAsync();
  await flushed();
  if (!process.exitCode) outputClosed.throwIfAborted();
} catch (error) {
  process.exitCode = report(error);
}
await Promise.all([flushed(), flushed(process.stderr)]);
// A loop file may hold connections or timers open.
process.exit();
