import { log, sleep } from '@temporalio/workflow';
import type { DeliverInput } from '../activities/deliver.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { deliveryPause } from '../src/session/state/outbox.js';
import type { Delivery } from '../src/session/state/state.js';
import { activity, outcomeOfFailure, retries } from './activities.js';

export const DELIVERY_OPTIONS = {
  ...retries(1),
  startToCloseTimeout: '1 minute',
  heartbeatTimeout: '10 seconds',
} as const;

export interface DeliveriesInput {
  readonly v: 1;
  readonly guard: Guard;
  /** The session's last run. */
  readonly run: NonNullable<DeliverInput['run']>;
  readonly outbox: readonly Delivery[];
  readonly deliveryMs: number;
}

/** Makes the deliveries that a session left when it ended. Its log is closed, so one that is given up goes to the worker's. */
export async function loopDeliveries({ guard, run, outbox, deliveryMs }: DeliveriesInput): Promise<void> {
  for (const delivery of outbox) {
    for (let failures = (delivery.failures ?? 0) + 1; ; failures += 1) {
      const outcome = await activity('deliver', { ...guard, run, delivery }, DELIVERY_OPTIONS).catch(outcomeOfFailure);
      const error = outcome.kind === 'failed';
      const pause = error ? deliveryPause(failures, deliveryMs) : undefined;
      if (error && !pause)
        log.warn('A delivery was given up', { sessionId: run.workflowId, offset: delivery.entry.offset });
      if (!pause) break;
      await sleep(pause);
    }
  }
}
