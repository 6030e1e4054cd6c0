import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowExecutionDescription } from '@temporalio/client';

import { LongloopError } from '../../session/errors.js';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import {
  abortable,
  askServer,
  backOffMs,
  isExhausted,
  isUnanswered,
  overloaded,
  timestampMs,
  type Server,
} from '../../store/server-calls.js';
import { describe, type Address } from './address.js';
import { explainRefusal, isRefusedAsPaused, notASessionError } from './failures.js';
import { Registry } from '../../store/sharing.js';

export interface RequestOptions {
  readonly signal?: AbortSignal;
  /** How long one round of waiting lasts. Default: the endpoint's. */
  readonly timeoutMs?: number;
}

export interface WorkerRequestOptions extends RequestOptions {
  /** How many rounds to wait for a worker that is there but busy. */
  readonly rounds?: number;
  /** Asked when nothing else shows that a worker is there. */
  readonly findsWorker?: () => Promise<boolean>;
  /** Says whether the server has yet to take the request, so that no worker could have answered it. */
  readonly isTurnedAway?: () => Promise<boolean>;
}

const RETRY_MS = 200;
const BUSY_ROUNDS = 6;
/** The least time that the server gets to say how things stand. */
export const LOOK_MS = 3_000;
const TASK_QUEUE_TYPES = { workflow: 1, activity: 2 };

const pollReadings = new Registry<Promise<number | undefined>>();

/**
 * Says when a worker last polled a task queue, by the server's clock. The server remembers a dead worker for five
 * minutes, so only a rise between two readings shows that one is alive. Readings at the same time share their requests.
 */
export function lastPoll(server: Server, name: string): Promise<number | undefined> {
  const { workflowService, options } = server.client;
  const read = async (): Promise<number | undefined> => {
    const queues = await Promise.all(
      Object.values(TASK_QUEUE_TYPES).map((taskQueueType) =>
        askServer(server, () =>
          // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the client package does not export the enum
          workflowService.describeTaskQueue({ namespace: options.namespace, taskQueue: { name }, taskQueueType }),
        ),
      ),
    );
    const times = queues.flatMap(({ pollers }) => pollers.map((poller) => timestampMs(poller.lastAccessTime) ?? 0));
    return times.length > 0 ? Math.max(...times) : undefined;
  };
  return pollReadings.using(server.client, name, read, (reading) => reading);
}

/** What the server knows of a session and its workers at one moment. */
interface Signs {
  readonly session?: WorkflowExecutionDescription;
  readonly taskQueue: string;
  readonly polledAt: number;
}

async function readSigns(address: Address, timeoutMs: number): Promise<Signs> {
  const { client } = address.endpoint;
  const session = await describe(address, timeoutMs);
  const taskQueue = session?.taskQueue ?? address.endpoint.taskQueue;
  // A caller may have no right to describe task queues. It then goes by the session alone.
  const polledAt = await lastPoll({ client, timeoutMs }, taskQueue).catch(() => undefined);
  return { session, taskQueue, polledAt: polledAt ?? 0 };
}

/** Signals and timeouts also lengthen a history, but they leave a workflow task that nobody has started. */
function hasAdvanced({ session: was }: Signs, { session: now }: Signs): boolean {
  const task = now?.raw.pendingWorkflowTask;
  const hasGrown = was?.runId !== now?.runId || was?.historyLength !== now?.historyLength;
  return !!was && hasGrown && (!task || !!task.startedTime);
}

/**
 * Makes a query or an update, which a worker must answer. After each round of silence it looks for signs of a worker.
 * With none it rejects with `no_worker`. Otherwise it waits another round, and in the end rejects with `busy`. If it is the
 * server that holds the request up, it rejects with `overloaded`.
 */
export async function askWorker<T>(
  address: Address,
  call: () => Promise<T>,
  options: WorkerRequestOptions = {},
): Promise<T> {
  const { signal, timeoutMs = address.endpoint.timeoutMs, rounds = BUSY_ROUNDS, findsWorker, isTurnedAway } = options;
  for (let round = 1; ; round += 1) {
    const deadline = Date.now() + timeoutMs;
    let early: Promise<Signs> | undefined;
    const lookEarly = (): Promise<Signs> => (early ??= readSigns(address, deadline - Date.now() + LOOK_MS));
    // Most requests are answered before this, and so cost nothing more.
    const timer = setTimeout(() => void lookEarly().catch(() => undefined), timeoutMs / 4);
    try {
      return await retryUntil(address, deadline, call, signal);
    } catch (cause) {
      signal?.throwIfAborted();
      if (!isUnanswered(cause) || isRefusedAsPaused(cause)) throw await explainRefusal(address, cause);
      const before = await lookEarly();
      const now = await readSigns(address, Math.max(LOOK_MS, address.endpoint.timeoutMs));
      if (now.session && now.session.type !== SESSION_WORKFLOW) throw notASessionError(address);

      const attempt = now.session?.raw.pendingWorkflowTask?.attempt ?? 1;
      if (attempt > 2 && !hasAdvanced(before, now)) {
        const message = `No worker gets through the session's workflow task (attempt ${attempt}). Its history and their logs say why.`;
        throw new LongloopError('no_worker', message, { cause });
      }
      if (now.polledAt <= before.polledAt && !hasAdvanced(before, now) && !(await findsWorker?.())) {
        const isRefused = isExhausted(cause) || (await isTurnedAway?.());
        if (isRefused && !now.session?.raw.pendingWorkflowTask) throw overloaded(cause);
        const message = `No worker answers on the task queue "${now.taskQueue}". Start one: longloop worker <file>`;
        throw new LongloopError('no_worker', message, { cause });
      }
      if (round === rounds) {
        const message = `The workers on the task queue "${now.taskQueue}" are too busy to answer. Try again, or add one.`;
        throw new LongloopError('busy', message, { cause });
      }
    } finally {
      clearTimeout(timer);
    }
  }
}

async function retryUntil<T>(
  { endpoint: { client, timeoutMs } }: Address,
  deadline: number,
  call: () => Promise<T>,
  signal: AbortSignal | undefined,
): Promise<T> {
  // A query that went to a worker just before it died is never answered, so a long wait is several requests.
  const bounded = (): Promise<T> => client.withDeadline(Math.min(deadline, Date.now() + timeoutMs), call);
  for (let refusals = 0; ;) {
    try {
      return await abortable(client, signal, bounded);
    } catch (error) {
      if (!isUnanswered(error) || isRefusedAsPaused(error)) throw error;
      const leftMs = deadline - Date.now() - RETRY_MS;
      if (leftMs <= 0) throw error;
      await sleep(isExhausted(error) ? Math.min(backOffMs(refusals++), leftMs) : RETRY_MS);
    }
  }
}
