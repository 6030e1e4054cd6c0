import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { ROOT } from './scratch.js';

const run = promisify(execFile);

export const PEER = new URL('bench/peer/', ROOT);

export async function nodeVersion(node: string): Promise<string> {
  return (await run(node, ['--print', 'process.versions.node'])).stdout.trim();
}

async function suitsPeer(node: string): Promise<boolean> {
  return (await nodeVersion(node)).localeCompare('22.12.0', 'en', { numeric: true }) >= 0;
}

/** The Node of every worker: `BENCH_NODE`, the running one if the peer can use it, or one from conda-forge. */
export async function findNode(): Promise<string> {
  const named = process.env.BENCH_NODE;
  if (named) {
    const node = await which(named, { nothrow: true });
    if (node && (await suitsPeer(node))) return resolve(node);
    throw new Error(`BENCH_NODE is ${named}, which is not Node 22.12 or later. Fix or unset it.`);
  }
  if (await suitsPeer(process.execPath)) return process.execPath;

  const prefix = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'longloop', 'node-22');
  const cached = join(prefix, 'bin', 'node');
  if (existsSync(cached)) return cached;
  if (!(await which('micromamba', { nothrow: true }))) {
    throw new Error('The benchmark needs Node 22.12 or later. Set BENCH_NODE to one, or install micromamba.');
  }
  console.error(`Installing Node 22 in ${prefix}. This happens once.`);
  const source = ['--override-channels', '--channel', 'conda-forge'];
  await run('micromamba', ['create', '--yes', '--quiet', '--prefix', prefix, ...source, 'nodejs=22']);
  return cached;
}

export async function installPeer(node: string): Promise<void> {
  const options = { cwd: PEER, env: { ...process.env, PATH: [dirname(node), process.env.PATH].join(delimiter) } };
  await run('npm', ['ls'], options).catch(() => {
    console.error("Installing the peer's dependencies in bench/peer.");
    return run('npm', ['ci', '--ignore-scripts'], options);
  });
}
