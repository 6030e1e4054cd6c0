import type { ChildProcess } from 'node:child_process';
import { constants } from 'node:os';
import { z } from 'zod';

export const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Where a confined sandbox shows the workspace. */
export const WORKSPACE_PATH = '/workspace';

export const withoutNul = z.string().regex(/^[^\0]*$/, 'must hold no NUL character');

export const variables = z.record(z.string().regex(/^[^=\0]+$/), withoutNul).default({});

/** Gives a child's exit code as a shell would: 128 plus the signal's number if it was killed. */
export function exitCodeOf(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    child.once('error', reject);
    child.once('exit', (code, signal) => {
      resolve(code ?? 128 + (signal ? constants.signals[signal] : 0));
    });
  });
}

/** Calls `stop` if the signal aborts, or has aborted, before `work` settles. */
export async function stoppable<T>(work: Promise<T>, signal: AbortSignal, stop: () => void): Promise<T> {
  if (signal.aborted) stop();
  signal.addEventListener('abort', stop);
  try {
    return await work;
  } finally {
    signal.removeEventListener('abort', stop);
  }
}
