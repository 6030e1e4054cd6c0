import { cancellationSignal, getClient, log } from '@temporalio/activity';
import { stackFrames } from '../src/messages/text.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { deliveryKey } from '../src/session/frozen/ids.js';
import type { Delivery } from '../src/session/state/state.js';
import type { Failed } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { memoIn } from '../src/store/executions.js';
import type { LogSource } from '../src/store/log-reader.js';
import { replyIn, wholeReply, wholeRequest } from '../src/store/whole.js';
import { failureOf } from './attempt.js';
import { logOf, originOf, ownRun, type Host } from './host.js';

export interface DeliverInput extends Guard {
  readonly delivery: Delivery;
  /** The run of the session, if that has ended and another workflow makes its deliveries. */
  readonly run?: { readonly workflowId: string; readonly runId: string };
}

/** Calls `onReply` or `onRequest`. A hook is not policy, so the worker's loop serves even if the session is blocked by it. */
export async function deliver(host: Host, input: DeliverInput): Promise<{ kind: 'delivered' } | Failed> {
  const { nonce, fingerprint, runtime = null, delivery, run = ownRun() } = input;
  const { loop, context } = await originOf(host, nonce, run);
  const offer = await host.build.offerFor(loop, fingerprint, runtime, () => context);
  if (!offer) return { kind: 'failed', error: { code: 'unknown_loop', message: 'The worker lacks the loop.' } };
  const source = logOf(host, run, nonce);
  const options = {
    sessionId: run.workflowId,
    context: offer.parseContext(context),
    idempotencyKey: deliveryKey(nonce, delivery),
    signal: cancellationSignal(),
  };
  const { request, editAt } = delivery;
  const logOfCall = async (delegate: string | undefined): Promise<LogSource> => {
    const below = delegate === undefined ? undefined : await getClient().workflow.getHandle(delegate).describe();
    return below ? logOf(host, below, present(memoIn(below), 'memo').nonce) : source;
  };
  try {
    if (request)
      await offer.onRequest?.(await wholeRequest({ editAt, ...request, truncated: true }, logOfCall), options);
    else {
      const entry = await host.cache.entry(source, delivery.entry);
      const reply = replyIn(present(entry.type === 'reply' ? entry : undefined, 'reply'), delivery.id);
      await offer.onReply?.(await wholeReply(source, reply), options);
    }
    return { kind: 'delivered' };
  } catch (error) {
    log.warn('A delivery failed', { hook: request ? 'onRequest' : 'onReply', frames: stackFrames(error) });
    return { kind: 'failed', error: failureOf(error, 'delivery_failed') };
  }
}
