import { z } from 'zod';
import type { Status } from '../client/read/status.js';
import type { WatchEvent } from '../client/read/watch.js';
import { parseInput } from '../session/errors.js';
import { describeError, HttpError, isNotFound, isTransient } from './errors.js';
import { eventStream, type Frame } from './event-stream.js';
import { GRANT_MS, wholeNumber, type Admitted, type Visit } from './visit.js';

/** The offset to start from. The header comes first, since an `EventSource` reconnects to its original address. */
function startOf(visit: Visit): number {
  const last = visit.request.headers.get('last-event-id');
  if (last) return parseInput('Last-Event-ID', wholeNumber, last) + 1;
  return visit.query(z.object({ from: wholeNumber.default(0) })).from;
}

/** One that reconnects before it has had an entry sends no `Last-Event-ID`. */
function isEventSource({ headers }: Request): boolean {
  return headers.has('last-event-id') || headers.get('accept') === 'text/event-stream';
}

/** Streams a session's `watch`, as `show` presents each event. An entry's offset is its event's id. */
export async function watchStream(
  visit: Visit,
  { session, grant }: Admitted,
  show: (event: WatchEvent) => unknown,
): Promise<Response> {
  const from = startOf(visit);
  const onError = (error: unknown): Frame => {
    return { data: { type: 'error', error: describeError(error, visit.settings.onError).error } };
  };
  const options = { signal: visit.request.signal, onError };
  let status: Status | undefined;
  try {
    status = await session.status();
  } catch (error) {
    // An `EventSource` gives up for good on an error status, but reconnects after a stream that ends.
    if (isTransient(error) && isEventSource(visit.request)) return eventStream(() => [onError(error)], options);
    // A caller that could start the session may listen before its first message.
    if (grant.loop === undefined || from > 0 || !isNotFound(error)) throw error;
  }
  if (status && from > status.length) {
    throw new HttpError(409, 'conflict', `The log has only ${status.length} entries. Read it again from the start.`);
  }
  // This status tells an `EventSource` to stop reconnecting.
  if (status?.state === 'closed' && from === status.length) return new Response(null, { status: 204 });

  async function* frames(left: AbortSignal): AsyncGenerator<Frame> {
    const stop = new AbortController();
    const abort = (): void => {
      stop.abort();
    };
    // The reader then reconnects, so `authorize` is asked again.
    const lifetime = setTimeout(abort, GRANT_MS).unref();
    left.addEventListener('abort', abort);
    try {
      let last = from - 1;
      for await (const event of session.watch({ from, signal: stop.signal })) {
        if (event.type === 'entry') last = event.entry.offset;
        const data = show(event);
        if (data) yield event.type === 'entry' ? { id: last, data } : { data };
      }
      if (!stop.signal.aborted) yield { id: last, data: { type: 'closed' } };
    } finally {
      clearTimeout(lifetime);
    }
  }
  return eventStream(frames, options);
}
