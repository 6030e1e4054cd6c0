import { Option, type Command } from 'commander';
import type { ListOptions, SessionSummary } from '../../client/read/listing.js';
import { SESSION_STATES } from '../../session/views/status.js';
import { operate, operateOn } from '../access.js';
import { policyLines } from '../render/diff-text.js';
import { EXIT, type ExitCode } from '../exit.js';
import { addCommand, fileOption, filterOptions, jsonOption, offset, type OperatorOptions } from '../options.js';
import { escapedJson, oneLine } from '../render/safe-text.js';
import { printSessions } from '../render/session-table.js';
import { stopSignal } from '../signals.js';
import { flushed, note, outputClosed, print, printJson, withProgress } from '../render/terminal.js';
import { rowsOf, Transcript } from '../render/transcript.js';
import { counted, statusLines } from '../render/wording.js';

const OUTCOMES = ['answered', 'refused', 'limit', 'interrupted', 'failed'] satisfies ListOptions['lastOutcome'][];

interface LsOptions extends OperatorOptions, Omit<ListOptions, 'labels'> {
  readonly label?: readonly string[];
  readonly long?: boolean;
}

interface ShowOptions extends OperatorOptions {
  readonly follow?: boolean;
  readonly from?: number;
  readonly full?: boolean;
}

function ls(options: LsOptions): Promise<ExitCode> {
  const { loop, state, label: labels, lastOutcome } = options;
  return operate(options, 'server', async ({ sessions }) => {
    const found: SessionSummary[] = [];
    await withProgress('Listing', async (update) => {
      for await (const session of sessions.list({ loop, state, labels, lastOutcome })) {
        update(`Listing: ${counted(found.push(session), 'session')}`);
      }
    });
    if (options.json) printJson(found);
    else if (found.length > 0) printSessions(found, options);
    else note('No sessions.');
    return EXIT.ok;
  });
}

function status(id: string, options: OperatorOptions): Promise<ExitCode> {
  return operateOn(id, options, 'log', async (session) => {
    const current = await session.status();
    const texts = current.drift && (await session.textChanges());
    const resultsAfterClose = current.state === 'closed' ? await session.resultsAfterClose() : undefined;
    const late = (resultsAfterClose ?? []).map(({ tool, status, text }) =>
      oneLine(`After the close, ${tool} ended as ${status}: ${text}`),
    );
    if (options.json) printJson({ ...current, texts, resultsAfterClose });
    else print([...statusLines(id, current, options, texts), ...late].join('\n'));
    return EXIT.ok;
  });
}

function state(id: string, options: OperatorOptions): Promise<ExitCode> {
  return operateOn(id, options, 'log', async (session) => {
    print(escapedJson(JSON.stringify(await session.state(), null, options.json ? undefined : 2)));
    return EXIT.ok;
  });
}

function policy(id: string, options: OperatorOptions & { readonly at?: number }): Promise<ExitCode> {
  return operateOn(id, options, 'log', async (session) => {
    const texts = await session.policy({ at: options.at });
    if (options.json) printJson(texts);
    else
      print(
        Object.entries(texts)
          .flatMap(([field, text]) => policyLines(field, text))
          .join('\n'),
      );
    return EXIT.ok;
  });
}

function show(id: string, options: ShowOptions): Promise<ExitCode> {
  return operateOn(id, options, 'log', async (session) => {
    const transcript = new Transcript(options);
    const current = await session.status();
    const { from = 0, json, follow } = options;
    for await (const entry of session.log({ from: Math.min(from, current.length), to: current.length })) {
      if (json) printJson(entry);
      else
        transcript.entry(entry, rowsOf(entry, 'edits' in entry ? await session.textChanges({ at: entry.offset }) : []));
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
    examples: ['ls --loop support --state waiting', 'ls --label tenant:acme --last-outcome failed'],
    options: [
      filterOptions,
      (command) =>
        command
          .addOption(new Option('--state <state>', 'only those in this state').choices([...SESSION_STATES, 'open']))
          .addOption(new Option('--last-outcome <outcome>', 'only those whose last reply ended so').choices(OUTCOMES))
          .option('-l, --long', 'into a pipe, print all the columns that a terminal gets'),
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
    usage: 'state <session>',
    summary: "Print the state that a session's tools keep, as JSON",
    examples: ['state ticket-42'],
    options: [jsonOption('it on one line'), fileOption],
    run: state,
  });
  addCommand(program, {
    usage: 'policy <session>',
    summary: 'Print the system texts, tool descriptions and schemas that a session is pinned to',
    examples: ['policy ticket-42 --at 120'],
    options: [
      (command) => command.option('--at <offset>', 'as they were at this entry of the log', offset),
      jsonOption('them as a JSON object'),
      fileOption,
    ],
    run: policy,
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
