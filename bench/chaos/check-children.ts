import { entries, type Trace } from './evidence.js';
import type { Stop } from './saboteur.js';

// Each check gives its violations, as sentences that name the session.

/** The call to a delegate gets a result however that ends, and it is `ok` only if the delegate answered. */
export function* checkDelegateResults(traces: readonly Trace[], stops: ReadonlyMap<string, Stop>): Generator<string> {
  for (const parent of traces) {
    for (const { session, call, offset } of entries([parent], 'delegated')) {
      const result = entries([parent], 'result').find((entry) => entry.call === call && entry.offset > offset);
      const delegate = traces.filter(({ id }) => id === session);
      const hasAnswered = entries(delegate, 'reply').some(({ outcome }) => outcome === 'answered');
      const where = `${parent.id}: the delegate at ${offset}, which met ${stops.get(session) ?? 'no stop'},`;
      if (!result) yield `${where} has no result.`;
      else if (result.status === 'ok' && !hasAnswered) yield `${where} did not answer, and its result is ok.`;
      else if (result.status !== 'ok' && hasAnswered && !stops.has(session))
        yield `${where} answered, and its result is ${result.status}.`;
    }
  }
}

/** No job fails by itself. One that was stopped has had its effect, so the model must not read that it failed. */
export function* checkJobResults(trace: Trace): Generator<string> {
  const results = [...entries([trace], 'result'), ...entries([trace], 'late_result')];
  for (const { cause, call, offset } of entries([trace], 'wait_ended')) {
    if (cause === 'failed') yield `${trace.id}: the job whose wait ended at ${offset} is said to have failed.`;
    const status = results.find((entry) => entry.call === call && entry.offset > offset)?.status;
    if (cause === 'unknown' && status !== 'unknown')
      yield `${trace.id}: the job that was stopped at ${offset} has the result ${status ?? 'none'}.`;
  }
}
