import type { Command } from 'commander';
import type { MemoryEntry, MemoryWriter } from '../../messages/memory.js';
import type { Attribution } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import { operate } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { actorOption, addCommand, attributionOf, fileOption, jsonOption, type OperatorOptions } from '../options.js';
import { printTable } from '../render/table.js';
import { note, printJson } from '../render/terminal.js';

function writerText({ session, delegate, tool = '', turn = 0, actor = 'an operator' }: MemoryWriter): string {
  return session === undefined ? actor : `${tool} in ${delegate ?? session}, at offset ${turn}`;
}

async function list(scope: string, options: OperatorOptions & { search?: string }): Promise<ExitCode> {
  return operate(options, 'server', async ({ sessions }) => {
    const memory = sessions.memory(scope);
    const entries = await (options.search === undefined ? memory.list() : memory.search(options.search));
    if (options.json) printJson(entries);
    else if (entries.length === 0) note('Nothing was found in that scope.');
    else
      printTable<MemoryEntry>(
        [
          ['KEY', ({ key }) => key],
          ['VALUE', ({ value }) => JSON.stringify(value)],
          ['WRITTEN BY', ({ writtenBy }) => writerText(writtenBy)],
          ['TIME', ({ time }) => new Date(time).toISOString()],
        ],
        entries,
      );
    return EXIT.ok;
  });
}

async function remember(
  scope: string,
  key: string,
  json: string,
  options: OperatorOptions & Attribution,
): Promise<ExitCode> {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    throw badInput(`The value must be JSON. Put a text in double quotes, as in '"paid"'.`);
  }
  return operate(options, 'server', async ({ sessions }) => {
    await sessions.memory(scope, { actor: attributionOf(options).actor }).update(key, () => value);
    return EXIT.ok;
  });
}

async function forget(scope: string, key: string, options: OperatorOptions): Promise<ExitCode> {
  return operate(options, 'server', async ({ sessions }) => {
    if (!(await sessions.memory(scope).delete(key)))
      throw new LongloopError('not_found', `The scope "${scope}" has no key "${key}".`);
    note('Deleted, with its earlier values. A session that read it still has it in its log: erase it there.');
    return EXIT.ok;
  });
}

export function addMemoryCommands(program: Command): void {
  addCommand(program, {
    usage: 'memory <scope>',
    summary: "List a scope's values, and who wrote each",
    examples: ['memory acme', 'memory acme --search "invoice 1042"'],
    options: [
      (command) => command.option('--search <words>', 'only the ten best matches'),
      jsonOption('the entries as JSON'),
      fileOption,
    ],
    run: list,
  });
  addCommand(program, {
    usage: 'remember <scope> <key> <json>',
    summary: 'Set a value',
    examples: [`remember acme invoice/1042 '"paid by hand"'`],
    options: [actorOption, fileOption],
    run: remember,
  });
  addCommand(program, {
    usage: 'forget <scope> <key>',
    summary: 'Delete a key, with all the values that it has had',
    examples: ['forget acme billing-address'],
    options: [fileOption],
    run: forget,
  });
}
