import { setTimeout as sleep } from 'node:timers/promises';
import { activityInfo } from '@temporalio/activity';
import { z } from 'zod';
import { defineTool, waitFor, type Tool, type ToolRunOptions } from '../../src/index.js';
import { draw, pick } from '../harness/random.js';
import { callInput, record } from './ledger.js';

// An order is a call in two halves. It is placed, it waits, and its wake books it in the ledger and in the session's state.

export const JOB_QUEUE = 'chaos-jobs';
const BACKGROUND_SHARE = 0.3;
const LONGEST_PAUSE_MS = 400;
const LONGEST_SLEEP_MS = 3_000;
/** Faults delay events by about this long, so some come at the moment of the timeout, and some after it. */
const EVENT_TIMEOUT_MS = 3_000;
const JOB_TIMEOUT_MS = 10_000;
/** A slow job goes on after its effect for long enough to be cancelled or terminated. */
const SLOW_JOB = { share: 0.5, ms: 3_000 };

export const orderState = z.object({ booked: z.array(z.string()).default([]) });

/** The refs of an order's later effects. The order's own ref names its placing. */
export const wakeRef = (ref: string): string => `${ref}#wake`;
export const jobRef = (ref: string): string => `${ref}#job`;

export function isSlowJob(ref: string): boolean {
  return draw(`slow ${ref}`) < SLOW_JOB.share;
}

export function waitKind(ref: string): 'time' | 'event' | 'question' | 'activity' {
  return pick(['time', 'event', 'question', 'activity'] as const, draw(`wait ${ref}`));
}

/** The payload of an event, the answer to a question and the result of a job are all the order's ref. */
function waitOf(ref: string): Parameters<typeof waitFor>[0] {
  const waits = {
    time: { time: 1 + Math.round(draw(`sleep ${ref}`) * LONGEST_SLEEP_MS) },
    event: { event: ref, timeout: EVENT_TIMEOUT_MS },
    question: { question: `What is the ref of ${ref}?` },
    activity: { activity: { type: 'job', taskQueue: JOB_QUEUE, args: [ref], timeout: JOB_TIMEOUT_MS } },
  };
  return { ...waits[waitKind(ref)], background: draw(`background ${ref}`) < BACKGROUND_SHARE ? 'Placed.' : undefined };
}

export function orderTool(ledger: string, heartbeatTimeout: number): Tool {
  const act = async (
    what: 'order' | 'book',
    ref: string,
    { idempotencyKey, loopId }: ToolRunOptions,
  ): Promise<void> => {
    record(ledger, { what, ref, key: idempotencyKey, session: loopId, started: Date.now() });
    await sleep(draw(`after ${ref}`) * LONGEST_PAUSE_MS);
  };
  return defineTool({
    name: 'order',
    description: 'Place one order, and book it when it comes.',
    input: callInput,
    writesState: true,
    heartbeatTimeout,
    async run({ task: ref }, options) {
      await act('order', ref, options);
      return waitFor(waitOf(ref));
    },
    async onWake({ task: ref }, _wake, options) {
      await act('book', wakeRef(ref), options);
      options.setState({ booked: [...orderState.parse(options.state).booked, wakeRef(ref)] });
      return 'Booked.';
    },
  });
}

/** The activities of the worker that stands for a team's own. */
export function jobActivities(ledger: string): { job: (ref: string) => Promise<string> } {
  return {
    async job(ref) {
      const session = activityInfo().workflowExecution?.workflowId;
      record(ledger, { what: 'job', ref: jobRef(ref), key: jobRef(ref), session });
      await sleep(isSlowJob(jobRef(ref)) ? SLOW_JOB.ms : draw(`job ${ref}`) * LONGEST_PAUSE_MS);
      return ref;
    },
  };
}
