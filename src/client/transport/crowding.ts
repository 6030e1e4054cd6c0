import { setTimeout as sleep } from 'node:timers/promises';
import type { Line } from '../../store/line.js';
import { askServer } from '../../store/server-calls.js';
import { describe, handleOf, type Address } from './address.js';
import { LOOK_MS } from './workers.js';

// The server allows a workflow ten updates in flight. When it refuses an eleventh, it also forgets the other ten, and the
// workflow task that carries them, which it had only in memory. The worker must then replay the run. If the next refusal
// comes before the replay has ended, that work is lost too, and so on for as long as callers retry.
//
// So a process keeps to a `Line`, which leaves room for others. Many processes can still be too many. The cure for that is
// a signal, since it makes the server store the task, which then outlasts any refusal.

/** The session has no handler for this signal, and only counts it. */
const KEEP_TASK = 'longloop.keepTask';
const LOOK_AFTER_MS = { first: 500, longest: 4_000 };

/** Looks after an update until `answered` aborts. `isTurnedAway` says whether the server is without it. */
export async function seeThroughCrowd(
  address: Address,
  line: Line,
  isTurnedAway: () => Promise<boolean>,
  answered: AbortSignal,
): Promise<never> {
  const server = { client: address.endpoint.client, timeoutMs: LOOK_MS };
  const keepTask = async (): Promise<void> => {
    // With no worker at work there is no task to save, and signals would only pile up.
    if (!(await isTurnedAway()) || !(await describe(address, LOOK_MS))?.raw.pendingWorkflowTask?.startedTime) return;
    line.width = 1;
    if (!answered.aborted) await askServer(server, () => handleOf(address).signal(KEEP_TASK));
  };
  for (let pauseMs = LOOK_AFTER_MS.first; ; pauseMs = Math.min(1.5 * pauseMs, LOOK_AFTER_MS.longest)) {
    await sleep(pauseMs * (0.5 + Math.random()), undefined, { signal: answered });
    await keepTask().catch(() => undefined);
  }
}
