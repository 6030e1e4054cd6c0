import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { INTERNAL } from '../../session/protocol/names.js';
import { askServer } from '../../store/server-calls.js';
import { SharedWork } from '../../store/sharing.js';
import { describe, handleOf, type Address } from '../transport/address.js';
import { modelCallIn, type ModelCall } from './model-call.js';

const QUICKEST_LOOK_MS = 25;
const SLOWEST_LOOK_MS = 250;

/** Reads the progress of one session's model calls from their heartbeats, once for all the watchers of this process. */
export class Progress {
  readonly #address: Address;
  #round?: SharedWork<ModelCall | undefined>;
  #attempt = { key: '', since: 0, isHinted: false };
  #pauseMs = QUICKEST_LOOK_MS;

  constructor(address: Address) {
    this.#address = address;
  }

  /** Gives the model call in progress after a pause that suits its pace. */
  next(signal: AbortSignal): Promise<ModelCall | undefined> {
    if (!this.#round?.isRunning) this.#round = new SharedWork((abandoned) => this.#read(abandoned));
    return this.#round.join(signal);
  }

  async #read(signal: AbortSignal): Promise<ModelCall | undefined> {
    await sleep(this.#pauseMs, undefined, { signal });
    const asked = Date.now();
    // If the server is away, the follower of the history says so.
    const session = await describe(this.#address).catch(() => undefined);
    const call = session && (await modelCallIn(this.#address, session, ['infer']));
    if (call && call.key !== this.#attempt.key) this.#attempt = { key: call.key, since: Date.now(), isHinted: false };
    const paceMs = call?.heartbeat ? call.heartbeat.paceMs / 2 : (Date.now() - this.#attempt.since) / 4;
    // A server that is slow to answer is asked less often.
    this.#pauseMs = Math.max(QUICKEST_LOOK_MS, Math.min(call ? paceMs : 0, SLOWEST_LOOK_MS), 2 * (Date.now() - asked));
    if (call?.isRunning && !this.#attempt.isHinted) this.#hint();
    return call;
  }

  /** Asks once for the progress of this call, and of the next, to be sent often. Nothing depends on the answer. */
  #hint(): void {
    this.#attempt.isHinted = true;
    const hint = (): Promise<unknown> =>
      handleOf(this.#address).executeUpdate(INTERNAL.watched, { updateId: randomUUID() });
    askServer(this.#address.endpoint, hint).catch(() => undefined);
  }
}
