import { startChild, workflowInfo } from '@temporalio/workflow';
import { workId } from '../src/session/frozen/ids.js';
import { present } from '../src/session/present.js';
import { DELIVERIES_WORKFLOW } from '../src/session/protocol/names.js';
import { afterDelivery } from '../src/session/state/outbox.js';
import { housekeeping } from '../src/session/state/settings.js';
import { outcomeOfFailure } from './activities.js';
import { guardOf } from './guard.js';
import { DELIVERY_OPTIONS, type DeliveriesInput } from './loop-deliveries.js';
import type { Run } from './run.js';

/** Makes one attempt at the first delivery of the outbox. No rollover waits for it: the next run repeats it. */
export async function deliver(run: Run): Promise<void> {
  const { state } = run;
  const delivery = present(state.outbox?.[0], 'delivery');
  const outcome = await run
    .activity('deliver', { ...guardOf(run), delivery }, DELIVERY_OPTIONS)
    .catch(outcomeOfFailure);
  // A full outbox may have given it up meanwhile.
  if (state.outbox?.[0] === delivery)
    run.log([afterDelivery(state, delivery, outcome.kind === 'failed' ? outcome.error : undefined)]);
}

/** Hands what is left to a child, so that a hook that fails cannot keep a session from ending. */
export async function handOverDeliveries(run: Run): Promise<void> {
  const { outbox = [], settings, origin } = run.state;
  if (outbox.length === 0) return;
  const { workflowId, runId } = workflowInfo();
  const { deliveryMs } = housekeeping(settings);
  const input: DeliveriesInput = { v: 1, guard: guardOf(run), run: { workflowId, runId }, outbox, deliveryMs };
  await startChild(DELIVERIES_WORKFLOW, {
    workflowId: workId(origin.nonce, runId),
    args: [input],
    parentClosePolicy: 'ABANDON',
  });
}
