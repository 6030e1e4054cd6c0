import { userInfo } from 'node:os';
import { InvalidArgumentError, Option, type Command } from 'commander';
import type { SessionOptions } from '../client/session.js';
import { parseModelJson } from '../messages/parse-json.js';
import { errorText } from '../messages/text.js';
import type { Attribution } from '../session/log/entries.js';
import { DEFAULT_TASK_QUEUE } from '../session/protocol/names.js';
import type { RuntimeChoice } from '../session/state/pin.js';
import { loadEnvFiles } from './hosting/env-file.js';
import { EXIT, type ExitCode } from './exit.js';
import { shellWord } from './render/safe-text.js';

export interface ServerOptions {
  readonly address?: string;
  readonly namespace?: string;
  readonly profile?: string;
  readonly taskQueue: string;
  readonly envFile?: readonly string[];
  /** The port of the embedded server. */
  readonly port?: number;
  readonly searchAttributes?: boolean;
  /** Where the file store is. */
  readonly files?: string;
}

export interface OperatorOptions extends ServerOptions {
  readonly file?: string;
  readonly json?: boolean;
}

export interface StartOptions {
  readonly loop?: string;
  readonly context?: unknown;
  readonly mode?: string;
  readonly runtime?: RuntimeChoice;
  readonly label?: readonly string[];
}

interface CommandSpec<Arguments extends unknown[]> {
  /** The name and the arguments, as in `show <session>`. */
  readonly usage: string;
  readonly summary: string;
  readonly details?: string;
  readonly examples: readonly string[];
  /** Each function adds some options. Every command also gets the options for the connection. */
  readonly options?: readonly ((command: Command) => Command)[];
  /** It is called with the command's arguments, followed by its options. */
  readonly run: (...args: Arguments) => Promise<ExitCode>;
}

/** Commander drops what an action returns, so each program's exit code is kept here. */
const exitCodes = new WeakMap<Command, ExitCode>();

export function exitCodeOf(program: Command): ExitCode {
  return exitCodes.get(program) ?? EXIT.ok;
}

export function addCommand<Arguments extends unknown[]>(program: Command, spec: CommandSpec<Arguments>): void {
  const { usage, summary, details, examples, options = [], run } = spec;
  const command = program.command(usage).summary(summary);
  command.description([`${summary}.`, details].join(' ').trim());
  for (const add of options) add(command);
  command
    .optionsGroup('Connection:')
    .option('--address <host:port>', 'the Temporal server (default: TEMPORAL_ADDRESS, or the profile)', nonEmpty)
    .option('--namespace <name>', 'the namespace (default: TEMPORAL_NAMESPACE, or the profile)', nonEmpty)
    .option('--profile <name>', "a profile of Temporal's configuration file", nonEmpty)
    .option('--task-queue <name>', 'the task queue', nonEmpty, DEFAULT_TASK_QUEUE)
    .option('--files <where>', 'the file store: a path, or s3://bucket/prefix (default: LONGLOOP_FILES)', nonEmpty)
    .option('--search-attributes', "have workers set longloop's search attributes, and the server filter by them")
    .option('--env-file <file>', 'read environment variables from this file first; may be repeated', repeated)
    .addHelpText('after', ['\nExample:', ...examples.map((example) => `  longloop ${example}`)].join('\n'))
    .action(async (...args: unknown[]) => {
      await loadEnvFiles(command.opts<ServerOptions>().envFile ?? []);
      exitCodes.set(program, await run(...(args as Arguments)));
    });
}

/** An empty value usually comes from an unset shell variable. Using the default instead could reach another server. */
function nonEmpty(text: string): string {
  if (text === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, nonEmpty(text)];
}

function port(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1 to 65535.');
}

/** It refuses a number that JavaScript would round, such as a long account number. */
export function json(text: string): unknown {
  try {
    return parseModelJson(text);
  } catch (error) {
    throw new InvalidArgumentError(`It is not JSON that can be kept: ${errorText(error)}`);
  }
}

export function offset(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number, 0 or more.');
  return Number(text);
}

export function portOption(command: Command): Command {
  const option = new Option('--port <number>', 'use the embedded server, on this port (default: a free one)');
  return command.addOption(option.argParser(port).conflicts(['address', 'profile']));
}

export function consolePortOption(command: Command): Command {
  return command.option('--console-port <number>', 'serve the console on this port (default: a free one)', port);
}

export function fileOption(command: Command): Command {
  return command.option('--file <loop file>', 'use the dataConverter and the files that it exports');
}

export function jsonOption(what: string): (command: Command) => Command {
  return (command) => command.option('--json', `print ${what}`);
}

export function startOptions(command: Command): Command {
  return command
    .option('--loop <name>', 'the loop of a new session')
    .option('--context <json>', 'the context of a new session', json)
    .option('--label <text>', 'a label of a new session; may be repeated', repeated)
    .option('--mode <name>', 'the mode of a new session')
    .option('--runtime <json>', 'the runtime of a new session: {"profile", "alias", "effort"}', json);
}

export function sessionOptionsOf({ loop, context, mode, runtime, label }: StartOptions): SessionOptions {
  return { loop, context, mode, runtime, labels: label };
}

export function filterOptions(command: Command): Command {
  return command
    .option('--loop <name>', 'only the sessions of this loop')
    .option('--label <text>', 'only the sessions with this label; may be repeated', repeated);
}

export function actorOption(command: Command): Command {
  return command.option('--actor <name>', 'who does it, for the record (default: your user name)');
}

export function attributionOptions(command: Command): Command {
  return actorOption(command).option('--reason <text>', 'why, for the record');
}

export function attributionOf({ actor, reason }: Attribution = {}): Attribution {
  return { actor: actor ?? userName(), reason };
}

/** Undefined in a container that runs under a user id with no name. */
function userName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}

/** Builds a command line for the person to paste. It reaches the same server as the running command. */
export function commandLine(options: OperatorOptions, ...words: string[]): string {
  const { address, namespace, profile, file, files } = options;
  const taskQueue = options.taskQueue === DEFAULT_TASK_QUEUE ? undefined : options.taskQueue;
  const flags = Object.entries({ address, namespace, profile, 'task-queue': taskQueue, file, files });
  const given = flags.flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, value]));
  const envFiles = (options.envFile ?? []).flatMap((envFile) => ['--env-file', envFile]);
  return ['longloop', ...words, ...given, ...envFiles].map(shellWord).join(' ');
}
