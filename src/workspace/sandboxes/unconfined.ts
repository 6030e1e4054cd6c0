import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { parseDefinition } from '../../definition/fields.js';
import type { Sandbox, SandboxCommand, SandboxProcess } from '../../definition/loop/workspace.js';
import { exitCodeOf, stoppable, SYSTEM_PATH, variables } from './child.js';

export interface UnconfinedOptions {
  /** Variables for every command. Of the worker's, commands get only `PATH` and `HOME`. */
  readonly env?: Readonly<Record<string, string>>;
}

/**
 * Runs a command beside a watcher, which waits for the worker's end of a pipe to close, as it also does when the worker is
 * killed. The watcher then kills the processes that inherited the command's mark, where /proc shows them, and the group.
 */
const WATCHED = `
mark="LONGLOOP_COMMAND=$1"; shift
(
  trap '' TERM INT HUP; PATH=${SYSTEM_PATH}; read -r _ <&3
  while marked=$(grep -lsF "$mark" /proc/[0-9]*/environ); [ -n "$marked" ]; do
    for path in $marked; do path=\${path#/proc/}; kill -KILL "\${path%/environ}"; done
  done
  kill -KILL 0
) </dev/null >/dev/null 2>&1 &
export "$mark"; exec "$@" 3<&-`;

function start(env: Readonly<Record<string, string>>, command: SandboxCommand): SandboxProcess {
  const { PATH = SYSTEM_PATH, HOME } = process.env;
  const child = spawn('/bin/sh', ['-c', WATCHED, 'sh', randomUUID(), ...command.argv], {
    cwd: command.dir,
    env: { PATH, HOME, LANG: 'C.UTF-8', ...env, ...command.env },
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
  });
  const exit = exitCodeOf(child);
  const lifeline = (child.stdio[3] as Duplex).on('error', () => undefined).resume();
  const watcherEnded = new Promise((resolve) => lifeline.once('close', resolve));
  const kill = (): void => {
    child.kill('SIGKILL');
  };
  const exited = stoppable(exit, command.signal, kill).then(async (code) => {
    lifeline.end();
    await watcherEnded;
    return code;
  });
  return { stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, exited };
}

/** No sandbox: a command can do all that the worker's user can. It is for a worker that is itself disposable. */
export function unconfined(options: UnconfinedOptions = {}): Sandbox {
  const { env } = parseDefinition('unconfined sandbox', z.strictObject({ env: variables }), options);
  return Object.freeze<Sandbox>({
    kind: 'unconfined',
    network: true,
    confined: false,
    spawn: (command) => start(env, command),
  });
}
