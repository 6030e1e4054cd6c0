import { isDeepStrictEqual } from 'node:util';
import { at } from '../harness/lists.js';
import { entries, type Trace } from './evidence.js';
import { refOf } from './ledger.js';
import { orderState, wakeRef } from './orders.js';
import { outcomesOf } from './outcomes.js';

// Each check gives its violations, as sentences that name the session.

/** Each wait ends once, no sooner than its time, and with what was meant for it. A repeated event is logged once. */
export function* checkWaits(trace: Trace): Generator<string> {
  const waits = entries([trace], 'waiting');
  // A late end is no second one. It says what became of a wait that had ended with an unknown outcome.
  const ends = entries([trace], 'wait_ended').filter(({ late }) => !late);
  if (ends.length > waits.length) yield `${trace.id} has ${waits.length} waits and ${ends.length} ends.`;
  for (const { id, offset, time, call, wait } of waits) {
    const { turn } = at(
      entries([trace], 'turn').filter((entry) => entry.offset < offset),
      -1,
    );
    const ref = refOf(at(turn.calls, call));
    const own = ends.filter((end) => end.id === id);
    if (own.length !== 1) yield `The wait of ${ref} ended ${own.length} times.`;
    for (const { cause, value, time: endedAt } of own) {
      const isEarly = ['time', 'timeout'].includes(cause) && endedAt < time + (wait.afterMs ?? wait.timeoutMs ?? 0);
      const isAnothers = ['event', 'answer', 'finished'].includes(cause) && value !== ref;
      if (isEarly) yield `The wait of ${ref} ended by ${cause} after only ${endedAt - time} ms.`;
      if (isAnothers) yield `The wait of ${ref} ended with ${JSON.stringify(value ?? null)}.`;
    }
  }
  const events = entries([trace], 'notified').map(({ event }) => event);
  if (new Set(events).size < events.length) yield `${trace.id} took an event twice: [${events.join()}].`;
}

/** The state lists exactly the orders whose wake has an `ok` result, in the log's order. */
export function* checkState(trace: Trace): Generator<string> {
  const expected = [...outcomesOf(trace)].flatMap(({ ref, status }) =>
    status === 'ok' && ref.endsWith(wakeRef('')) ? [ref] : [],
  );
  const { booked } = orderState.parse(trace.state);
  if (!isDeepStrictEqual(booked, expected))
    yield `${trace.id} booked [${expected.join()}], and its state has [${booked.join()}].`;
}
