import type { LogLevel } from '@temporalio/worker';
import { Option, type Command } from 'commander';
import { readLoopFile } from '../access.js';
import { EXIT, type ExitCode } from '../exit.js';
import { addCommand, type ServerOptions } from '../options.js';
import type { UseEmbedded } from '../server.js';
import { stopSignal, whenAborted } from '../signals.js';
import { print } from '../terminal.js';

interface ServeOptions extends ServerOptions {
  readonly logLevel: Lowercase<LogLevel>;
  readonly metrics?: string;
}

async function serve(file: string, options: ServeOptions, useEmbedded: UseEmbedded): Promise<ExitCode> {
  const [{ withServer }, { withLoopWorker }] = await Promise.all([import('../server.js'), import('../workers.js')]);
  const loopFile = await readLoopFile(file);
  const loops = loopFile.build.loops.map(({ name }) => name);
  const telemetry = { logLevel: options.logLevel.toUpperCase() as LogLevel, metrics: options.metrics };
  await withServer(options, useEmbedded, (server) =>
    withLoopWorker(server, loopFile, telemetry, async (logger) => {
      const stop = stopSignal();
      const { connection, namespace, taskQueue, embedded } = server;
      logger.info('Worker ready', { address: connection.address, namespace, taskQueue, loops });
      if (useEmbedded === 'always') {
        print(`Server  ${connection.address}`);
        if (embedded) print(`Web UI  ${embedded.uiUrl}`);
        print(`Worker  ${loops.join(', ')} on the task queue ${taskQueue}. Ctrl-C stops it.`);
      }
      await whenAborted(stop);
      logger.info('Stopping once running tools have finished');
    }),
  );
  return EXIT.ok;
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
    summary: 'Run the embedded server, its web UI and a worker',
    details: 'Other commands in this folder find the server by themselves. A configured server takes its place.',
    examples: ['dev support.ts'],
    options: [telemetryOptions('warn')],
    run: (file: string, options: ServeOptions) => serve(file, options, 'always'),
  });
  addCommand(program, {
    usage: 'worker <file>',
    summary: 'Run a worker against a Temporal server',
    details: 'On SIGTERM or Ctrl-C it takes no more work, and ends when its running tools have finished.',
    examples: ['worker support.ts --address temporal:7233 --metrics 0.0.0.0:9464'],
    options: [telemetryOptions('info')],
    run: (file: string, options: ServeOptions) => serve(file, options, 'never'),
  });
}
