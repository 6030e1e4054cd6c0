import {
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
  utimesSync,
  type Stats,
} from 'node:fs';
import ignore from 'ignore';
import type { WorkspaceDefinition } from '../../definition/loop/workspace.js';
import { codeOf, onDisk, shownName } from '../names.js';
import type { Pace } from '../pace.js';
import { PATH_BYTES, tooDeep, tooManyBytes, tooManyFiles } from './limits.js';
import { CHUNK_BYTES, WORK, type Manifest, type Node } from './manifest.js';

/** A path in a folder, as the last scan found it. */
export class Spot {
  /** What is there, if it has been read since it last changed. */
  node: Node | undefined = undefined;
  children: Spot[] | undefined = undefined;
  type: Node['type'] | 'other' = 'other';
  mode = 0;
  /** 0 for anything but a file. */
  size = 0;
  mtimeMs = NaN;
  ctimeMs = NaN;
  inode = NaN;
  links = 1;
  isIgnored: boolean | undefined = undefined;

  constructor(
    readonly path: string,
    readonly location: string | Buffer,
  ) {}
}

export interface Scan {
  /** Each folder comes before what is in it. */
  readonly spots: readonly Spot[];
  /** The paths that the patterns leave out. Nothing below them was looked at. */
  readonly ignored: readonly string[];
  /** The folders whose modes kept their owner out. The scan has opened them, and its caller must close them again. */
  readonly opened: readonly Spot[];
  readonly bytes: number;
}

export type Rules = Pick<WorkspaceDefinition, 'ignore' | 'limits'>;

function typeOf(stats: Stats): Spot['type'] {
  if (stats.isFile()) return 'file';
  if (stats.isDirectory()) return 'directory';
  return stats.isSymbolicLink() ? 'link' : 'other';
}

/** Opens a file of the worker's user for reading, whatever its mode. */
function openToRead({ location, mode }: Spot): number {
  const open = (): number => openSync(location, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    return open();
  } catch (error) {
    if (codeOf(error) !== 'EACCES') throw error;
    chmodSync(location, mode | 0o400);
    const descriptor = open();
    chmodSync(location, mode);
    return descriptor;
  }
}

export function* readChunks(spot: Spot): Generator<Buffer> {
  const descriptor = openToRead(spot);
  try {
    for (let position = 0; position < spot.size; position += CHUNK_BYTES) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, spot.size - position));
      if (readSync(descriptor, chunk, 0, chunk.length, position) < chunk.length)
        throw new Error(
          'A file changed while it was being saved. Nothing may write to a workspace after its call has returned.',
        );
      yield chunk;
    }
  } finally {
    closeSync(descriptor);
  }
}

/**
 * Finds what has changed in a folder from the stats of its files, without reading them. No process can set a ctime, but
 * two writes within one tick of the file system's clock leave the same one. So a ctime is remembered only if that clock
 * had already moved past it.
 */
export class Scanner {
  /** Raw. */
  readonly root: string;
  readonly #rules: Rules;
  readonly #ignores: (spot: Spot) => boolean;
  readonly #top: Spot;

  constructor(root: string, rules: Rules) {
    this.root = root;
    this.#rules = rules;
    this.#top = new Spot('', onDisk(root));
    const patterns = ignore({ ignorecase: false, allowRelativePaths: true }).add(rules.ignore);
    this.#ignores = ({ path, type }) =>
      rules.ignore.length > 0 &&
      path.startsWith(`${WORK}/`) &&
      patterns.ignores(shownName(path.slice(WORK.length + 1)) + (type === 'directory' ? '/' : ''));
  }

  /** No pattern leaves out a path that `tracked` has. Rejects with `too_large` past a limit, unless `tracked` is as large. */
  async scan(tracked: Manifest, pace: Pace): Promise<Scan> {
    const { limits } = this.#rules;
    const mostSpots = Math.max(limits.files + 1, tracked.size);
    const now = this.#clock();
    const [spots, ignored, opened]: [Spot[], string[], Spot[]] = [[], [], []];
    let bytes = 0;
    this.#top.children = this.#list(this.#top);
    const left = [...this.#top.children];
    for (let spot = left.pop(); spot; spot = left.pop()) {
      if (spots.length % 64 === 0 && pace.isDue) await pace.rest();
      const hasChanged = this.#look(spot, now);
      if ((spot.isIgnored ??= this.#ignores(spot)) && !tracked.has(spot.path)) {
        // Its listing has not been read, so it must count as changed if it is ever tracked.
        spot.ctimeMs = NaN;
        ignored.push(spot.path);
        continue;
      }
      if (spots.push(spot) > mostSpots) throw tooManyFiles(spots, limits);
      bytes += spot.size;
      if (spot.type !== 'directory') continue;
      if ((spot.mode & 0o700) !== 0o700) {
        chmodSync(spot.location, spot.mode | 0o700);
        opened.push(spot);
      }
      if (hasChanged || !spot.children) spot.children = this.#list(spot);
      for (const child of spot.children) left.push(child);
    }
    return { spots, ignored, opened, bytes };
  }

  /** Refuses a scan that has grown past the limit of bytes. One that was over it already may still shrink. */
  refuseOverLimit({ spots, bytes }: Scan, bytesBefore: number): void {
    const { limits } = this.#rules;
    if (bytes > Math.max(limits.bytes, bytesBefore)) throw tooManyBytes(spots, bytes, limits);
  }

  #clock(): number {
    utimesSync(this.#top.location, new Date(), new Date());
    return lstatSync(this.#top.location).ctimeMs;
  }

  #look(spot: Spot, now: number): boolean {
    const stats = lstatSync(spot.location);
    if (stats.ctimeMs === spot.ctimeMs && stats.ino === spot.inode && stats.mtimeMs === spot.mtimeMs) return false;
    const type = typeOf(stats);
    if (type !== spot.type) [spot.type, spot.children, spot.isIgnored] = [type, undefined, undefined];
    spot.node = undefined;
    spot.mode = stats.mode & 0o7777;
    spot.size = type === 'file' ? stats.size : 0;
    spot.mtimeMs = stats.mtimeMs;
    spot.ctimeMs = stats.ctimeMs < now ? stats.ctimeMs : NaN;
    spot.inode = stats.ino;
    spot.links = stats.nlink;
    return true;
  }

  #list(folder: Spot): Spot[] {
    const known = new Map(folder.children?.map((child) => [child.path, child]));
    return readdirSync(folder.location, 'latin1')
      .reverse()
      .map((name) => {
        const path = folder.path ? `${folder.path}/${name}` : name;
        if (path.length > PATH_BYTES) throw tooDeep(path);
        return known.get(path) ?? new Spot(path, onDisk(`${this.root}/${path}`));
      });
  }
}

export function closeAgain({ opened }: Scan): void {
  for (const { location, mode } of opened.toReversed()) chmodSync(location, mode);
}
