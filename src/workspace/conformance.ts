import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, readFile, realpath, symlink, writeFile } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ExecOptions, ExecResult, Sandbox, SandboxCommand } from '../definition/loop/workspace.js';
import { exec } from './exec.js';
import { rawName } from './names.js';
import { remove } from './remove.js';

export interface SandboxCheck {
  readonly name: string;
  /** Rejects if the sandbox fails the check. */
  readonly run: () => Promise<void>;
}

interface Bench {
  readonly dir: string;
  /** A folder beside the workspace, with a file `secret`. */
  readonly outside: string;
  readonly run: (argv: string[], options?: ExecOptions, place?: Partial<SandboxCommand>) => Promise<ExecResult>;
}
type Checks = Readonly<Record<string, (bench: Bench) => Promise<void>>>;

const SECRET = 'not for the sandbox';
const TICKING = 'while true; do echo tick >> ticks; sleep 0.02; done';

const bash = (script: string): string[] => ['bash', '-c', script];
const ticksIn = (dir: string): Promise<string> => readFile(join(dir, 'ticks'), 'utf8').catch(() => '');

async function assertStill(dir: string): Promise<void> {
  const before = await ticksIn(dir);
  await sleep(200);
  assert.equal(await ticksIn(dir), before, 'a process is still writing');
}

const OF_ALL: Checks = {
  'gives both outputs and the exit code': async ({ run }) => {
    const { stdout, stderr, exitCode } = await run(bash('echo "é out"; echo err >&2; exit 3'));
    assert.deepEqual([String(stdout), String(stderr), exitCode], ['é out\n', 'err\n', 3]);
  },
  'passes arguments as they are': async ({ run }) => {
    const words = ['a b', '$HOME', "it's", '*', '; true', 'two\n  lines', ''];
    assert.equal(String((await run(['printf', '<%s>', ...words])).stdout), words.map((word) => `<${word}>`).join(''));
  },
  'exits with 127 for a program that is missing': async ({ run }) => {
    assert.equal((await run(['no-such-program'])).exitCode, 127);
  },
  'starts in the folder, and reads and writes its files': async ({ run, dir }) => {
    await writeFile(join(dir, 'a'), 'first\n');
    await run(bash('mkdir sub; cat a - > sub/b'), { stdin: 'second\n' });
    assert.equal(await readFile(join(dir, 'sub/b'), 'utf8'), 'first\nsecond\n');
  },
  "has the given variables, and not the worker's": async ({ run }) => {
    process.env.LONGLOOP_CONFORMANCE = SECRET;
    const { stdout } = await run(['env'], { env: { GIVEN: 'yes' } }).finally(
      () => delete process.env.LONGLOOP_CONFORMANCE,
    );
    assert.match(String(stdout), /^GIVEN=yes$/m);
    assert.ok(!stdout.includes(SECRET));
  },
  'kills a command and its children when the signal aborts': async ({ run, dir }) => {
    const stop = new AbortController();
    const running = run(bash(`(${TICKING}) & ${TICKING}`), {}, { signal: stop.signal });
    const ended = running.then(
      () => true,
      () => true,
    );
    while (!(await ticksIn(dir)))
      assert.ok(!(await Promise.race([ended, sleep(20, false)])), 'the command ended early');
    stop.abort();
    await assert.rejects(running);
    await assertStill(dir);
  },
  'kills a command that has only just started': async ({ run, dir }) => {
    assert.ok((await run(bash(TICKING), { timeout: 1 })).timedOut);
    await assertStill(dir);
  },
  'leaves no process behind when a command ends': async ({ run, dir }) => {
    await run(bash(`command -v setsid && { setsid bash -c '${TICKING}' & (${TICKING}) & }; sleep 0.1`));
    await assertStill(dir);
  },
};

const OF_CONFINED: Checks = {
  'shows the folder at /workspace': async ({ run }) => {
    assert.equal(String((await run(['pwd'])).stdout), '/workspace\n');
  },
  "hides the worker's files, also behind a link": async ({ run, dir, outside }) => {
    await symlink(outside, join(dir, 'link'));
    const paths = [outside, 'link', '../outside'].map((path) => `'${path}'`).join(' ');
    const { stdout } = await run(bash(`for p in ${paths}; do cat "$p/secret"; bash -c 'echo x > "$0/new"' "$p"; done`));
    assert.ok(!stdout.includes(SECRET));
    assert.equal((await readdir(outside)).join(), 'secret');
  },
  'lets a reader change nothing': async ({ run, dir }) => {
    assert.notEqual((await run(bash('echo x > new'), {}, { writable: false })).exitCode, 0);
    assert.equal((await readdir(dir)).join(), '');
  },
  'shows a mount, and keeps it read-only': async ({ run, outside }) => {
    const mounts = [{ source: outside, target: '/given' }];
    assert.equal(String((await run(['cat', '/given/secret'], {}, { mounts })).stdout), SECRET);
    assert.notEqual((await run(bash('echo x > /given/new'), {}, { mounts })).exitCode, 0);
    assert.equal((await readdir(outside)).join(), 'secret');
  },
};

const OF_OFFLINE: Checks = {
  "cannot reach a server on the worker's loopback": async ({ run }) => {
    let connections = 0;
    const server = createServer((socket) => {
      connections += 1;
      socket.destroy();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address() as AddressInfo;
    await run(bash(`curl -s http://127.0.0.1:${port}/; echo x > /dev/tcp/127.0.0.1/${port}`)).finally(() =>
      server.close(),
    );
    assert.equal(connections, 0);
  },
};

async function onBench(sandbox: Sandbox, check: Checks[string]): Promise<void> {
  const root = await realpath(await mkdtemp(join(tmpdir(), 'longloop-sandbox-')));
  const [dir, outside] = [join(root, 'workspace'), join(root, 'outside')];
  try {
    await Promise.all([mkdir(dir), mkdir(outside)]);
    await writeFile(join(outside, 'secret'), SECRET);
    const usual = { dir, writable: true, mounts: [], signal: new AbortController().signal };
    await check({ dir, outside, run: (argv, options, place) => exec(sandbox, { ...usual, ...place }, argv, options) });
  } finally {
    await remove(rawName(root));
  }
}

/** The checks that a sandbox must pass, given what it says of itself. Hand each to your test runner. */
export function sandboxConformance(sandbox: Sandbox): SandboxCheck[] {
  const checks = { ...OF_ALL, ...(sandbox.confined && OF_CONFINED), ...(!sandbox.network && OF_OFFLINE) };
  return Object.entries(checks).map(([name, check]) => ({ name, run: () => onBench(sandbox, check) }));
}
