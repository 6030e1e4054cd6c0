import type { Command } from 'commander';
import type { Attribution } from '../../session/log/entries.js';
import { checkedConversation } from '../../session/log/imports.js';
import { operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { readText } from '../input.js';
import { confirmed } from '../keyboard.js';
import { addCommand, attributionOf, attributionOptions, fileOption, offset, startOptions } from '../options.js';
import type { OperatorOptions, StartOptions } from '../options.js';
import { escapedJson, oneLine } from '../render/safe-text.js';
import { flushed, note, withProgress, write } from '../render/terminal.js';
import { counted } from '../render/wording.js';

function fork(id: string, newId: string, options: OperatorOptions & { readonly at?: number }): Promise<ExitCode> {
  return operateOn(id, options, 'log', async (session) => {
    await withProgress('Copying the log', () => session.fork(newId, { at: options.at }));
    note(oneLine(`Forked ${id} as ${newId}.`));
    return EXIT.ok;
  });
}

function exportSession(id: string, options: OperatorOptions): Promise<ExitCode> {
  return operateOn(id, options, 'log', async (session) => {
    const copy = async (update?: (label: string) => void): Promise<void> => {
      let count = 0;
      for await (const line of session.export()) {
        write(escapedJson(line));
        await flushed();
        update?.(`Exporting: ${counted((count += 1), 'message')}`);
      }
    };
    await (process.stdout.isTTY ? copy() : withProgress('Exporting', copy));
    return EXIT.ok;
  });
}

async function importSession(id: string, file: string, options: OperatorOptions & StartOptions): Promise<ExitCode> {
  if (options.loop === undefined) throw badInput('Name the loop of the new session, with --loop.');
  const text = await readText(file);
  // A bad file is refused here, so that it is reported as such even when there is no server or worker.
  const { storedMessages } = await import('../../operations/fork/seeding.js');
  if (text.trim() === '') throw badInput(`There is nothing to import: ${file} is empty, as a failed export leaves it.`);
  checkedConversation(storedMessages(text));
  return operateOn(id, options, 'loop', async (session) => {
    await withProgress('Importing', () => session.import(text));
    note(oneLine(`Imported ${file} as ${id}.`));
    return EXIT.ok;
  });
}

function close(id: string, options: OperatorOptions & Attribution): Promise<ExitCode> {
  return operateOn(id, options, 'workflows', async (session) => {
    const label = 'Waiting for the session to end. Work that is under way needs a worker with its loop';
    await withProgress(label, () => session.close(attributionOf(options)));
    note(oneLine(`Closed ${id}.`));
    return EXIT.ok;
  });
}

async function deleteSession(id: string, options: OperatorOptions & { readonly yes?: boolean }): Promise<ExitCode> {
  if (!options.yes && !(await confirmed(oneLine(`Delete ${id} for good?`), 'Add --yes.'))) return EXIT.failed;
  return operateOn(id, options, 'server', async (session) => {
    const { finished } = await withProgress('Deleting', () => session.delete());
    const goesOn = `The server is still deleting ${id}. Until then its text may be readable: delete again to check.`;
    note(oneLine(finished ? `Deleted ${id}.` : goesOn));
    return EXIT.ok;
  });
}

export function addLifecycleCommands(program: Command): void {
  addCommand(program, {
    usage: 'fork <session> <new-session>',
    summary: 'Start a copy of a session',
    examples: ['fork ticket-42 ticket-42-retry --at 12'],
    options: [
      (command) =>
        command.option('--at <offset>', 'keep only the entries before this one, as `show` numbers them', offset),
      fileOption,
    ],
    run: fork,
  });
  addCommand(program, {
    usage: 'export <session>',
    summary: "Print a session's messages as JSON Lines",
    details: 'Each line is one llm_wire.message.v1.',
    examples: ['export ticket-42 > ticket-42.jsonl'],
    options: [(command) => command.option('--json', 'changes nothing: an export is always JSON'), fileOption],
    run: exportSession,
  });
  addCommand(program, {
    usage: 'import <session> <messages>',
    summary: 'Start a session from exported messages',
    details: 'The file holds JSON Lines or one JSON array, in UTF-8. "-" is stdin.',
    examples: ['import ticket-43 ticket-42.jsonl --loop support'],
    options: [startOptions, fileOption],
    run: importSession,
  });
  addCommand(program, {
    usage: 'close <session>',
    summary: 'End a session, and keep it readable',
    details: 'A running exchange is interrupted.',
    examples: ['close ticket-42 --reason Solved'],
    options: [attributionOptions, fileOption],
    run: close,
  });
  addCommand(program, {
    usage: 'delete <session>',
    summary: 'Remove a session and its delegates for good',
    details: 'It does not wait for running tools: close the session first for that.',
    examples: ['delete ticket-42 --yes'],
    options: [(command) => command.option('-y, --yes', 'do not ask, even on a terminal'), fileOption],
    run: deleteSession,
  });
}
