import { lstatSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Launch } from '../definition/loop/harness.js';
import type { Mount, SandboxProcess } from '../definition/loop/workspace.js';
import { nodePaths, type Program } from './program.js';

/** Where a sandbox shows the agent's home. An agent finds its history by paths, so they are the same on every worker. */
export const HOME = '/home/agent';
/** Stands for the gateway's URL in an agent's arguments and variables. */
export const GATEWAY_URL = '{gateway}';
export const SOCKET = 'gateway.sock';
const SOCKET_PATH = `/run/${SOCKET}`;

/** Runs in the sandbox. It joins a port on the loopback to the gateway's socket, and starts the agent once that port is known. */
const FORWARDER = `
const net = require('node:net');
const server = net.createServer((inner) => {
  const outer = net.connect(${JSON.stringify(SOCKET_PATH)});
  for (const [from, to] of [[inner, outer], [outer, inner]]) from.on('error', () => to.destroy()).pipe(to);
});
server.listen(0, '127.0.0.1', () => {
  const fill = (text) => text.replaceAll(${JSON.stringify(GATEWAY_URL)}, 'http://127.0.0.1:' + server.address().port);
  const [program, ...args] = process.argv.slice(1).map(fill);
  const env = Object.fromEntries(Object.entries(process.env).map(([name, value]) => [name, fill(value)]));
  require('node:child_process')
    .spawn(program, args, { env, stdio: 'inherit' })
    .on('exit', (code, signal) => process.exit(code ?? 128 + require('node:os').constants.signals[signal]));
});`;

/** How an agent is started. */
export interface Recipe {
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Files that it can only read, by their paths in the sandbox. A path that ends in a slash is an empty folder. */
  readonly files: Readonly<Record<string, string>>;
  /** Symbolic links in its home, each beside one of `files`, and what they lead to. */
  readonly links?: Readonly<Record<string, string>>;
  /** It makes sandboxes of its own. */
  readonly nests?: boolean;
  /** The agent's own options for a session, which ACP carries as `_meta`. */
  readonly meta?: Readonly<Record<string, unknown>>;
}

/** The model may have put a link where a mount goes, and the sandbox would follow it. */
function makePlain(path: string, isFolder: boolean): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (isFolder ? stats?.isDirectory() : stats?.isFile()) return;
  rmSync(path, { recursive: true, force: true });
  if (isFolder) mkdirSync(path);
  else writeFileSync(path, '');
}

/** A folder above such a file in the home is a mount too, so that it cannot be moved aside and replaced. */
function settingsMounts({ home, scratch }: Launch, files: Recipe['files']): Mount[] {
  const above = new Map<string, Mount>();
  const pinFolder = (target: string): void => {
    if (target === HOME || above.has(target)) return;
    pinFolder(dirname(target));
    const source = join(home, relative(HOME, target));
    makePlain(source, true);
    above.set(target, { source, target, writable: true });
  };
  const own = Object.entries(files).map(([target, text], index) => {
    const [source, isFolder] = [join(scratch, String(index)), target.endsWith('/')];
    if (isFolder) mkdirSync(source);
    else writeFileSync(source, text);
    if (target.startsWith(`${HOME}/`)) {
      pinFolder(dirname(target));
      makePlain(join(home, relative(HOME, target)), isFolder);
    }
    return { source, target };
  });
  return [...above.values(), ...own];
}

/** Starts an agent in the session's sandbox. With `hasGateway`, that must be listening in `scratch` already. */
export function spawnAgent(
  launch: Launch,
  program: Program,
  recipe: Recipe,
  hasGateway: boolean,
  signal: AbortSignal,
): SandboxProcess {
  const { sandbox, dir, home, scratch } = launch;
  const mounts = [
    ...[...new Set([...nodePaths(), ...program.paths])].map((path) => ({ source: path, target: path })),
    ...launch.mounts,
    { source: home, target: HOME, writable: true },
    ...settingsMounts(launch, recipe.files),
    ...(hasGateway ? [{ source: join(scratch, SOCKET), target: SOCKET_PATH }] : []),
  ];
  for (const [path, target] of Object.entries(recipe.links ?? {})) {
    const link = join(home, relative(HOME, path));
    rmSync(link, { recursive: true, force: true });
    symlinkSync(target, link);
  }
  const argv = [...(hasGateway ? [process.execPath, '--eval', FORWARDER, '--'] : []), ...program.argv];
  return sandbox.spawn({
    argv,
    dir,
    writable: true,
    mounts,
    env: { HOME, ...recipe.env },
    nests: recipe.nests,
    signal,
  });
}
