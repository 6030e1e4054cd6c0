import type { Command } from 'commander';
import type { Attribution } from '../../session/log/entries.js';
import { DriftError } from '../../session/errors.js';
import { operate, operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { addCommand, attributionOf, attributionOptions, fileOption, filterOptions, jsonOption } from '../options.js';
import type { OperatorOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { note, print, printJson, withProgress } from '../render/terminal.js';
import { counted, driftLines, driftWayOut, statusLines } from '../render/wording.js';

interface ResumeOptions extends OperatorOptions, Attribution {
  readonly all?: boolean;
  readonly loop?: string;
  readonly label?: readonly string[];
}

function resumeOne(id: string, options: ResumeOptions): Promise<ExitCode> {
  return operateOn(id, options, 'loop', async (session) => {
    try {
      const status = await withProgress("Checking the worker's loop", () => session.resume(attributionOf(options)));
      if (options.json) printJson(status);
      else print(statusLines(id, status, options).join('\n'));
      return EXIT.ok;
    } catch (error) {
      if (!(error instanceof DriftError)) throw error;
      if (options.json) printJson(await session.status());
      else print([...driftLines(error, await session.textChanges()), driftWayOut(id, error, options)].join('\n'));
      return EXIT.blocked;
    }
  });
}

function resumeAll(loop: string, options: ResumeOptions): Promise<ExitCode> {
  return operate(options, 'loop', async ({ sessions }) => {
    const { resumed, failed } = await withProgress('Listing', (update) => {
      const onProgress = (done: number, total: number): void => {
        update(`Resuming: ${done} of ${total}`);
      };
      return sessions.resumeAll({ loop, labels: options.label, onProgress, ...attributionOf(options) });
    });
    if (options.json) printJson({ resumed, failed });
    else {
      for (const { id, error } of failed) note(oneLine(`${id}: ${error.message}`), 'red');
      const isNone = resumed.length + failed.length === 0;
      print(
        isNone
          ? oneLine(`No idle session of ${loop} has a failed last reply.`)
          : `${counted(resumed.length, 'session')} resumed.`,
      );
    }
    return failed.length > 0 ? EXIT.failed : EXIT.ok;
  });
}

function resume(id: string | undefined, options: ResumeOptions): Promise<ExitCode> {
  const { all, loop, label } = options;
  if (id !== undefined && (all ?? loop ?? label) === undefined) return resumeOne(id, options);
  if (id === undefined && all && loop !== undefined) return resumeAll(loop, options);
  throw badInput('Name one session, or give --all with --loop.');
}

export function addResumeCommand(program: Command): void {
  addCommand(program, {
    usage: 'resume [session]',
    summary: "Check the worker's loop now, and continue a blocked or failed exchange",
    details:
      'With --all it continues the failed sessions of a loop, as after an outage. It does not wait for their replies.',
    examples: ['resume ticket-42', 'resume --all --loop support'],
    options: [
      (command) => command.option('--all', 'every idle session of --loop whose last reply failed'),
      filterOptions,
      attributionOptions,
      jsonOption('the status as JSON; with --all, the sessions that were resumed and those that could not be'),
      fileOption,
    ],
    run: resume,
  });
}
