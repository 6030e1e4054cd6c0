import { setTimeout as sleep } from 'node:timers/promises';
import { NamespaceNotFoundError, type WorkflowExecutionDescription } from '@temporalio/client';
import { isOpen } from '../../store/executions.js';
import { abortable } from '../../store/server-calls.js';
import { describe, patienceMs, type Address } from '../transport/address.js';
import { Congestion } from './congestion.js';
import { hasCode } from '../transport/failures.js';
import { endOfHistory, eventAfter, type Cursor } from './history-wait.js';
import { Registry, SharedWork } from '../transport/sharing.js';

/** What the server said of a session at one moment. */
export interface Look {
  /** Counts the poller's requests, so that a higher number was asked for later. */
  readonly number: number;
  /** Undefined if there is no such workflow. */
  readonly session?: WorkflowExecutionDescription;
  /** Differs between two looks if the history has moved between them. */
  readonly position: string;
}

/** About four times the milliseconds of CPU that one look costs the server and the client together. */
const LOOK_COST = 8;
const YOUNGEST_AGE_MS = 30;
const LONGEST_PAUSE_MS = 1_000;
const LONGEST_CONGESTED_PAUSE_MS = 3_000;
/** What follows a silence of this length is news, as a reply is after a slow model call, and is looked at closely. */
const SILENCE_MS = 250;

const pollers = new Registry<Poller>();
const congestions = new WeakMap<object, Congestion>();
/** How many of this process's pollers are following a history that moves. */
let pausing = 0;

/**
 * Looks at one session for all the waiters and watchers of this process, and only while one of them waits. While the
 * history moves, it describes the session at growing intervals. Once it stands still, it long-polls for the next event.
 */
export class Poller {
  readonly #address: Address;
  readonly #congestion: Congestion;
  #latest?: Look;
  #asked = 0;
  #round?: SharedWork<Look>;
  /** Ends the wait before the next look. */
  #hurry = new AbortController();
  #waiting?: 'paced' | 'pausing' | 'listening';
  /** The interval that a watcher wants. It lapses unless the watcher asks again after the next look. */
  #pace?: { readonly ms: number; readonly through: number };
  #isStill = false;
  #cursor?: Cursor;
  #busySince = Date.now();
  #lookMs = 0;

  private constructor(address: Address) {
    this.#address = address;
    const { connection } = address.endpoint.client;
    this.#congestion = congestions.get(connection) ?? new Congestion();
    congestions.set(connection, this.#congestion);
  }

  /** Gives the session's poller, which the caller must release. */
  static hold(address: Address): { readonly value: Poller; readonly release: () => void } {
    const held = pollers.hold(address.endpoint.client, address.id, () => new Poller(address));
    held.value.#refresh();
    return held;
  }

  /** Tells the session's poller, if there is one, that this process has just changed the session. */
  static expectNews({ endpoint, id }: Address): void {
    const poller = pollers.find(endpoint.client, id);
    if (poller) poller.#refresh();
  }

  /** Gives a look newer than `after`. With `paceMs` it comes after about that long, even if the history stands still. */
  next(after: Look | undefined, signal?: AbortSignal, paceMs?: number): Promise<Look> {
    if (paceMs !== undefined) {
      this.#pace = { ms: paceMs, through: (this.#latest?.number ?? 0) + 1 };
      if (this.#waiting !== 'paced') this.#endWait();
    }
    return this.#latest && this.#latest !== after ? Promise.resolve(this.#latest) : this.#join(signal);
  }

  /** Gives, as soon as it can, a look that was asked for after this call. */
  async now(signal?: AbortSignal): Promise<Look> {
    for (const asked = this.#asked; ;) {
      const coming = this.#join(signal, true);
      this.#endWait();
      const look = await coming;
      if (look.number > asked) return look;
    }
  }

  #refresh(): void {
    this.#busySince = Date.now();
    if (this.#waiting === 'pausing') this.#endWait();
  }

  #endWait(): void {
    if (this.#waiting) this.#hurry.abort();
  }

  #join(signal: AbortSignal | undefined, atOnce = false): Promise<Look> {
    if (!this.#round?.isRunning) this.#round = new SharedWork((abandoned) => this.#waitAndLook(abandoned, atOnce));
    return this.#round.join(signal);
  }

  async #waitAndLook(abandoned: AbortSignal, atOnce: boolean): Promise<Look> {
    const previous = this.#latest;
    let wasWoken = false;
    if (previous && !atOnce) {
      const hurry = (this.#hurry = new AbortController());
      abandoned.addEventListener('abort', () => {
        hurry.abort();
      });
      // Whatever keeps us from waiting, the look that follows reports it. The pause keeps that from being a tight loop.
      wasWoken = await this.#wait(previous, hurry.signal).catch(() => pause(LONGEST_PAUSE_MS, hurry.signal));
      abandoned.throwIfAborted();
    }
    this.#waiting = undefined;

    const look = await this.#look(abandoned);
    this.#isStill = !wasWoken && look.position === previous?.position;
    if (!this.#isStill) this.#cursor = undefined;
    return (this.#latest = look);
  }

  /** Waits until it is time to look again. True if an event ended the wait. */
  async #wait({ number, session }: Look, hurry: AbortSignal): Promise<boolean> {
    if (this.#pace && number <= this.#pace.through) {
      this.#waiting = 'paced';
      // A server that is slow to answer is asked less often.
      return pause(Math.max(this.#pace.ms, 2 * this.#lookMs), hurry);
    }
    if (!this.#isStill || !session || !isOpen(session)) {
      this.#waiting = 'pausing';
      return this.#pauseInTurn(hurry);
    }

    this.#waiting = 'listening';
    if (!this.#cursor) {
      // We look once more before we listen, for the events between the last look and the cursor.
      this.#cursor = await endOfHistory(this.#address, session.runId, hurry);
      return this.#cursor ? false : pause(session.status.name === 'PAUSED' ? LONGEST_PAUSE_MS : 0, hurry);
    }
    const since = Date.now();
    await eventAfter(this.#address, this.#cursor, hurry);
    if (Date.now() - since > SILENCE_MS) this.#busySince = Date.now();
    return true;
  }

  /** The pause is worked out again as it goes, since it shrinks when the other sessions end. */
  async #pauseInTurn(hurry: AbortSignal): Promise<false> {
    const since = Date.now();
    const ageMs = Math.max(YOUNGEST_AGE_MS, since - this.#busySince);
    const leftMs = (): number => {
      // Short pauses take CPU from the sessions, and long ones make a reply late. The square root minimises the sum.
      const best = Math.min(Math.sqrt(LOOK_COST * pausing * ageMs), LONGEST_PAUSE_MS);
      // A congested server gets about one look at a time from this process.
      const inTurn = Math.min(this.#congestion.queueMs * pausing, LONGEST_CONGESTED_PAUSE_MS);
      return since + Math.max(best, inTurn) - Date.now();
    };
    pausing += 1;
    while (leftMs() > 0 && !hurry.aborted) await pause(Math.min(leftMs(), SILENCE_MS), hurry);
    pausing -= 1;
    return false;
  }

  /** Describes the session. It outlasts a server that is overloaded or restarting, with ever longer pauses. */
  async #look(signal: AbortSignal): Promise<Look> {
    const { endpoint } = this.#address;
    const deadline = Date.now() + patienceMs(endpoint);
    for (let pauseMs = 100; ; pauseMs = Math.min(2 * pauseMs, 5 * LONGEST_PAUSE_MS)) {
      const [number, since] = [++this.#asked, Date.now()];
      try {
        const session = await abortable(endpoint.client, signal, () => describe(this.#address));
        this.#lookMs = Math.min(Date.now() - since, LONGEST_PAUSE_MS);
        this.#congestion.note(this.#lookMs);
        const position = [session?.runId, session?.historyLength, session?.status.name].join('/');
        return { number, session, position };
      } catch (error) {
        // A dev server that is starting denies for a moment that it has its namespaces.
        const isRestarting = error instanceof NamespaceNotFoundError && this.#latest !== undefined;
        if (!(isRestarting || hasCode(error, 'no_server')) || Date.now() >= deadline) throw error;
      }
      await sleep(pauseMs, undefined, { signal });
    }
  }
}

/** Sleeps, unless `hurry` ends it sooner. */
function pause(ms: number, hurry: AbortSignal): Promise<false> {
  return sleep(ms, false as const, { signal: hurry }).catch(() => false);
}
