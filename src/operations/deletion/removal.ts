import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import pMap from 'p-map';
import pTimeout from 'p-timeout';
import { DELETED, DELIVERIES_WORKFLOW, WORK_WORKFLOW } from '../../session/protocol/names.js';
import { deleteWorkflow, describeWorkflow, isOpen, type Execution } from '../../store/executions.js';
import { RunReader } from '../../store/history/run-reader.js';
import { askServer } from '../../store/server-calls.js';
import type { Endpoint } from '../../client/transport/address.js';

// The server deletes an open run at once. It deletes a closed one only after its queue has acknowledged the close, which by
// default it does every 30 s. Until then the request waits in that queue, with growing pauses, and holds up the
// acknowledgement of every later close on its shard. So requests that came one by one would each add half a minute.

export const AT_ONCE = { concurrency: 8 };
const LOOK_MS = 250;
const CANCEL_MS = 3_000;
/** A new request is tried at once, and so need not wait out the pause of the last one. */
const ASK_AGAIN_MS = 2_000;
/** A close that is older than this has most likely been acknowledged. */
const RECENT_MS = 60_000;

/** The removals that each client has asked for and still waits for. */
const removing = new WeakMap<Client, Set<Promise<unknown>>>();

/** Deletes these runs in their order, and says whether the server had finished with them by the deadline. */
export async function removeRuns(endpoint: Endpoint, runs: readonly Execution[], deadline: number): Promise<boolean> {
  const work = runs.filter(({ type, closeTime }) => [WORK_WORKFLOW, DELIVERIES_WORKFLOW].includes(type) && !closeTime);
  await pMap(work, (run) => cancel(endpoint, run), AT_ONCE);

  const others = removing.get(endpoint.client) ?? new Set();
  removing.set(endpoint.client, others);
  // All that come while one removal waits go together once it is done.
  if (runs.some(({ closeTime }) => closeTime && Date.now() - closeTime.getTime() < RECENT_MS))
    await pTimeout(Promise.allSettled(others), { milliseconds: Math.max(1, deadline - Date.now()), message: false });
  const removal = removeAndWait(endpoint, runs, deadline);
  others.add(removal);
  return removal.finally(() => others.delete(removal));
}

async function removeAndWait(endpoint: Endpoint, runs: readonly Execution[], deadline: number): Promise<boolean> {
  for (const batch of [runs.slice(0, -1), runs.slice(-1)]) await pMap(batch, (run) => remove(endpoint, run), AT_ONCE);
  let askedAt = Date.now();
  for (const run of runs) {
    const isGone = async (): Promise<boolean> => {
      if (!(await describeWorkflow(endpoint, run.workflowId, run.runId))) return true;
      if (Date.now() - askedAt >= ASK_AGAIN_MS) askedAt = await remove(endpoint, run).then(Date.now);
      return false;
    };
    if (!(await until(deadline, isGone))) return false;
  }
  return true;
}

function remove(endpoint: Endpoint, { workflowId, runId }: Execution): Promise<void> {
  RunReader.forget(endpoint.client, runId);
  return deleteWorkflow(endpoint, workflowId, runId);
}

/** Ends a session's workflow, so that it writes no more, and gives its last run. */
export async function terminate(endpoint: Endpoint, run: Execution): Promise<Execution> {
  const { workflowId } = run;
  await askServer(endpoint, () => endpoint.client.workflow.getHandle(workflowId).terminate(DELETED)).catch(
    async (error: unknown) => {
      const now = await describeWorkflow(endpoint, workflowId);
      if (now && isOpen(now)) throw error;
    },
  );
  return (await describeWorkflow(endpoint, workflowId)) ?? run;
}

/** Cancels what a wait or a delivery has running, and gives a worker a moment to pass that on. */
async function cancel(endpoint: Endpoint, { workflowId }: Execution): Promise<void> {
  await askServer(endpoint, () => endpoint.client.workflow.getHandle(workflowId).cancel()).catch((error: unknown) => {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  });
  await until(Date.now() + CANCEL_MS, async () => {
    const now = await describeWorkflow(endpoint, workflowId);
    return !now || !isOpen(now);
  });
}

/** Waits until `holds` does, and says whether that happened by the deadline. */
export async function until(deadline: number, holds: () => Promise<boolean>): Promise<boolean> {
  for (let pauseMs = LOOK_MS / 8; !(await holds()); pauseMs = Math.min(2 * pauseMs, LOOK_MS)) {
    if (Date.now() >= deadline) return false;
    await sleep(pauseMs);
  }
  return true;
}
