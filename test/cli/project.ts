import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll } from '@jest/globals';
import { bundleFileName } from '../../dist/src/cli/hosting/workflow-bundle.js';
import { runInProcess } from './in-process.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const CLI = join(ROOT, 'dist/src/cli/main.js');

export async function until<T>(
  look: () => T | Promise<T>,
  explain: () => unknown = () => look,
): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + 90_000; Date.now() < deadline; await sleep(40)) {
    const seen = await look();
    if (seen) return seen;
  }
  throw new Error(`Never came true: ${explain()}`);
}

interface Options {
  env?: Record<string, string>;
  /** All of stdin. */
  input?: string | Buffer;
  /** Run on a pseudo-terminal, which gives both streams as stdout. */
  terminal?: boolean;
  /** For the shell of that terminal, such as `2>errors`. */
  redirect?: string;
}

/**
 * A user's project in a temporary folder, with longloop installed and `agent.ts` in it. Its commands reach the shared
 * server on a task queue of their own or, with `embedded`, the folder's own server. They never try the default address.
 *
 * `start` and `spawned` run a command as a process in that folder. `run` and `json` run it in this process, which suits
 * any command that needs no loop file, terminal, signal or embedded server.
 */
export function useProject({
  type = 'module',
  embedded = false,
}: { type?: 'module' | 'none'; embedded?: boolean } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'longloop-cli-'));
  const path = (name: string) => join(folder, name);
  const taskQueue = embedded ? 'longloop' : `queue-${randomUUID()}`;
  const running = new Set<() => Promise<unknown>>();
  mkdirSync(path('node_modules'));
  mkdirSync(path('.longloop'));
  symlinkSync(ROOT, path('node_modules/longloop'));
  symlinkSync(join(ROOT, 'node_modules/zod'), path('node_modules/zod'));
  writeFileSync(path('package.json'), JSON.stringify(type === 'module' ? { type } : {}));
  copyFileSync(new URL('agent.ts', import.meta.url), path('agent.ts'));

  // Bundling takes seconds, so only the embedded project, which tests that, starts without a saved bundle.
  beforeAll(async () => {
    if (!embedded) copyFileSync(process.env.TEST_WORKFLOW_BUNDLE!, path(`.longloop/${await bundleFileName()}`));
  });

  const { PATH, HOME, XDG_CACHE_HOME, TEMPORAL_CLI_PATH, TEST_TEMPORAL_ADDRESS } = process.env;
  const baseEnv = {
    ...{ PATH, HOME, XDG_CACHE_HOME, TEMPORAL_CLI_PATH, XDG_CONFIG_HOME: folder, TERM: 'xterm-256color' },
    ...(!embedded && { TEMPORAL_ADDRESS: TEST_TEMPORAL_ADDRESS! }),
  };
  const withQueue = (args: string[]) =>
    embedded || args.includes('--task-queue') ? args : [...args, '--task-queue', taskQueue];

  function start(args: string[], { env, input, terminal, redirect = '' }: Options = {}) {
    if (embedded && !['run', 'chat', 'dev'].includes(args[0]!) && !existsSync(path('.longloop/temporal.db'))) {
      throw new Error('With no database, this command would try the default address.');
    }
    const words = [process.execPath, CLI, ...withQueue(args)];
    const quoted = words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
    const [command, ...rest] = terminal
      ? ['script', '-qec', `stty cols 200; exec ${quoted} ${redirect}`, '/dev/null']
      : words;
    const child = spawn(command!, rest, { cwd: folder, env: { ...baseEnv, ...env } });
    const output = { stdout: '', stderr: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
    child.stdin.on('error', () => undefined);
    if (!terminal) child.stdin.end(input);
    const ended = once(child, 'close').then(([code]) => ({ code: code as number | null, ...output }));
    const kill = (signal: NodeJS.Signals = 'SIGKILL') => (child.kill(signal), ended);
    running.add(kill);

    let isOver = false;
    child.once('close', () => (isOver = true));
    const read = { stdout: 0, stderr: 0 };
    /** Waits for text that comes after what the last call found. */
    const sees = (text: string, stream: keyof typeof output = 'stdout') =>
      until(
        () => {
          const at = output[stream].indexOf(text, read[stream]);
          if (at < 0 && isOver) throw new Error(`It ended without ${text}: ${JSON.stringify(output)}`);
          return at >= 0 && (read[stream] = at + text.length);
        },
        () => `${text} in ${JSON.stringify(output)}`,
      );
    return { child, output, ended, kill, sees, type: (keys: string) => child.stdin.write(keys) };
  }

  afterAll(async () => {
    await Promise.all([...running].map((kill) => kill()));
    rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  });

  function run(args: string[], { env, input }: Pick<Options, 'env' | 'input'> = {}) {
    if (embedded) throw new Error('The embedded server is found by the working directory, so this needs a process.');
    return runInProcess(withQueue(args), { ...baseEnv, ...env }, input);
  }

  return {
    path,
    taskQueue,
    start,
    run,
    spawned: (args: string[], options?: Options) => start(args, options).ended,
    write(name: string, content: string | Buffer = '') {
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(path(name), content);
    },
    async json(args: string[], options?: Options): Promise<any> {
      const { stdout, stderr } = await run([...args, '--json'], options);
      if (stdout === '') throw new Error(stderr);
      return JSON.parse(stdout);
    },
  };
}

export function jsonLines(text: string): any[] {
  return text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
}
