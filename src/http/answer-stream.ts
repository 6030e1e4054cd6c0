import { describeError, type ErrorBody } from './errors.js';
import { eventStream, type Frame } from './event-stream.js';
import type { Access } from './options.js';
import { GRANT_MS, type Visit } from './visit.js';

/** Streams to a client that does not reconnect by itself. So `authorize` is asked again while the stream stays open. */
export function answerStream(
  visit: Visit,
  access: Access,
  events: (stop: AbortSignal) => AsyncIterable<unknown>,
  errorEvent: (error: ErrorBody) => unknown,
  headers?: Record<string, string>,
): Response {
  async function* frames(left: AbortSignal): AsyncGenerator<Frame> {
    const revoked = new AbortController();
    const review = setInterval(() => {
      visit.permit(access).catch((error: unknown) => {
        revoked.abort(error);
      });
    }, GRANT_MS).unref();
    try {
      for await (const data of events(AbortSignal.any([left, revoked.signal]))) {
        revoked.signal.throwIfAborted();
        yield { data };
      }
    } finally {
      clearInterval(review);
    }
  }
  return eventStream(frames, {
    signal: visit.request.signal,
    headers,
    onError: (error) => ({ data: errorEvent(describeError(error, visit.settings.onError).error) }),
  });
}
