import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowExecutionDescription } from '@temporalio/client';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { isOpen } from '../../store/executions.js';
import { RunReader } from '../../store/history/run-reader.js';
import { timestampMs } from '../../store/server-calls.js';
import { Registry, SharedWork } from '../../store/sharing.js';
import { describe, type Address } from '../transport/address.js';
import { hasCode, notASessionError, notFoundError } from '../transport/failures.js';

interface CurrentRun {
  readonly run: WorkflowExecutionDescription;
  readonly reader: RunReader;
}

/** A workflow task that is younger than this is about to end, so a read waits to show what it brings. */
const FRESH_TASK_MS = 2_000;
const LOOK_AGAIN_MS = 20;

const unsent = new Registry<SharedWork<CurrentRun>>();

/** Finds a session's current run and reads its history. Callers that come before the first request is sent share it. */
export function currentRun(address: Address, signal?: AbortSignal): Promise<CurrentRun> {
  const { client } = address.endpoint;
  const key = `${address.endpoint.timeoutMs} ${address.id}`;
  const shared = unsent.find(client, key);
  if (shared?.isRunning) return shared.join(signal);
  const sending = nextTurn();
  const work = new SharedWork((abandoned) => sending.then(() => readSettled(address, abandoned)));
  void sending.then(unsent.hold(client, key, () => work).release);
  return work.join(signal);
}

/**
 * A signal that the server has just taken shows only after a workflow task, and after two if it came during one. So that
 * its sender reads what it did, this waits for those two, if a worker takes them promptly.
 */
async function readSettled(address: Address, signal: AbortSignal): Promise<CurrentRun> {
  const [since, tasks] = [Date.now(), new Set<number>()];
  for (;;) {
    const current = await read(address, signal);
    const task = current.run.raw.pendingWorkflowTask;
    const scheduledAt = timestampMs(task?.scheduledTime) ?? 0;
    tasks.add(scheduledAt);
    const mayBringSignal = current.reader.fold.hasUnreadInput || (tasks.size === 1 && !!task?.startedTime);
    if (!mayBringSignal || tasks.size > 2 || Date.now() - Math.min(since, scheduledAt) > FRESH_TASK_MS) return current;
    await sleep(LOOK_AGAIN_MS + (Date.now() - since) / 4, undefined, { signal });
  }
}

async function read(address: Address, signal: AbortSignal, deleted?: string): Promise<CurrentRun> {
  const run = await describe(address);
  if (!run || run.runId === deleted) throw notFoundError(address);
  if (run.type !== SESSION_WORKFLOW) throw notASessionError(address);
  const reader = RunReader.of(address.endpoint.client, run);
  try {
    await reader.catchUp(address.endpoint, run.historyLength, signal);
  } catch (error) {
    // An erasure deletes a run just after it has started the next.
    if (!hasCode(error, 'not_found')) throw error;
    return read(address, signal, run.runId);
  }
  return reader.fold.hasEnded && isOpen(run) ? read(address, signal) : { run, reader };
}
