import type { Pending, Reply } from '../../session/log/entries.js';
import { DriftError, LongloopError } from '../../session/errors.js';
import { REMEMBERED_MESSAGES } from '../../session/frozen/thresholds.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { INTERNAL } from '../../session/protocol/names.js';
import { present } from '../../session/present.js';
import type { Located } from '../../session/protocol/queries.js';
import { isOpen, memoIn } from '../../store/executions.js';
import { readRecord } from '../../store/log-reader.js';
import { entryOf, lostError } from '../../store/losses.js';
import { patienceMs, type Address } from '../transport/address.js';
import { closedError, hasCode } from '../transport/failures.js';
import { Poller, type Look } from './poller.js';
import { logAt, query, queryHead } from './queries.js';
import type { Forecast } from '../write/sending.js';
import type { RequestOptions } from '../transport/workers.js';

interface Waiter {
  readonly signal?: AbortSignal;
  /** What the session said when it stored the message, if this caller sent it. */
  readonly sent?: Forecast;
  /** Called once the session is known to have the message. */
  readonly onStored?: () => void;
}

/** Waits for a message's reply. It queries the session only when the memo shows that the reply may be there. */
export async function awaitReply(address: Address, id: string, { signal, sent, onStored }: Waiter): Promise<Reply> {
  const { value: poller, release } = Poller.hold(address);
  try {
    let forecast = sent;
    let look: Look | undefined;
    for (;;) {
      if (forecast?.dueAt !== undefined) look = await untilDue(poller, forecast, look, signal);
      const options = { signal, timeoutMs: forecast ? patienceMs(address.endpoint) : undefined };
      const located = await query<Located>(address, INTERNAL.locate, [{ id }], options).catch((error: unknown) => {
        if (!hasCode(error, 'busy')) throw error;
      });
      if (!located) {
        // The workflow is paused, or its workers are overloaded. Neither is a reason to stop waiting.
        look = await poller.now(signal);
        while (look.session?.status.name === 'PAUSED') look = await poller.next(look, signal);
        forecast &&= {};
        continue;
      }

      const { known, drift, asOf } = located;
      if (known) onStored?.();
      const reply = await locatedReply(address, id, located, options);
      if (reply) return reply;
      if (look?.session?.runId === asOf.runId && !isOpen(look.session)) throw closedError(address);
      if (drift) throw new DriftError(drift);
      forecast = located;
    }
  } finally {
    release();
  }
}

/** Reads the reply that the session has located. Undefined if the message has none yet. */
export async function locatedReply(
  address: Address,
  id: string,
  { known, reply, offset }: Located,
  options: RequestOptions = {},
): Promise<Reply | undefined> {
  if (!known) {
    throw new LongloopError('not_found', `The session has no message "${id}" among its last ${REMEMBERED_MESSAGES}.`);
  }
  if (offset === undefined) return undefined;
  return wholeReply(address, reply ?? (await loggedReply(address, id, offset, options)), options);
}

/** Waits for a look that calls for a query. `last` is the one that called for the previous query. */
async function untilDue(
  poller: Poller,
  forecast: Forecast,
  last: Look | undefined,
  signal?: AbortSignal,
): Promise<Look> {
  const lastMemo = JSON.stringify(last?.session && memoIn(last.session));
  for (let look = last; ;) {
    look = await poller.next(look, signal);
    const { session } = look;
    // A new run may come from a reset, after which the count of replies says nothing.
    if (!session || !isOpen(session) || session.runId !== forecast.asOf?.runId) return look;
    const memo = memoIn(session);
    if (memo && memo.replies >= (forecast.dueAt ?? 0)) return look;
    if (memo?.state === 'blocked' && JSON.stringify(memo) !== lastMemo) return look;
  }
}

/** Reads one entry, which must be of this type. Rejects with `log_lost` if any of it is lost. */
async function entryAt<Type extends LogEntry['type']>(
  address: Address,
  offset: number,
  type: Type,
  options?: RequestOptions,
): Promise<Extract<LogEntry, { type: Type }>> {
  const log = logAt(address, (await queryHead(address, options)).origin.nonce, options);
  const entry = await entryOf(await readRecord(log, offset), log.segments);
  if (entry.lost) throw lostError(entry.lost);
  return present(
    entry.type === type ? (entry as Extract<LogEntry, { type: Type }>) : undefined,
    `${type} at ${offset}`,
  );
}

async function loggedReply(address: Address, id: string, offset: number, options: RequestOptions): Promise<Reply> {
  const { type, time, offset: at, ids, ...reply } = await entryAt(address, offset, 'reply', options);
  return { id, ...reply };
}

/** A reply that is too large for a query points to its turn, from which we read the rest. */
async function wholeReply(address: Address, { truncated, ...reply }: Reply, options: RequestOptions): Promise<Reply> {
  if (!truncated) return reply;
  const { turn, output, citations } = await entryAt(address, truncated.turn, 'turn', options);
  return { ...reply, text: turn.text, ...(output !== undefined && { output }), ...(citations && { citations }) };
}

/**
 * Reads a request's whole arguments and input, since nobody should approve a part of them. If they are lost, the request
 * keeps its `truncated` or `inputAt`.
 */
export async function wholePending(address: Address, request: Pending): Promise<Pending> {
  const { truncated, inputAt, ...pending } = request;
  const owner = { ...address, id: pending.delegate ?? address.id };
  try {
    const calls = truncated && (await entryAt(owner, pending.turn, 'turn')).turn.calls;
    const isInputApart = inputAt !== undefined && pending.input === undefined;
    return {
      ...pending,
      ...(calls && { arguments: present(calls[pending.call], 'such call').arguments }),
      ...(isInputApart && { input: (await entryAt(owner, inputAt, 'approval_requested')).input }),
    };
  } catch (error) {
    if (hasCode(error, 'log_lost')) return request;
    throw error;
  }
}
