import { condition, startChild, workflowInfo } from '@temporalio/workflow';
import type { DeliverInput } from '../../activities/deliver.js';
import type { DeliveriesInput } from '../loop-deliveries.js';
import type { Failure } from '../../src/session/log/entries.js';
import { workId } from '../../src/session/frozen/ids.js';
import { OUTBOX_FULL } from '../../src/session/frozen/texts.js';
import { DELIVERIES_WORKFLOW } from './rules/names.js';
import { deliveryPause, isOutboxFull } from './rules/outbox.js';
import { present } from '../../src/session/present.js';
import { housekeeping } from '../../src/session/state/settings.js';
import type { SessionState } from './rules/state.js';
import { activity, outcomeOfFailure, retries } from '../activities.js';
import { guardOf } from './guard.js';
import type { Run } from './run.js';

export const DELIVERY_ALARM = 'delivery';
/** How long a session that is ending waits for an attempt in flight, before it leaves that delivery to a child as well. */
const LAST_ATTEMPT = '5 seconds';

/** Never rejects. Gives why the attempt failed, if it did. */
async function attemptDelivery(input: DeliverInput): Promise<Failure | undefined> {
  const options = { ...retries(1), startToCloseTimeout: '1 minute', heartbeatTimeout: '10 seconds' } as const;
  const outcome = await activity('deliver', input, options).catch(outcomeOfFailure);
  return outcome.kind === 'failed' ? outcome.error : undefined;
}

/**
 * Tells `onReply` and `onRequest` what is in the outbox, one at a time and in order. It runs beside the loop, and no
 * rollover waits for it: the next run repeats an attempt that was in flight.
 */
export class Deliveries {
  readonly #run: Run;
  #isBusy = false;

  constructor(run: Run) {
    this.#run = run;
  }

  /** Starts the next attempt, if one is due. */
  advance(): void {
    const { state, alarms } = this.#run;
    const { outbox } = state;
    if (!outbox?.length) return;
    while (isOutboxFull(outbox)) this.#giveUp({ code: 'queue_full', message: OUTBOX_FULL });
    const [delivery] = outbox;
    const mustWait = retryTime(state) !== undefined && !alarms.take(DELIVERY_ALARM);
    if (!delivery || this.#isBusy || mustWait) return;
    this.#isBusy = true;
    delivery.failedAt = undefined;
    void attemptDelivery({ ...guardOf(this.#run), delivery }).then((error) => {
      this.#isBusy = false;
      this.#run.countActivity();
      this.#run.changes += 1;
      if (outbox[0] !== delivery) return;
      if (!error) return void outbox.shift();
      Object.assign(delivery, { failures: (delivery.failures ?? 0) + 1, failedAt: this.#run.now });
      if (retryTime(state) === undefined) this.#giveUp(error);
    });
  }

  /** Hands what is left to a child, so that a hook that fails cannot keep a session from ending. */
  async handOver(): Promise<void> {
    const { state } = this.#run;
    if (this.#isBusy) await condition(() => !this.#isBusy, LAST_ATTEMPT);
    if (!state.outbox?.length) return;
    const { workflowId, runId } = workflowInfo();
    const { deliveryMs } = housekeeping(state.settings);
    const input: DeliveriesInput = {
      v: 1,
      guard: guardOf(this.#run),
      run: { workflowId, runId },
      outbox: state.outbox,
      deliveryMs,
    };
    await startChild(DELIVERIES_WORKFLOW, {
      workflowId: workId(state.origin.nonce, runId),
      args: [input],
      parentClosePolicy: 'ABANDON',
    });
  }

  #giveUp(error: Failure): void {
    const { entry } = present(this.#run.state.outbox?.shift(), 'delivery');
    this.#run.log([{ type: 'delivery_failed', of: entry.offset, error }]);
  }
}

/** When to try the first delivery again, if its last attempt failed and another is allowed. */
export function retryTime({ outbox, settings }: SessionState): number | undefined {
  const { failures, failedAt } = outbox?.[0] ?? {};
  const pause = failures && deliveryPause(failures, housekeeping(settings).deliveryMs);
  return failedAt === undefined || !pause ? undefined : failedAt + pause;
}
