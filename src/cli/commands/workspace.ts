import type { Command } from 'commander';
import { changeNote, type FileChange } from '../../client/read/file-changes.js';
import { printable } from '../../workspace/names.js';
import { operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { addCommand, fileOption, jsonOption, offset, type OperatorOptions } from '../options.js';
import { visible } from '../render/safe-text.js';
import { flushed, note, print, printJson, withProgress } from '../render/terminal.js';
import { counted } from '../render/wording.js';

interface TreeOptions extends OperatorOptions {
  readonly at?: number;
  readonly request?: string;
}

function treeOptions(command: Command): Command {
  return command
    .option('--at <offset>', 'the files after this many entries of the log (default: all)', offset)
    .option('--request <id>', 'the files that this pending request is for');
}

function shownPath(path: string): string {
  return visible(printable(path));
}

/** A patch keeps its lines and tabs. Any other hidden character is written as an escape, so that none is lost. */
function printChange(change: FileChange): void {
  const remark = visible(changeNote(change));
  print(`${change.change} ${shownPath(change.path)}`, 'bold');
  if (remark) print(`(${remark})`, change.omitted && 'yellow');
  if (change.patch) print(change.patch.replace(/\n$/, '').replace(/[^\n\t]+/g, visible));
}

function diff(id: string, options: TreeOptions & { readonly since?: number }): Promise<ExitCode> {
  const { at, request, since } = options;
  return operateOn(id, options, 'log', async (session) => {
    const changes = await withProgress('Comparing', async () =>
      (await session.workspace({ at, request })).diff({ since }),
    );
    if (options.json) {
      printJson(changes);
      return EXIT.ok;
    }
    for (const change of changes) {
      printChange(change);
      await flushed();
    }
    const omitted = changes.filter((change) => change.omitted).length;
    if (changes.length === 0) note('No changes.');
    if (omitted > 0) note(`The content of ${counted(omitted, 'file')} is not shown. Use checkout.`, 'yellow');
    return EXIT.ok;
  });
}

function checkout(id: string, dir: string, options: TreeOptions): Promise<ExitCode> {
  const { at, request } = options;
  if (dir === '') throw badInput("The folder's name is empty.");
  return operateOn(id, options, 'log', async (session) => {
    const { skipped } = await withProgress('Writing', async () =>
      (await session.workspace({ at, request })).checkout(dir),
    );
    if (options.json) printJson({ skipped });
    for (const path of skipped) note(`Skipped, since this file system cannot hold it: ${shownPath(path)}`, 'yellow');
    note(`The files are in ${shownPath(dir)}. They are the model's: even git may run a program of its choice there.`);
    return skipped.length === 0 ? EXIT.ok : EXIT.failed;
  });
}

export function addWorkspaceCommands(program: Command): void {
  addCommand(program, {
    usage: 'diff <session>',
    summary: "Print what has changed in a session's workspace",
    details: 'Hidden characters are written as escapes. With --request, it prints what the approver must see.',
    examples: ['diff fix-42', 'diff fix-42 --since 17 --at 18'],
    options: [
      treeOptions,
      (command) => command.option('--since <offset>', 'compare with the files after this many entries', offset),
      jsonOption('the changes as a JSON array, with exact patches'),
      fileOption,
    ],
    run: diff,
  });
  addCommand(program, {
    usage: 'checkout <session> <dir>',
    summary: "Write a session's workspace to a new or empty folder",
    examples: ['checkout fix-42 review --at 120'],
    options: [treeOptions, jsonOption('the names that were skipped'), fileOption],
    run: checkout,
  });
}
