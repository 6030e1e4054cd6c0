import { createHash } from 'node:crypto';
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { findUpSync } from 'find-up-simple';
import { LRUCache } from 'lru-cache';
import which from 'which';
import { z } from 'zod';
import { quoted } from '../definition/fields.js';
import { LongloopError } from '../session/errors.js';

const PACKAGES = '/node_modules';
const SCRIPT = /\.[cm]?js$/;
const packageShape = z.object({ version: z.string() });
const versions = new LRUCache<string, string>({ max: 100 });

/** An agent as it is installed on this worker. */
export interface Program {
  readonly argv: readonly string[];
  /** What a sandbox must show for it to run. */
  readonly paths: readonly string[];
  /** That of its npm package, or else a digest of its file. */
  readonly version: string;
}

/** The worker's own Node, with the libraries that some builds keep beside it. */
export function nodePaths(): string[] {
  return [process.execPath, join(dirname(process.execPath), '../lib')].filter((path) => existsSync(path));
}

/** A program in a package needs the packages around it. */
function rootOf(path: string): string {
  const at = path.indexOf(`${PACKAGES}/`);
  return at < 0 ? path : path.slice(0, at + PACKAGES.length);
}

function versionOf(path: string): string {
  const manifest = rootOf(path) === path ? undefined : findUpSync('package.json', { cwd: dirname(path) });
  const listed = manifest && packageShape.safeParse(JSON.parse(readFileSync(manifest, 'utf8'))).data?.version;
  if (listed) return listed;
  const { ino, ctimeMs } = statSync(path);
  const key = [path, ino, ctimeMs].join();
  const digest = versions.get(key) ?? createHash('sha256').update(readFileSync(path)).digest('hex');
  versions.set(key, digest);
  return digest;
}

/** Finds the command on the PATH. If its first argument is a file, as with `node /opt/agent.js`, that is the agent. */
export function findProgram(command: string, args: readonly string[], install: string): Program {
  const found = which.sync(command, { nothrow: true });
  if (!found)
    throw new LongloopError(
      'tools_unavailable',
      `The agent ${quoted([command])} is not installed on this worker. ${install}`,
    );
  const path = realpathSync(found);
  const [first = '', ...others] = args;
  const script =
    isAbsolute(first) && statSync(first, { throwIfNoEntry: false })?.isFile() ? realpathSync(first) : undefined;
  return {
    // The sandbox's PATH need not have a Node.
    argv: [...(SCRIPT.test(path) ? [process.execPath] : []), path, ...(script ? [script, ...others] : args)],
    paths: [path, ...(script ? [script] : [])].map(rootOf),
    version: versionOf(script ?? path),
  };
}
