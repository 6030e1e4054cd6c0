import { Client } from '@temporalio/client';
import { Runtime, type WorkerOptions } from '@temporalio/worker';
import { z } from 'zod';
import { WaitingAgents } from '../../activities/agents.js';
import { Bindings } from '../../activities/bindings.js';
import type { Host } from '../../activities/host.js';
import type { Build } from '../definition/loop/build.js';
import type { FileStore } from '../files/store.js';
import { findStore } from '../files/temporal.js';
import { errorText } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';
import { Folders, MOST_FOLDERS, type WorkspaceCacheOptions } from '../workspace/folders.js';

export const workspaceCacheFields = z
  .strictObject({ directory: z.string().min(1).optional(), cacheBytes: z.int().positive().optional() })
  .default({});

function warn(error: unknown): void {
  Runtime.instance().logger.warn("A copy of a session's workspace could not be removed", { error: errorText(error) });
}

/** Opens the cache of folders, if any loop has a workspace. It refuses a worker that has no store, or whose sandbox does not work. */
export async function openWorkspaces(
  { workspaces }: Build,
  files: FileStore | undefined,
  cache: WorkspaceCacheOptions,
  { connection, namespace }: Pick<WorkerOptions, 'connection' | 'namespace'>,
): Promise<Host['workspaces']> {
  if (workspaces.length === 0) return undefined;
  if (connection && !(await findStore(new Client({ connection, namespace }), files))) {
    const wayOut =
      "Give the worker one as `files`, such as directoryStore(path) of 'longloop/files', or the CLI as --files.";
    throw new LongloopError(
      'no_store',
      `A loop has a workspace, which needs a file store that all workers share. ${wayOut}`,
    );
  }
  const folders = await Folders.open(cache, warn);
  try {
    for (const sandbox of new Set(workspaces.map((workspace) => workspace.sandbox)))
      await folders.refuseBroken(sandbox);
  } catch (error) {
    await folders.close();
    throw error;
  }
  return { folders, watched: new Bindings(MOST_FOLDERS, warn), agents: new WaitingAgents() };
}
