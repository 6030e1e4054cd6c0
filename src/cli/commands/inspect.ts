import { Option, type Command } from 'commander';
import type { ListOptions, SessionSummary } from '../../client/listing.js';
import { SESSION_STATES } from '../../session/status.js';
import { operate, operateOn } from '../access.js';
import { EXIT, type ExitCode } from '../exit.js';
import { addCommand, fileOption, jsonOption, offset, type OperatorOptions } from '../options.js';
import { oneLine } from '../safe-text.js';
import { stopSignal } from '../signals.js';
import { flushed, note, outputClosed, print, printJson, withProgress } from '../terminal.js';
import { Transcript } from '../transcript.js';
import { counted, statusLines } from '../wording.js';

interface ShowOptions extends OperatorOptions {
  readonly follow?: boolean;
  readonly from?: number;
  readonly full?: boolean;
}

function printTable(sessions: readonly SessionSummary[]): void {
  const rows = sessions.map(({ id, loop, state, pending }) => [id, loop, state, pending.join(',')].map(oneLine));
  if (!process.stdout.isTTY) {
    for (const row of rows) print(row.join('\t'));
    return;
  }
  const header = ['SESSION', 'LOOP', 'STATE', 'PENDING'];
  const widths = header.map((title, at) =>
    rows.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), title.length),
  );
  for (const row of [header, ...rows]) {
    const line = row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join('  ');
    print(line.trimEnd(), row === header ? 'dim' : undefined);
  }
}

function ls(options: OperatorOptions & ListOptions): Promise<ExitCode> {
  return operate(options, 'server', async ({ sessions }) => {
    const found: SessionSummary[] = [];
    await withProgress('Listing', async (update) => {
      for await (const session of sessions.list({ loop: options.loop, state: options.state })) {
        update(`Listing: ${counted(found.push(session), 'session')}`);
      }
    });
    if (options.json) printJson(found);
    else if (found.length > 0) printTable(found);
    else note('No sessions.');
    return EXIT.ok;
  });
}

function status(id: string, options: OperatorOptions): Promise<ExitCode> {
  return operateOn(id, options, 'workflows', async (session) => {
    const current = await session.status();
    if (options.json) printJson(current);
    else print(statusLines(id, current, options).join('\n'));
    return EXIT.ok;
  });
}

function show(id: string, options: ShowOptions): Promise<ExitCode> {
  return operateOn(id, options, 'workflows', async (session) => {
    const transcript = new Transcript(options);
    const current = await session.status();
    const { from = 0, json, follow } = options;
    for await (const entry of session.log({ from: Math.min(from, current.length), to: current.length })) {
      if (json) printJson(entry);
      else transcript.entry(entry);
      await flushed();
    }
    if (!json) print(`\n${statusLines(id, current, options).join('\n')}`);
    if (!follow) return EXIT.ok;

    const signal = AbortSignal.any([stopSignal(), outputClosed]);
    for await (const event of session.watch({ from: Math.max(from, current.length), signal })) {
      if (!json) transcript.event(event);
      else if (event.type === 'entry') printJson(event.entry);
    }
    transcript.endLine();
    return signal.aborted ? EXIT.interrupted : EXIT.ok;
  });
}

export function addInspectCommands(program: Command): void {
  addCommand(program, {
    usage: 'ls',
    summary: 'List sessions',
    details: 'Into a pipe it prints id, loop, state and pending tools, separated by tabs. It needs no worker.',
    examples: ['ls --loop support --state waiting'],
    options: [
      (command) =>
        command
          .option('--loop <name>', 'only those of this loop')
          .addOption(new Option('--state <state>', 'only those in this state').choices([...SESSION_STATES, 'open'])),
      jsonOption('a JSON array'),
      fileOption,
    ],
    run: ls,
  });
  addCommand(program, {
    usage: 'status <session>',
    summary: 'Print what a session is doing, and what it waits for',
    examples: ['status ticket-42 --json'],
    options: [jsonOption('the status as JSON'), fileOption],
    run: status,
  });
  addCommand(program, {
    usage: 'show <session>',
    summary: "Print a session's transcript and status",
    details: 'The number on each row is the offset of its entry in the log.',
    examples: ['show ticket-42 --follow'],
    options: [
      (command) =>
        command
          .option('-f, --follow', 'go on printing until the session closes')
          .option('--from <offset>', 'begin at this entry', offset)
          .option('--full', 'do not shorten long arguments and results'),
      jsonOption('every entry of the log, as JSON Lines'),
      fileOption,
    ],
    run: show,
  });
}
