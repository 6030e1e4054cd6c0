import { cancellationSignal, getClient, log } from '@temporalio/activity';
import { stackFrames } from '../src/messages/text.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { Pending, Reply } from '../src/session/log/entries.js';
import { deliveryKey } from '../src/session/frozen/ids.js';
import { decodeRecord, type LogEntry } from '../src/session/log/log-entry.js';
import { MEMO_KEY, readMemo } from '../src/session/views/memo.js';
import type { Delivery } from '../src/session/state/state.js';
import type { Failed } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { readRecord, type LogSource } from '../src/store/log-reader.js';
import { failureOf } from './attempt.js';
import { logOf, originOf, ownRun, type Host } from './host.js';

export interface DeliverInput extends Guard {
  readonly delivery: Delivery;
  /** The run of the session, if that has ended and another workflow makes its deliveries. */
  readonly run?: { readonly workflowId: string; readonly runId: string };
}

async function entryAt(source: LogSource, offset: number): Promise<LogEntry> {
  return decodeRecord(await readRecord(source, offset), source.segments.load);
}

async function wholeReply(host: Host, source: LogSource, { entry: position, id }: Delivery): Promise<Reply> {
  const entry = await host.cache.entry(source, position);
  const { type, time, offset, ids, truncated, ...reply } = present(entry.type === 'reply' ? entry : undefined, 'reply');
  const turn = truncated && (await entryAt(source, truncated.turn));
  const whole = turn?.type === 'turn' ? { text: turn.turn.text, output: turn.output, citations: turn.citations } : {};
  return JSON.parse(JSON.stringify({ id, ...reply, ...whole })) as Reply;
}

async function wholeRequest(
  host: Host,
  own: LogSource,
  { truncated, inputAt, ...request }: Pending,
  editAt?: number,
): Promise<Pending> {
  const delegate =
    request.delegate === undefined ? undefined : await getClient().workflow.getHandle(request.delegate).describe();
  const source = delegate ? logOf(host, delegate, present(readMemo(delegate.memo?.[MEMO_KEY]), 'memo').nonce) : own;
  const turn = await entryAt(source, request.turn);
  const asked = inputAt === undefined ? undefined : await entryAt(source, inputAt);
  const edit = editAt === undefined ? undefined : await entryAt(source, editAt);
  const made = present(turn.type === 'turn' ? turn.turn.calls[request.call] : undefined, 'such call');
  const text = (edit?.type === 'decision' ? edit.arguments : undefined) ?? made.arguments;
  return { ...request, arguments: text, ...(asked?.type === 'approval_requested' && { input: asked.input }) };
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
  const { request } = delivery;
  try {
    if (request) await offer.onRequest?.(await wholeRequest(host, source, request, delivery.editAt), options);
    else await offer.onReply?.(await wholeReply(host, source, delivery), options);
    return { kind: 'delivered' };
  } catch (error) {
    log.warn('A delivery failed', { hook: request ? 'onRequest' : 'onReply', frames: stackFrames(error) });
    return { kind: 'failed', error: failureOf(error, 'delivery_failed') };
  }
}
