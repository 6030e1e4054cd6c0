import type { LogRecord } from '../log/entries.js';
import { toolPolicy, type Pin } from './pin.js';

/** The incarnation of a session in whose objects some snapshots are. */
export interface FilesOwner {
  readonly session: string;
  readonly nonce: string;
}

/** What a session knows of its files. A snapshot is a name that only workers and readers can open. */
export interface WorkspaceState {
  readonly snapshot: string;
  /** The files as `setup` left them. Empty after an erasure, when a diff starts from no files. */
  readonly first: string;
  /** For each tool, the files that were shown for its last approved call that succeeded. */
  readonly approved?: readonly (readonly [tool: string, snapshot: string])[];
  /** An erasure has removed the snapshots of the entries before this offset. */
  readonly keptFrom?: number;
  /** Only for a delegate that works on another session's files. */
  readonly owner?: FilesOwner;
}

/** The worker that has a session's folder and its factories' instance. */
export interface Home {
  /** The task queue that only that worker polls. */
  readonly queue: string;
  /** Names the factories' instance there. A session that leaves a worker and comes back gets a new id and instance. */
  readonly id: string;
  /** A factory's tool has been sent there. */
  readonly hasInstance?: true;
}

/** Folds an entry that names a snapshot. */
export function withSnapshot(workspace: WorkspaceState | undefined, record: LogRecord): WorkspaceState | undefined {
  if (record.type === 'workspace')
    return { snapshot: record.snapshot, first: record.first ?? record.snapshot, owner: record.owner };
  if (record.type === 'erased' && record.snapshot)
    return { snapshot: record.snapshot, first: '', keptFrom: record.offset };
  if (record.type === 'forked') return workspace && { ...workspace, owner: undefined };
  return workspace && 'snapshot' in record && record.snapshot ? { ...workspace, snapshot: record.snapshot } : workspace;
}

/** How a tool or a delegate uses the workspace, if it does. */
export function accessOf(pin: Pin | undefined, name: string): 'read' | 'write' | undefined {
  if (!pin?.manifest.workspace) return undefined;
  return toolPolicy(pin, name)?.workspace ?? pin.manifest.workspace.delegates?.find((one) => one.name === name)?.access;
}
