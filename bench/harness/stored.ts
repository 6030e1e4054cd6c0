import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { collect, sum } from './lists.js';

// Every size is the server's own count, to which its limits apply.

/** How long to let a listing catch up with the workflows. */
export const LISTING_LAG_MS = 1_000;

export interface Execution {
  readonly workflowId: string;
  readonly runId: string;
  readonly isSegment: boolean;
  readonly startedAt: number;
  readonly bytes: number;
}

/** Every run and segment on a task queue, oldest first. */
export async function executions(client: Client, taskQueue: string): Promise<Execution[]> {
  await sleep(LISTING_LAG_MS);
  const listed = await collect(client.workflow.list({ query: `TaskQueue = '${taskQueue}'` }));
  const describe = async ({ workflowId, runId, type, startTime }: (typeof listed)[number]): Promise<Execution> => {
    const { historySize = NaN } = await client.workflow.getHandle(workflowId, runId).describe();
    return { workflowId, runId, isSegment: type === 'loopSegment', startedAt: startTime.getTime(), bytes: historySize };
  };
  return (await pMap(listed, describe, { concurrency: 4 })).sort((a, b) => a.startedAt - b.startedAt);
}

export function totalBytes(stored: readonly Execution[]): number {
  return sum(stored.map(({ bytes }) => bytes));
}

export interface Sample {
  readonly steps: number;
  /** The history of the run in progress. */
  readonly run: number;
  /** That, with all earlier runs and the segments so far. */
  readonly all: number;
}

/** The sizes after each step of the one session that these executions hold. `tool` is the activity that ends a step. */
export async function growth(client: Client, stored: readonly Execution[], tool: string): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (const [index, { workflowId, runId, isSegment }] of stored.entries()) {
    if (isSegment) continue;
    const earlier = totalBytes(stored.slice(0, index));
    const { events } = await client.workflow.getHandle(workflowId, runId).fetchHistory();
    let toolRan = false;
    for (const event of events ?? []) {
      toolRan ||= event.activityTaskScheduledEventAttributes?.activityType?.name === tool;
      const size = event.workflowTaskStartedEventAttributes?.historySizeBytes;
      if (!toolRan || !size) continue;
      samples.push({ steps: samples.length + 1, run: size.toNumber(), all: earlier + size.toNumber() });
      toolRan = false;
    }
  }
  return samples;
}
