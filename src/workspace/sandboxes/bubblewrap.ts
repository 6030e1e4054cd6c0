import { spawn } from 'node:child_process';
import { isAbsolute } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { json } from 'node:stream/consumers';
import which from 'which';
import { z } from 'zod';
import { parseDefinition } from '../../definition/fields.js';
import type { Sandbox, SandboxCommand, SandboxProcess } from '../../definition/loop/workspace.js';
import { exitCodeOf, stoppable, SYSTEM_PATH, variables, withoutNul, WORKSPACE_PATH } from './child.js';

export interface BubblewrapOptions {
  /** Gives commands the worker's network, its loopback included. Default: false. */
  readonly network?: boolean;
  /** Folders and files of the worker's that commands can read, besides the system's programs and libraries. */
  readonly readOnly?: readonly string[];
  /** Variables for every command. Commands get none of the worker's. */
  readonly env?: Readonly<Record<string, string>>;
}

const optionFields = z.strictObject({
  network: z.boolean().default(false),
  readOnly: z.array(withoutNul.refine(isAbsolute, 'expected an absolute path')).default([]),
  env: variables,
});
type Options = z.output<typeof optionFields>;

const PROGRAM_FOLDERS = ['bin', 'sbin', 'lib', 'lib32', 'lib64', 'libexec', 'include', 'share'];
/** Not the whole of /usr or /etc, where applications and their secrets are often kept. */
const SYSTEM = [
  ...['', '/usr', '/usr/local'].flatMap((prefix) => PROGRAM_FOLDERS.map((name) => `${prefix}/${name}`)),
  ...['alternatives', 'ld.so.cache', 'passwd', 'group', 'nsswitch.conf'].map((name) => `/etc/${name}`),
];
const FOR_NETWORK = ['resolv.conf', 'hosts', 'ssl/certs', 'pki/tls/certs', 'pki/ca-trust'].map(
  (name) => `/etc/${name}`,
);
const NOBODY = '65534';
const LOCAL_HOSTS = '127.0.0.1 localhost\n::1 localhost\n';

const [ARGUMENTS_FD, INFO_FD, HOSTS_FD] = [3, 4, 5];

/**
 * This shell is the first process of the sandbox. The kernel kills all the others when it ends, and reports its end only
 * after theirs.
 */
const INIT = ['/bin/sh', '-c', '(exec "$@"); exit $?', 'sh'];

function argumentsFor({ network, readOnly, env }: Options, command: SandboxCommand): string[] {
  const mounts = [{ source: command.dir, target: WORKSPACE_PATH, writable: command.writable }, ...command.mounts];
  const environment = { PATH: SYSTEM_PATH, HOME: '/tmp', LANG: 'C.UTF-8', ...env, ...command.env };
  return [
    ['--unshare-all', '--die-with-parent', '--new-session', '--as-pid-1'],
    ['--cap-drop', 'ALL', '--hostname', 'sandbox', '--info-fd', String(INFO_FD)],
    // Root without capabilities cannot make a user namespace. The files still belong to the worker's user.
    command.nests && process.getuid?.() === 0 ? ['--uid', NOBODY, '--gid', NOBODY] : [],
    network ? ['--share-net'] : ['--ro-bind-data', String(HOSTS_FD), '/etc/hosts'],
    ...[...SYSTEM, ...(network ? FOR_NETWORK : [])].map((path) => ['--ro-bind-try', path, path]),
    ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp'],
    ...readOnly.map((path) => ['--ro-bind', path, path]),
    ...mounts.map(({ source, target, writable }) => [writable ? '--bind' : '--ro-bind', source, target]),
    ['--remount-ro', '/', '--chdir', WORKSPACE_PATH],
    ...Object.entries(environment).map(([name, value]) => ['--setenv', name, value]),
  ].flat();
}

function start(program: string, options: Options, command: SandboxCommand): SandboxProcess {
  // The options go through a pipe, so that no list of processes shows the variables.
  const child = spawn(program, ['--args', String(ARGUMENTS_FD), '--', ...INIT, ...command.argv], {
    env: {},
    cwd: '/',
    // A Ctrl-C in the worker's terminal must let running calls finish.
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe', 'pipe', options.network ? 'ignore' : 'pipe'],
  });
  const exited = exitCodeOf(child);
  const pipes = child.stdio as unknown as [Writable, Readable, Readable, Writable, Readable, Writable | null];
  const [stdin, stdout, stderr, args, info, hosts] = pipes;
  args.on('error', () => undefined).end(argumentsFor(options, command).join('\0') + '\0');
  hosts?.on('error', () => undefined).end(LOCAL_HOSTS);

  const init = json(info).then((facts) => z.object({ 'child-pid': z.int().positive() }).parse(facts)['child-pid']);
  init.catch(() => undefined);
  const kill = (): void => {
    init.then((pid) => child.exitCode === null && process.kill(pid, 'SIGKILL')).catch(() => child.kill('SIGKILL'));
  };
  return { stdin, stdout, stderr, pid: init, exited: stoppable(exited, command.signal, kill) };
}

/** A Linux sandbox in which a command sees its workspace, the system's programs, and nothing else unless asked. */
export function bubblewrap(options: BubblewrapOptions = {}): Sandbox {
  const parsed = parseDefinition('bubblewrap sandbox', optionFields, options);
  let program: string | null = null;
  return Object.freeze<Sandbox>({
    kind: 'bubblewrap',
    network: parsed.network,
    confined: true,
    spawn(command) {
      program ??= which.sync('bwrap', { nothrow: true });
      if (program) return start(program, parsed, command);
      throw new Error('There is no bwrap on the PATH. Install bubblewrap, as with `apt-get install bubblewrap`.');
    },
  });
}
