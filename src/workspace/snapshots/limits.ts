import type { WorkspaceLimits } from '../../definition/loop/workspace.js';
import { LongloopError } from '../../session/errors.js';
import { parentOf, printable, shownName } from '../names.js';
import { WORK } from './manifest.js';

/** Half of what Linux allows, which leaves room for the folder's own path on any worker. */
export const PATH_BYTES = 2_048;

interface Sized {
  readonly path: string;
  readonly size: number;
}

/** A path of a snapshot as the model knows it. */
export function spoken(path: string): string {
  return printable(shownName(path.startsWith(`${WORK}/`) ? path.slice(WORK.length + 1) : path));
}

function amount(bytes: number): string {
  return bytes < 1024 ** 2 ? `${bytes} bytes` : `${Math.round(bytes / 1024 ** 2)} MB`;
}

/** Names the file or folder that holds the most. It looks inside a folder if one thing there holds over half of it. */
function heaviest(found: readonly Sized[], weigh: (one: Sized) => number): [string, number] {
  const weights = new Map<string, number>();
  const heaviestIn = new Map<string, [string, number]>();
  // A folder comes before what is in it, so backwards each weight is complete when its turn comes.
  for (const one of found.toReversed()) {
    const [weight, parent] = [(weights.get(one.path) ?? 0) + weigh(one), parentOf(one.path)];
    weights.set(parent, (weights.get(parent) ?? 0) + weight);
    if (weight > (heaviestIn.get(parent)?.[1] ?? 0)) heaviestIn.set(parent, [one.path, weight]);
  }
  let top = heaviestIn.get(WORK) ?? [WORK, 0];
  for (let next = heaviestIn.get(top[0]); next && next[1] * 2 > top[1]; next = heaviestIn.get(top[0])) top = next;
  return top;
}

export function tooManyBytes(found: readonly Sized[], bytes: number, limits: WorkspaceLimits): LongloopError {
  const [path, most] = heaviest(found, ({ size }) => size);
  const cause = `The workspace would hold ${amount(bytes)}, and its limit is ${amount(limits.bytes)}.`;
  return new LongloopError('too_large', `${cause} The largest part is ${spoken(path)}, with ${amount(most)}.`);
}

export function tooManyFiles(found: readonly Sized[], limits: WorkspaceLimits): LongloopError {
  const [path, most] = heaviest(found, () => 1);
  const cause = `The workspace would hold more than its limit of ${limits.files} files and folders.`;
  return new LongloopError('too_large', most > 1 ? `${cause} At least ${most} are in ${spoken(path)}.` : cause);
}

export function tooDeep(path: string): LongloopError {
  const start = spoken(path.slice(0, 100));
  return new LongloopError(
    'too_large',
    `A path is longer than the limit of ${PATH_BYTES} bytes. It starts with ${start}.`,
  );
}
