import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { SessionClient, type Rehearsal } from 'longloop';
import { startDevServer } from '../../src/server/dev-server.js';

const CLI = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));
const LOOP_FILE = fileURLToPath(new URL('agents.ts', import.meta.url));

export interface WorkerProcess {
  readonly pid: number;
  /** Gives the signal that ended the process, or null if it ended in good order. */
  readonly stop: (signal: NodeJS.Signals) => Promise<NodeJS.Signals | null>;
}

export interface Stage {
  readonly sessions: SessionClient;
  /** Runs `longloop worker` with these variables, and waits until it is ready. The default file is agents.ts. */
  readonly startWorker: (variables: Record<string, string>, loopFile?: string) => Promise<WorkerProcess>;
  /** Runs `longloop rehearse agents.ts --json` with these variables. */
  readonly rehearse: (variables: Record<string, string>) => Promise<Rehearsal>;
  readonly refunds: () => { order: string; cents: number }[];
  /** The text of each file of this name that a worker has on its own disk. */
  readonly copiesOf: (name: string) => string[];
}

/** A Temporal server with its data in memory, and a temporary folder. However this process ends, they go with it. */
export async function openStage(): Promise<Stage> {
  // A worker with workspaces keeps a socket below this folder, and a socket's path may have only 100 bytes.
  const folder = mkdtempSync(join(tmpdir().length <= 30 ? tmpdir() : '/tmp', 'longloop-demo-'));
  const ledger = join(folder, 'ledger.jsonl');
  const children: ChildProcess[] = [];
  process.once('exit', () => {
    for (const child of children) child.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => process.exit(130));
  process.stdout.once('error', () => process.exit(1));

  // The first worker leaves its workflow bundle here, for the others to start sooner.
  mkdirSync(join(folder, '.longloop'));
  const { address } = await startDevServer({ files: join(folder, 'files'), onProgress: console.error });
  const client = new Client({ connection: await Connection.connect({ address }) });

  // None of the user's own variables, so that no Temporal profile or API key comes into play.
  const ownEnv = { TMPDIR: folder, SUPPORT_LEDGER: ledger };

  async function rehearse(variables: Record<string, string>): Promise<Rehearsal> {
    const args = [CLI, 'rehearse', LOOP_FILE, '--json', '--address', address];
    const running = promisify(execFile)(process.execPath, args, { cwd: folder, env: { ...ownEnv, ...variables } });
    children.push(running.child);
    return JSON.parse((await running).stdout) as Rehearsal;
  }

  async function startWorker(variables: Record<string, string>, loopFile = LOOP_FILE): Promise<WorkerProcess> {
    const env = { ...ownEnv, ...variables };
    const args = [CLI, 'worker', loopFile, '--address', address];
    const worker = spawn(process.execPath, args, { cwd: folder, env, stdio: ['ignore', 'ignore', 'pipe'] });
    children.push(worker);
    const ended = once(worker, 'close');
    await new Promise<void>((resolve, reject) => {
      const log: string[] = [];
      createInterface(worker.stderr).on('line', (line) => {
        if (line.includes('"Worker ready"')) resolve();
        log.push(line);
      });
      void ended.then(() => {
        reject(new Error(`A worker did not start:\n${log.join('\n')}`));
      });
    });
    const stop: WorkerProcess['stop'] = async (signal) => {
      worker.kill(signal);
      await ended;
      return worker.signalCode;
    };
    return { pid: worker.pid ?? NaN, stop };
  }

  const refunds: Stage['refunds'] = () =>
    readFileSync(ledger, { encoding: 'utf8', flag: 'a+' })
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line) as { order: string; cents: number });
  const copiesOf: Stage['copiesOf'] = (name) =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((path) => basename(path) === name)
      .map((path) => readFileSync(join(folder, path), 'utf8'));
  return { sessions: new SessionClient(client, { timeoutMs: 30_000 }), startWorker, rehearse, refunds, copiesOf };
}
