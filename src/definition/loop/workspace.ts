import type { Readable, Writable } from 'node:stream';
import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import { callback, durationMs, label } from '../fields.js';

/** A file, folder or socket of the worker's that a command sees at another path. */
export interface Mount {
  readonly source: string;
  readonly target: string;
  readonly writable?: boolean;
}

export interface SandboxCommand {
  /** A program and its arguments. No shell reads them. */
  readonly argv: readonly string[];
  /** The workspace's folder on the worker. The command starts in it. */
  readonly dir: string;
  /** Whether the command may change that folder. */
  readonly writable: boolean;
  readonly mounts: readonly Mount[];
  /** Added to the sandbox's own variables. */
  readonly env: Readonly<Record<string, string>>;
  /** Kills the command and all that it started. */
  readonly signal: AbortSignal;
  /** The command makes sandboxes of its own. */
  readonly nests?: boolean;
}

export interface SandboxProcess {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Gives the exit code, once the command and all that it started have ended. */
  readonly exited: Promise<number>;
  /** The id, on a Linux worker, of a process from which all the command's others descend. A harness needs it. */
  readonly pid?: Promise<number>;
}

/** Runs a workspace's commands. `sandboxConformance` checks one. */
export interface Sandbox {
  /** A name for this kind of sandbox. A session is pinned to it. */
  readonly kind: string;
  /** Whether a command can have an effect outside the workspace. A session is pinned to it. */
  readonly network: boolean;
  /** Whether it hides the worker's files, shows the folder at `/workspace`, and honours `writable` and `mounts`. */
  readonly confined: boolean;
  spawn(command: SandboxCommand): SandboxProcess;
}

export interface ExecOptions {
  readonly stdin?: string | Uint8Array;
  readonly env?: Readonly<Record<string, string>>;
  /** Default: 10 min. The command also ends with its call. */
  readonly timeout?: Duration;
  /** How much is kept of each of the two outputs. Past that, the middle is cut. Default: 64 MB. */
  readonly maxOutputBytes?: number;
}

export interface ExecResult {
  readonly exitCode: number;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
  /** The command was killed at its time limit. */
  readonly timedOut: boolean;
  /** The middle of an output was cut. */
  readonly truncated: boolean;
}

export interface FileInfo {
  /** Relative to the workspace. */
  readonly path: string;
  readonly type: 'file' | 'directory' | 'link';
  readonly mode: number;
  /** In bytes, for a file. Otherwise 0. */
  readonly size: number;
  /** What a link points to. */
  readonly target?: string;
}

/** A session's files during one call. A path is relative to the workspace, and cannot lead out of it. */
export interface Workspace {
  /** The folder on this worker. All that is in it is the model's: run no program there, and follow no link. */
  readonly dir: string;
  read(path: string): Promise<Buffer>;
  /** Creates or replaces a file, and the folders above it. Only for a tool with `workspace: 'write'`. */
  write(path: string, content: string | Uint8Array): Promise<void>;
  /** Lists all that is below a folder, by default the whole workspace. With `recursive: false`, only what is in it. */
  list(path?: string, options?: { readonly recursive?: boolean }): Promise<FileInfo[]>;
  /** Runs a program in the sandbox. It resolves whatever the exit code is. */
  exec(argv: readonly string[], options?: ExecOptions): Promise<ExecResult>;
}

export type WorkspaceAccess = 'read' | 'write';

export interface WorkspaceLimits {
  /** The size of all files together. Default: 2 GB. */
  readonly bytes: number;
  /** The number of files, links and folders. Default: 200,000. */
  readonly files: number;
}

type Setup<Context> = (facts: {
  readonly dir: string;
  readonly context: Context;
  readonly signal: AbortSignal;
}) => unknown;
type Prepare = (facts: Pick<Workspace, 'exec'> & { readonly signal: AbortSignal }) => unknown;

export interface WorkspaceOptions<Context = unknown> {
  readonly sandbox: Sandbox;
  /** Fills the empty folder, on the worker, before the session's first model call. It must leave no credential there. */
  readonly setup?: Setup<Context>;
  /** How long `setup` may take. Default: 30 min. */
  readonly setupTimeout?: Duration;
  /** What snapshots leave out, as the lines of a `.gitignore`. Default: nothing. */
  readonly ignore?: readonly string[];
  /** Rebuilds what `ignore` leaves out, whenever a worker has had to restore the files or roll them back. */
  readonly prepare?: Prepare;
  readonly limits?: Partial<WorkspaceLimits>;
}

export const DEFAULT_WORKSPACE_LIMITS: WorkspaceLimits = { bytes: 2 * 1024 ** 3, files: 200_000 };

const sandboxShape = z.object({ kind: label, network: z.boolean(), confined: z.boolean(), spawn: callback() });

export const workspaceFields = z
  .strictObject({
    sandbox: z.custom<Sandbox>(
      (value) => sandboxShape.safeParse(value).success,
      'expected a sandbox, such as bubblewrap(), virtualShell() or unconfined()',
    ),
    setup: callback<Setup<unknown>>().optional(),
    setupTimeout: durationMs.default(1_800_000),
    ignore: z.array(z.string()).readonly().default([]),
    prepare: callback<Prepare>().optional(),
    limits: z
      .strictObject({
        bytes: z.int().positive().default(DEFAULT_WORKSPACE_LIMITS.bytes),
        files: z.int().positive().default(DEFAULT_WORKSPACE_LIMITS.files),
      })
      .prefault({}),
  })
  .readonly();

/** `WorkspaceOptions`, checked and with their defaults. */
export type WorkspaceDefinition = z.output<typeof workspaceFields>;
