import { setTimeout as sleep } from 'node:timers/promises';
import type { Expectation } from '../../session/protocol/inputs.js';
import { readRecord, readRecords, replacedError } from '../../store/log-reader.js';
import { entryOf } from '../../store/losses.js';
import { Registry } from '../../store/sharing.js';
import { describe, type Address } from '../transport/address.js';
import { Draft, type WatchEvent } from './draft.js';
import { follow, type Look } from './look.js';
import { Progress } from './progress.js';

export type { WatchEvent };

const progresses = new Registry<Progress>();

/** True if anyone in this process watches the session. */
export function isWatched({ endpoint, id }: Address): boolean {
  return progresses.find(endpoint.client, id) !== undefined;
}

/** Gives a session's events from offset `from`. It ends when the session has closed and its last entry has been given. */
export async function* watch(
  address: Address,
  expect: Expectation,
  from: number,
  given?: AbortSignal,
): AsyncGenerator<WatchEvent> {
  const ended = new AbortController();
  const signal = given ? AbortSignal.any([given, ended.signal]) : ended.signal;
  const progress = progresses.hold(address.endpoint.client, address.id, () => new Progress(address));
  // A caller that aborts may never resume this generator, so `finally` alone would not do.
  signal.addEventListener('abort', progress.release);
  try {
    // A caller that names the loop could start the session itself, so for that caller we wait until it exists.
    if (expect.loop !== undefined) await untilStarted(address, signal);
    const looks = follow(address, { expect, signal, eager: true });
    const [draft, place] = [new Draft(), new Place(from)];
    for (let next = await looks.next(), isFirst = true; !next.done; isFirst = false) {
      const seen = next.value;
      if (isFirst && from > 0) yield { type: 'reset' };
      for await (const record of place.readOn(seen)) {
        signal.throwIfAborted();
        const entry = await entryOf(record, seen.log.segments);
        yield* draft.before(entry);
        yield { type: 'entry', entry };
      }
      let hasMoved = false as boolean;
      const moved = looks.next().finally(() => (hasMoved = true));
      moved.catch(() => undefined);
      while (!hasMoved && place.modelCallIn(seen) !== undefined) {
        const call = await Promise.race([moved.then(() => undefined), progress.value.next(signal)]);
        if (call && call.activity === place.modelCallIn(seen)) yield* draft.live(call);
      }
      next = await moved;
    }
  } finally {
    ended.abort();
    progress.release();
  }
}

async function untilStarted(address: Address, signal: AbortSignal): Promise<void> {
  for (let pauseMs = 25; !(await describe(address)); pauseMs = Math.min(1.5 * pauseMs, 1_000)) {
    await sleep(pauseMs, undefined, { signal });
  }
}

/** How far one watcher has read. It notices when a new run has another log than the one that was being read. */
class Place {
  #offset: number;
  #last?: { readonly runId: string; readonly nonce: string; readonly digest?: string };

  constructor(offset: number) {
    this.#offset = offset;
  }

  async *readOn({ log, run: { runId }, state }: Look): ReturnType<typeof readRecords> {
    const { nonce = log.nonce, digest } = this.#last ?? {};
    if (log.nonce === '') return;
    if (log.nonce !== nonce) throw replacedError();
    if (digest !== undefined && runId !== this.#last?.runId) {
      const last = state.length >= this.#offset ? await readRecord(log, this.#offset - 1) : undefined;
      if (last?.digest !== digest) throw replacedError();
    }
    this.#last = { runId, nonce, digest };
    if (state.length <= this.#offset) return;
    for await (const record of readRecords(log, this.#offset)) {
      this.#offset = record.offset + 1;
      this.#last = { runId, nonce, digest: record.digest };
      yield record;
    }
  }

  /** The model call that follows the entries read so far. Its progress is shown only then, so that it is never early. */
  modelCallIn({ reader: { fold }, run, state }: Look): string | undefined {
    const call = [...fold.activities.values()].find(({ type }) => type === 'infer');
    return call && !fold.hasEnded && state.length <= this.#offset ? `${run.runId}/${call.id}` : undefined;
  }
}
