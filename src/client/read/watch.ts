import { refuseMismatch } from '../../session/rules/commands.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import type { Head } from '../../session/protocol/queries.js';
import { readEntries } from '../../store/log-reader.js';
import { patienceMs, type Address } from '../transport/address.js';
import { Draft, type WatchEvent } from './draft.js';
import { hasCode } from '../transport/failures.js';
import { Feed } from './feed.js';
import { Poller, type Look } from './poller.js';
import { logAt, queryHead } from './queries.js';
import { Registry } from '../transport/sharing.js';

export type { WatchEvent };

/** By the session's id, and by its nonce. */
const watched = new Registry<true>();
const feeds = new Registry<Feed>();

/** True if anyone in this process watches the session. */
export function isWatched({ endpoint, id }: Address): boolean {
  return watched.find(endpoint.client, id) ?? false;
}

/** Gives a session's events from offset `from`. It ends when the session has closed and its last entry has been given. */
export async function* watch(
  address: Address,
  expect: Expectation,
  from: number,
  signal?: AbortSignal,
): AsyncGenerator<WatchEvent> {
  const { client } = address.endpoint;
  const poller = Poller.hold(address);
  const holds: { release: () => void }[] = [poller, watched.hold(client, address.id, () => true)];
  // A caller that aborts may never resume this generator, so `finally` alone would not do.
  const release = (): void => {
    for (const hold of holds) hold.release();
  };
  signal?.addEventListener('abort', release);
  try {
    const { origin, length } = await headOnceStarted(address, poller.value, expect, signal);
    refuseMismatch(origin, expect);
    const feed = feeds.hold(client, origin.nonce, () => new Feed(address, poller.value, origin.nonce, length));
    holds.push(feed);
    const log = logAt(address, origin.nonce, { signal, timeoutMs: patienceMs(address.endpoint) });
    if (from > 0) yield { type: 'reset' };

    const draft = new Draft();
    for (let next = from; ;) {
      signal?.throwIfAborted();
      const { start, end, call, hasEnded } = feed.value;
      if (next < end) {
        for await (const entry of next < start ? readEntries(log, next, start) : feed.value.entriesFrom(next)) {
          yield* draft.before(entry);
          yield { type: 'entry', entry };
        }
        next = next < start ? start : end;
        continue;
      }
      if (hasEnded) return;
      if (call) yield* draft.live(call);
      // Other watchers may have advanced the feed while this one's caller had the events.
      const isCurrent = feed.value.end === end && feed.value.call === call && !feed.value.hasEnded;
      if (isCurrent) await feed.value.advance(signal);
    }
  } finally {
    signal?.removeEventListener('abort', release);
    release();
  }
}

/** A caller that names the loop could start the session itself, so for that caller we wait until it exists. */
async function headOnceStarted(
  address: Address,
  poller: Poller,
  expect: Expectation,
  signal?: AbortSignal,
): Promise<Head> {
  for (let look: Look | undefined; ;) {
    try {
      return await queryHead(address, { signal });
    } catch (error) {
      if (expect.loop === undefined || !hasCode(error, 'not_found')) throw error;
    }
    do look = await poller.next(look, signal);
    while (!look.session);
  }
}
