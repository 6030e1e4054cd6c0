import { Option, type Command } from 'commander';
import { operate, readLoopFile } from '../access.js';
import type { ConsoleOptions } from '../hosting/console-server.js';
import { EXIT, type ExitCode } from '../exit.js';
import {
  actorOption,
  addCommand,
  consolePortOption,
  fileOption,
  portOption,
  type OperatorOptions,
} from '../options.js';
import type { ServeOptions } from '../hosting/serving.js';
import { stopSignal, whenAborted } from '../signals.js';
import { print } from '../render/terminal.js';

async function dev(file: string, options: ServeOptions & ConsoleOptions): Promise<ExitCode> {
  const { Supervisor } = await import('../hosting/dev/supervisor.js');
  return new Supervisor(file, options).run();
}

async function worker(file: string, options: ServeOptions): Promise<ExitCode> {
  const { serve } = await import('../hosting/serving.js');
  await serve(await readLoopFile(file), options, 'never', () => stopSignal());
  return EXIT.ok;
}

async function serveConsole(options: OperatorOptions & ConsoleOptions): Promise<ExitCode> {
  const { withConsole } = await import('../hosting/console-server.js');
  return operate(options, 'server', ({ server, sessions }) =>
    withConsole(sessions, options, async (url) => {
      const stop = stopSignal();
      print(`Server   ${server.connection.address}, the task queue ${server.taskQueue}`);
      print(`Console  ${url}`);
      print('Whoever has that address can act as you. Ctrl-C stops it.');
      await whenAborted(stop);
      return EXIT.ok;
    }),
  );
}

function telemetryOptions(level: ServeOptions['logLevel']): (command: Command) => Command {
  const levels = ['debug', 'info', 'warn', 'error'];
  return (command) =>
    command
      .addOption(new Option('--log-level <level>', 'of the JSON logs on stderr').choices(levels).default(level))
      .option('--metrics <host:port>', 'serve Prometheus metrics at /metrics on this IP address and port');
}

export function addServeCommands(program: Command): void {
  addCommand(program, {
    usage: 'dev <file>',
    summary: 'Run the embedded server, its web UI, a worker and the console',
    details:
      'It reloads the loop file when you edit it, or a file that it imports. ' +
      'Other commands in this folder find the server by themselves. A configured server takes its place.',
    examples: ['dev support.ts --port 7233 --env-file .env'],
    options: [portOption, consolePortOption, telemetryOptions('warn')],
    run: dev,
  });
  addCommand(program, {
    usage: 'worker <file>',
    summary: 'Run a worker against a Temporal server',
    details: 'On SIGTERM or Ctrl-C it takes no more work, and ends when its running tools have finished.',
    examples: ['worker support.ts --address temporal:7233 --metrics 0.0.0.0:9464'],
    options: [telemetryOptions('info')],
    run: worker,
  });
  addCommand(program, {
    usage: 'console',
    summary: 'Serve the console, to see and steer sessions in a browser',
    details: 'It listens on this machine only, at an address with a random token. It starts no worker.',
    examples: ['console --address temporal:7233 --task-queue support'],
    options: [consolePortOption, actorOption, fileOption],
    run: serveConsole,
  });
}
