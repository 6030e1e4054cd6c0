import { Client } from '@temporalio/client';
import type { WorkerOptions } from '@temporalio/worker';
import type { Build } from '../definition/loop/build.js';
import { noMemoryStore } from '../files/memory/shelf.js';
import type { FileStore } from '../files/store.js';
import { findStore } from '../files/temporal.js';

export async function refuseMemoryWithoutStore(
  { hasMemory }: Build,
  files: FileStore | undefined,
  { connection, namespace }: Pick<WorkerOptions, 'connection' | 'namespace'>,
): Promise<void> {
  if (hasMemory && connection && !(await findStore(new Client({ connection, namespace }), files)))
    throw noMemoryStore();
}
