import { spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { parseDefinition } from '../../definition/fields.js';
import type { Sandbox, SandboxCommand, SandboxProcess } from '../../definition/loop/workspace.js';
import { exitCodeOf, stoppable, variables } from './child.js';

export interface VirtualShellOptions {
  /** Variables for every command. Commands get none of the worker's. */
  readonly env?: Readonly<Record<string, string>>;
}

/** What the interpreter's process is told, as one line of JSON. */
export type ShellJob = Omit<SandboxCommand, 'signal'>;

/** The interpreter has a process of its own, since a busy script would block the worker and could not be stopped. */
function start({ signal, ...job }: SandboxCommand): SandboxProcess {
  // It is found by the package's own name, so that code run from source finds the compiled file too.
  const main = join(
    dirname(createRequire(import.meta.url).resolve('longloop/workspace')),
    'sandboxes/virtual-shell-main.js',
  );
  const child = spawn(process.execPath, [main], { env: {}, detached: true, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  const exit = exitCodeOf(child);
  (child.stdio[3] as Duplex)
    .on('error', () => undefined)
    .resume()
    .write(`${JSON.stringify(job satisfies ShellJob)}\n`);
  const exited = stoppable(exit, signal, () => child.kill('SIGKILL'));
  return { stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, exited };
}

/** A bash interpreter written in JavaScript, with the usual text tools. It runs no native program and has no network. */
export function virtualShell(options: VirtualShellOptions = {}): Sandbox {
  const { env } = parseDefinition('virtual shell', z.strictObject({ env: variables }), options);
  return Object.freeze<Sandbox>({
    kind: 'virtualShell',
    network: false,
    confined: true,
    spawn: (command) => start({ ...command, env: { ...env, ...command.env } }),
  });
}
