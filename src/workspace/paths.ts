import { lstatSync, readlinkSync } from 'node:fs';
import type { Mount } from '../definition/loop/workspace.js';
import { LongloopError } from '../session/errors.js';
import { codeOf, onDisk, printable, rawName } from './names.js';

const MOST_LINKS = 40;

const PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder, not a file',
  ENOTDIR: 'is not a folder, or is below something that is not',
  EEXIST: 'is below something that is not a folder',
  EACCES: 'has a mode that forbids this, or is in a folder that has',
  ENAMETOOLONG: 'is too long a name',
  ENXIO: 'is not a regular file',
};

export function badPath(path: string, problem: string): LongloopError {
  return new LongloopError('invalid_input', `${printable(path)} ${problem}.`);
}

/** Rewords an error of the file system, whose own message names the folder on the worker. */
export function reworded(path: string, error: unknown): unknown {
  const problem = PROBLEMS[codeOf(error) ?? ''];
  if (!problem) return error;
  return new LongloopError(
    codeOf(error) === 'ENOENT' ? 'not_found' : 'invalid_input',
    `${printable(path)} ${problem}.`,
  );
}

export interface Resolved {
  readonly mount: Mount;
  /** Raw, below the mount, and with no link in it. Empty for the mount itself. */
  readonly path: string;
  /** The same path on the worker, raw. */
  readonly location: string;
}

function inMounts(segments: readonly string[], mounts: readonly Mount[]): Resolved | undefined {
  const whole = `/${segments.join('/')}`;
  const mount = mounts.find(({ target }) => `${whole}/`.startsWith(`${rawName(target)}/`));
  const rest = mount ? whole.slice(rawName(mount.target).length) : '';
  return mount && { mount, path: rest.slice(1), location: rawName(mount.source) + rest };
}

/**
 * Finds what a path means to a command that sees these mounts and starts in the first. Links are read and resolved here,
 * and never by the kernel, so none can lead to a file of the worker's. Nothing may change the folder meanwhile.
 */
export function resolve(path: string, mounts: readonly [Mount, ...Mount[]]): Resolved {
  if (path.includes('\0')) throw badPath(path, 'is not a path');
  const left = rawName(path.startsWith('/') ? path : `${mounts[0].target}/${path}`).split('/');
  const segments: string[] = [];
  let links = 0;
  for (let name = left.shift(); name !== undefined; name = left.shift()) {
    if (name === '..') segments.pop();
    if (['', '.', '..'].includes(name)) continue;
    segments.push(name);
    const { location } = inMounts(segments, mounts) ?? {};
    if (!location || !lstatSync(onDisk(location), { throwIfNoEntry: false })?.isSymbolicLink()) continue;
    if ((links += 1) > MOST_LINKS) throw badPath(path, 'is a link that leads in a circle');
    const target = readlinkSync(onDisk(location), 'latin1');
    segments.length = target.startsWith('/') ? 0 : segments.length - 1;
    left.unshift(...target.split('/'));
  }
  const resolved = inMounts(segments, mounts);
  if (resolved) return resolved;
  throw badPath(path, `${links > 0 ? 'leads by a link to' : 'is'} outside the workspace. Give a path inside it`);
}
