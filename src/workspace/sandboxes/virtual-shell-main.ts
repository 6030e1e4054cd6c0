// The process that interprets one command for `virtualShell`.
import { once } from 'node:events';
import { posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Worker } from 'node:worker_threads';
import { Bash, InMemoryFs, MountableFs, OverlayFs, ReadWriteFs, type IFileSystem } from 'just-bash';
import type { Mount } from '../../definition/loop/workspace.js';
import { WORKSPACE_PATH } from './child.js';
import type { ShellJob } from './virtual-shell.js';

const LARGEST_READ_BYTES = 256 * 1024 * 1024;
/** The interpreter gives its output as text, which would spoil other bytes. A file in its memory keeps them. */
const OUTPUT = '/.output';

/** Reads the job from the worker's pipe, and ends the process when that closes. As a thread, no busy script can delay it. */
const WATCHER = `
const pipe = new (require('node:net').Socket)({ fd: 3 });
require('node:readline').createInterface(pipe).once('line', (line) => require('node:worker_threads').parentPort.postMessage(line));
pipe.on('error', () => {}).on('close', process.kill.bind(process, process.pid, 'SIGKILL'));`;

/** The base class would put the folder's path on this worker in an absolute link, and bend one that leads out back in. */
class WorkspaceFs extends ReadWriteFs {
  override async symlink(target: string, link: string): Promise<void> {
    const folder = posix.join(WORKSPACE_PATH, posix.dirname(link));
    const reached = posix.resolve(folder, target);
    if (!`${reached}/`.startsWith(`${WORKSPACE_PATH}/`)) throw new Error('a link cannot lead out of the workspace');
    await super.symlink(posix.relative(folder, reached) || '.', link);
  }
}

function fileSystemOf({ source: root, writable }: Mount): IFileSystem {
  const options = { root, allowSymlinks: true, maxFileReadSize: LARGEST_READ_BYTES };
  return writable ? new WorkspaceFs(options) : new OverlayFs({ ...options, mountPoint: '/', readOnly: true });
}

function quoted(word: string): string {
  return `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

const watcher = new Worker(WATCHER, { eval: true });
const [[line], stdin] = await Promise.all([once(watcher, 'message') as Promise<[string]>, buffer(process.stdin)]);
watcher.unref();
const { argv, dir, writable, mounts, env } = JSON.parse(line) as ShellJob;

const base = new InMemoryFs();
await base.mkdir('/tmp');
await base.writeFile(OUTPUT, '');
const fs = new MountableFs({
  base,
  mounts: [{ source: dir, target: WORKSPACE_PATH, writable }, ...mounts].map((mount) => ({
    mountPoint: mount.target,
    filesystem: fileSystemOf(mount),
  })),
});
const result = await new Bash({ fs, cwd: WORKSPACE_PATH, env: { HOME: '/tmp', ...env } })
  .exec(`${argv.map(quoted).join(' ')} > ${OUTPUT}`, {
    stdin: stdin.toString('latin1'),
    stdinKind: 'bytes',
    rawScript: true,
  })
  .catch((error: unknown) => ({ stderr: `${String(error)}\n`, exitCode: 1 }));
process.stdout.write(await base.readFileBuffer(OUTPUT));
process.stderr.write(result.stderr);
process.exitCode = result.exitCode;
