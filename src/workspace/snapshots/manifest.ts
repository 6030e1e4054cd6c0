import { createHash } from 'node:crypto';

/** The folder of a snapshot that is the workspace. Other folders may stand beside it, and are kept with it. */
export const WORK = 'workspace';

/** A file is hashed and stored in chunks of this size, so that a large one is never in memory whole. */
export const CHUNK_BYTES = 1024 * 1024;

/** A stored object that holds chunks. It has no name until it has been stored. */
export interface Pack {
  name: string;
}

export interface Chunk {
  readonly hash: string;
  readonly size: number;
  readonly pack: Pack;
  readonly offset: number;
}

export interface FileNode {
  readonly type: 'file';
  readonly mode: number;
  /** In whole milliseconds. Build tools go by it. */
  readonly mtime: number;
  readonly chunks: readonly Chunk[];
}

export type Node =
  | FileNode
  | { readonly type: 'directory'; readonly mode: number }
  /** The target is raw. */
  | { readonly type: 'link'; readonly target: string };

/** All that is in a folder, by raw path. */
export type Manifest = ReadonlyMap<string, Node>;

/** One stored step of a snapshot: the paths that differ from the layers below it. */
export interface Layer {
  readonly name: string;
  /** How many commits there have been since the base, which has 0. */
  readonly number: number;
  /** Empty for the base. */
  readonly paths: readonly string[];
}

export interface Snapshot {
  /** The name of its top layer, by which a log refers to it. */
  readonly name: string;
  readonly manifest: Manifest;
  /** From the base up. */
  readonly layers: readonly Layer[];
}

/** What comes before a session's first snapshot. */
export const NOTHING: Snapshot = { name: '', manifest: new Map(), layers: [] };

export function hashOf(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('base64url');
}

export function sizeOf(node: Node | undefined): number {
  return node?.type === 'file' ? node.chunks.reduce((sum, { size }) => sum + size, 0) : 0;
}

export function chunksOf(node: Node | undefined): readonly Chunk[] {
  return node?.type === 'file' ? node.chunks : [];
}

export function haveSameContent(a: Node | undefined, b: Node | undefined): boolean {
  const [these, those] = [chunksOf(a), chunksOf(b)];
  return these.length === those.length && these.every(({ hash }, index) => hash === those[index]?.hash);
}

/** True if the two differ in nothing but the time of a file, and where its chunks are stored. */
export function areAlike(a: Node | undefined, b: Node | undefined): boolean {
  if (a === b || !a || !b) return a === b;
  if (a.type === 'link' || b.type === 'link') return a.type === 'link' && b.type === 'link' && a.target === b.target;
  return a.type === b.type && a.mode === b.mode && haveSameContent(a, b);
}

export function areSame(a: Node | undefined, b: Node | undefined): boolean {
  return areAlike(a, b) && (a?.type !== 'file' || a.mtime === (b as FileNode).mtime);
}
