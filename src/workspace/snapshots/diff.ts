import { isUtf8 } from 'node:buffer';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { pMapIterable } from 'p-map';
import type { FileInfo } from '../../definition/loop/workspace.js';
import { printable, shownName } from '../names.js';
import { Pace } from '../pace.js';
import { areAlike, chunksOf, haveSameContent, sizeOf, WORK, type Manifest, type Node } from './manifest.js';
import { AT_ONCE, type SnapshotStore } from './store.js';

/** How one path differs between two snapshots. */
export interface FileChange {
  readonly path: string;
  readonly change: 'added' | 'modified' | 'deleted';
  readonly before?: FileInfo;
  readonly after?: FileInfo;
  /** A unified diff, if the contents differ and can be shown. */
  readonly patch?: string;
  /** Why contents that differ have no patch. */
  readonly omitted?: 'binary' | 'too_large';
}

const LARGEST_FILE_BYTES = 4 * 1024 * 1024;
/** The time that a diff takes grows with the square of this. Past it, a patch replaces all lines. */
const MOST_EDITS = 2_000;

export function isInWorkspace(path: string): boolean {
  return path.startsWith(`${WORK}/`);
}

export function infoOf(raw: string, node: Node): FileInfo {
  const path = shownName(raw.slice(WORK.length + 1));
  if (node.type === 'link') return { path, type: 'link', mode: 0o777, size: 0, target: shownName(node.target) };
  return { path, type: node.type, mode: node.mode, size: sizeOf(node) };
}

function replacingAll(from: string, to: string, was: string, now: string): string {
  const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const [gone, come] = [linesOf(was), linesOf(now)];
  const marked = (sign: string, lines: string[]): string =>
    lines.map((line) => sign + (line.endsWith('\n') ? line : `${line}\n\\ No newline at end of file\n`)).join('');
  const range = ({ length }: string[]): string => `${Math.min(1, length)},${length}`;
  return `--- ${from}\n+++ ${to}\n@@ -${range(gone)} +${range(come)} @@\n${marked('-', gone)}${marked('+', come)}`;
}

function patchOf({ path, before, after }: FileChange, was: Buffer, now: Buffer): Pick<FileChange, 'patch' | 'omitted'> {
  if ([was, now].some((bytes) => bytes.includes(0) || !isUtf8(bytes))) return { omitted: 'binary' };
  const from = before?.type === 'file' ? printable(`a/${path}`) : '/dev/null';
  const to = after?.type === 'file' ? printable(`b/${path}`) : '/dev/null';
  const texts = [was.toString(), now.toString()] as const;
  const options = { context: 3, maxEditLength: MOST_EDITS, headerOptions: FILE_HEADERS_ONLY };
  const patch = texts.includes('') ? undefined : createTwoFilesPatch(from, to, ...texts, undefined, undefined, options);
  return { patch: patch ?? replacingAll(from, to, ...texts) };
}

/** Lists every path that differs. Patches are added in order, until they take `patchBytes`. What is in `.git` comes last. */
export async function diff(
  store: SnapshotStore,
  was: Manifest,
  now: Manifest,
  patchBytes: number,
): Promise<FileChange[]> {
  const rank = (path: string): string => `${Number(/\/\.git(?:\/|$)/.test(path))}${path}`;
  const paths = [...new Set([...was.keys(), ...now.keys()])]
    .filter((path) => isInWorkspace(path) && !areAlike(was.get(path), now.get(path)))
    .map(rank)
    .sort()
    .map((ranked) => ranked.slice(1));

  let room = patchBytes;
  const fetch = async (raw: string): Promise<[FileChange, Buffer[]?]> => {
    const nodes = [was.get(raw), now.get(raw)] as const;
    const [before, after] = nodes.map((node) => node && infoOf(raw, node));
    const kind = before && after ? 'modified' : before ? 'deleted' : 'added';
    const change = {
      path: (after ?? before)?.path ?? '',
      change: kind,
      ...(before && { before }),
      ...(after && { after }),
    } as const;
    if (haveSameContent(...nodes)) return [change];
    if (room <= 0 || nodes.some((node) => sizeOf(node) > LARGEST_FILE_BYTES))
      return [{ ...change, omitted: 'too_large' }];
    return [change, await Promise.all(nodes.map((node) => store.read(chunksOf(node))))];
  };
  const changes: FileChange[] = [];
  const pace = new Pace();
  for await (const [change, [before, after] = []] of pMapIterable(paths, fetch, { concurrency: AT_ONCE })) {
    if (pace.isDue) await pace.rest();
    const shown = before && after ? patchOf(change, before, after) : {};
    const length = shown.patch?.length ?? 0;
    changes.push({ ...change, ...(length > 0 && length > room ? { omitted: 'too_large' } : shown) });
    room -= length;
  }
  return changes;
}
