import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { ROOT } from './scratch.js';

export function filesIn(dir: string): number {
  return readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile()).length;
}

export async function copyTree(from: string, to: string): Promise<void> {
  mkdirSync(to, { recursive: true });
  await promisify(execFile)('cp', ['-Rp', `${from}/.`, to]);
}

/** Makes a real tree of about this many files: this project's source, and as many of its packages as fit. */
export async function realTree(dir: string, files: number): Promise<string> {
  const root = fileURLToPath(ROOT);
  await copyTree(join(root, 'src'), join(dir, 'src'));
  let room = files - filesIn(dir);
  for (const entry of readdirSync(join(root, 'node_modules'), { withFileTypes: true })) {
    const from = join(root, 'node_modules', entry.name);
    const count = entry.isDirectory() ? filesIn(from) : 0;
    if (count === 0 || count > room) continue;
    await copyTree(from, join(dir, 'node_modules', entry.name));
    room -= count;
  }
  return dir;
}
