import type { Command } from 'commander';
import type { Plan } from '../../operations/plan/plan.js';
import { LongloopError } from '../../session/errors.js';
import { operate, readLoopFile } from '../access.js';
import { EXIT, type ExitCode } from '../exit.js';
import { addCommand, commandLine, jsonOption } from '../options.js';
import type { OperatorOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { note, print, printJson, withProgress } from '../render/terminal.js';
import { changeLines, counted, someOf } from '../render/wording.js';

function groupLines(group: Plan['groups'][number], options: OperatorOptions): string[] {
  const { action, loop, from, fingerprint, changes, texts, sessions, askedAgain, waiting } = group;
  const lines = [`${action}: ${counted(sessions.length, 'session')} of ${oneLine(loop)} (${someOf(sessions)})`];
  lines.push(...changeLines(changes, texts));
  const affected = { 'Approvals asked again': askedAgain, 'Open waits whose tool changes or goes': waiting };
  for (const [title, calls] of Object.entries(affected)) {
    if (calls.length > 0)
      lines.push(`  ${title}: ${someOf(calls.map(({ session, tool }) => `${tool} in ${session}`))}`);
  }
  if (action === 'block' && fingerprint) {
    const adopt = commandLine(options, 'adopt', '--all', '--loop', loop, '--from', from, '--fingerprint', fingerprint);
    lines.push(`  To accept this once it is deployed: ${adopt}`);
  }
  return lines;
}

async function plan(file: string, options: OperatorOptions & { readonly firstDeploy?: boolean }): Promise<ExitCode> {
  const loopFile = await readLoopFile(file);
  const made = await operate(
    options,
    'log',
    ({ sessions, server: { embedded, connection, namespace, taskQueue } }) => {
      // The person should see where the plan looked, since the wrong server would have no sessions to block.
      const where = embedded ? 'the embedded server' : connection.address;
      note(oneLine(`Planning for ${where}, namespace ${namespace}, task queue ${taskQueue}.`));
      return withProgress('Comparing the open sessions', () =>
        sessions.plan({ ...loopFile.build, firstDeploy: options.firstDeploy }),
      );
    },
    { loopFile },
  ).catch((error: unknown) => {
    // The library's message names its option, which is a flag here.
    if (error instanceof LongloopError) error.message = error.message.replace('pass firstDeploy', 'add --first-deploy');
    throw error;
  });
  const { keep, adopt, block } = made.totals;
  if (options.json) printJson(made);
  else {
    const pasted = { ...options, file: loopFile.dataConverter && file };
    for (const group of made.groups) print(`${groupLines(group, pasted).join('\n')}\n`);
    print(`${counted(keep + adopt + block, 'open session')}: ${keep} to keep, ${adopt} to adopt, ${block} to block.`);
  }
  return block > 0 ? EXIT.blocked : EXIT.ok;
}

export function addPlanCommand(program: Command): void {
  addCommand(program, {
    usage: 'plan <file>',
    summary: 'Show what deploying a loop file would do to the open sessions',
    details: 'It changes nothing, and exits with 4 if any session would be blocked.',
    examples: ['plan support.ts --profile production'],
    options: [
      (command) => command.option('--first-deploy', 'accept a task queue that has no worker and no session'),
      jsonOption('the plan as JSON, with every session id'),
    ],
    run: plan,
  });
}
