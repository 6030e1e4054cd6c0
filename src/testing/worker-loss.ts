import { setTimeout as sleep } from 'node:timers/promises';
import { CompleteAsyncError, type Info } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { isNotFound } from '../store/server-calls.js';
import type { ActivityNames } from './activity-names.js';

/** A moment at which to lose the worker. `after` is when the activity's code has ended and its result is not yet sent. */
export interface Loss {
  readonly when: 'before' | 'after';
  readonly activity: string;
}

const LOOK_MS = 20;
const INSTANT = { nanos: 1_000_000 };

/** Watches one worker's activities. From the moment of its loss on, it lets none of them start, finish or fail. */
export class WorkerWatch {
  /** The named activities that the worker was given, in order. */
  readonly activities: string[] = [];
  /** The attempts that were cut off by the loss. The server believes that they are still running. */
  readonly abandoned: Info[] = [];
  #isLost = false;
  readonly #names: ActivityNames;
  readonly #loss?: Loss;
  readonly #onLost?: () => void;

  constructor(names: ActivityNames, loss?: Loss, onLost?: () => void) {
    this.#names = names;
    this.#loss = loss;
    this.#onLost = onLost;
  }

  readonly interceptor: ActivityInterceptorsFactory = ({ info }) => ({
    inbound: {
      execute: async (input, next) => {
        // A local activity is part of a workflow task, which the server takes whole or not at all.
        if (info.isLocal) return next(input);
        const activity = this.#names.started(info, input.args[0]);
        if (activity !== undefined) this.activities.push(activity);
        this.#pass('before', activity, info);
        const output = await next(input).finally(() => {
          this.#pass('after', activity, info);
        });
        this.#names.finished(info, output);
        return output;
      },
    },
  });

  #pass(when: Loss['when'], activity: string | undefined, info: Info): void {
    if (!this.#isLost && when === this.#loss?.when && activity === this.#loss.activity) {
      this.#isLost = true;
      this.#onLost?.();
    }
    if (!this.#isLost) return;
    this.abandoned.push(info);
    // This error is the only way to end an attempt without telling the server anything.
    throw new CompleteAsyncError();
  }
}

/**
 * Makes the server time out an abandoned attempt now, as it would for a dead worker. It shortens the activity's heartbeat
 * timeout and retry delay, and then restores them. No worker may poll meanwhile, or its attempt would time out too.
 */
export async function expire({ workflowService, options }: Client, info: Info): Promise<void> {
  const workflow = { namespace: options.namespace, execution: info.workflowExecution };
  const isRunning = async (): Promise<boolean> => {
    const { pendingActivities } = await workflowService.describeWorkflowExecution(workflow);
    return pendingActivities.some(
      ({ activityId, attempt }) => activityId === info.activityId && attempt === info.attempt,
    );
  };
  try {
    await workflowService.updateActivityOptions({
      ...workflow,
      id: info.activityId,
      activityOptions: { heartbeatTimeout: INSTANT, retryPolicy: { initialInterval: INSTANT } },
      updateMask: { paths: ['heartbeat_timeout', 'retry_policy.initial_interval'] },
    });
    while (await isRunning()) await sleep(LOOK_MS);
    await workflowService.updateActivityOptions({ ...workflow, id: info.activityId, restoreOriginal: true });
  } catch (error) {
    // An activity with no attempt left is no longer pending.
    if (!isNotFound(error)) throw error;
  }
}
