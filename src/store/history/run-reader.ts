import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { LongloopError } from '../../session/errors.js';
import type { TailPage } from '../../session/log/tail.js';
import { LEGACY_QUERIES } from '../../session/protocol/names.js';
import { migrate, type FirstState } from '../../session/state/migration.js';
import type { SessionState } from '../../session/state/state.js';
import { describeWorkflow, type Execution } from '../executions.js';
import type { LogSource } from '../log-reader.js';
import { abortable, explainSilence, isNotFound, isUnanswered, type Server } from '../server-calls.js';
import { Registry, SharedWork } from '../sharing.js';
import { eventsAfter, isLarge, type HistoryEvent, type RunId } from './events.js';
import { pause, pollOrPause } from './poll-budget.js';
import { RunFold } from './run-fold.js';

/** The server ends an idle long poll well before this. */
const LONG_POLL_MS = 70_000;
const PAUSED_MS = 1_000;
/** A reader that nobody follows keeps its place for this long, which also bounds how long it holds erased text. */
const IDLE = { ttl: 300_000, ttlAutopurge: true, maxSize: 64 * 1024 * 1024, max: 10_000 };
const READER_BYTES = 8_192;

const followed = new Registry<RunReader>();
const idle = new WeakMap<Client, LRUCache<string, RunReader>>();

/** A run's state and its unsealed log. The state is the reader's own and moves on, so copy what must stay. */
export interface RunView extends Pick<LogSource, 'readTail'> {
  readonly state: SessionState;
}

/** Makes a query of the run, which only a legacy run needs. */
export type Ask = <T>(name: string, ...args: unknown[]) => Promise<T>;

/** Reads one run of a session from its history, with no worker, and keeps its place. All callers in a process share it. */
export class RunReader {
  readonly fold: RunFold;
  readonly #client: Client;
  readonly #run: RunId;
  #token?: Uint8Array;
  /** A large history is read from its end, which gives no place to long-poll from. */
  #isLarge = false;
  /** A fold that has failed cannot go on, though its cause may pass, as when a codec's key service was away. */
  #hasFailed = false;
  #folding: Promise<void> = Promise.resolve();
  #page?: SharedWork<void>;
  #rest?: SharedWork<void>;
  #waiting?: SharedWork<void>;

  private constructor(client: Client, { workflowId, runId }: RunId) {
    this.#client = client;
    this.#run = { workflowId, runId };
    this.fold = new RunFold(client, workflowId);
  }

  static of(client: Client, run: RunId): RunReader {
    const known = [followed.find(client, run.runId), idle.get(client)?.get(run.runId)];
    const reader = known.find((one) => one && !one.#hasFailed) ?? new RunReader(client, run);
    reader.#isLarge ||= isLarge(run);
    reader.#keep();
    return reader;
  }

  /** Drops what this process has read of a run that is deleted or has rolled over. */
  static forget(client: Client, runId: string): void {
    idle.get(client)?.delete(runId);
  }

  /** Keeps this the run's one reader until the returned function is called. */
  hold(): () => void {
    return followed.hold(this.#client, this.#run.runId, () => this).release;
  }

  /** Reads the history up to an event that the server is known to have. Rejects with `not_found` if the run is deleted. */
  async catchUp(server: Server, event: number, signal?: AbortSignal): Promise<void> {
    while (this.fold.lastEvent < event && !this.fold.hasEnded) {
      await (this.#isLarge ? this.#readRest(server, signal) : this.#nextPageInTime(server, signal));
    }
  }

  /** Reads all that the history holds now. */
  async refresh(server: Server, signal?: AbortSignal): Promise<void> {
    if (this.fold.hasEnded) return;
    await this.catchUp(server, (await this.#describe(server)).historyLength, signal);
  }

  /** Returns once the history has gone past this event, or has ended. Waiting costs no action. */
  async waitPast(server: Server, event: number, signal?: AbortSignal): Promise<void> {
    const wait = async (abandoned: AbortSignal): Promise<void> => {
      const hasPolled = this.#isLarge ? pause(abandoned) : pollOrPause(() => this.#nextPage(abandoned), abandoned);
      if (!(await hasPolled)) await this.refresh(server, abandoned);
    };
    while (this.fold.lastEvent <= event && !this.fold.hasEnded) {
      if (!this.#waiting?.isRunning) this.#waiting = new SharedWork(wait);
      await this.#waiting.join(signal);
    }
  }

  /** Gives the run as far as it has been read. For a legacy run it asks a worker. */
  async view(ask: Ask): Promise<RunView> {
    const { state, tail, isLegacy, activities } = this.fold;
    if (isLegacy) {
      const asked = migrate((await ask<{ state: FirstState }>(LEGACY_QUERIES.state)).state);
      // Such a state does not say that a block is being checked again, but the history shows the probe.
      if ([...activities.values()].some(({ type }) => type === 'probe')) asked.recheckDrift = true;
      return { state: asked, readTail: (range) => ask(LEGACY_QUERIES.tail, range) };
    }
    const readTail: RunView['readTail'] = ({ from, to }) => {
      const page: TailPage = {
        nonce: state.origin.nonce,
        length: state.length,
        sealed: tail.sealed,
        records: tail.page(from, to),
      };
      return Promise.resolve(JSON.parse(JSON.stringify(page)) as TailPage);
    };
    return { state, readTail };
  }

  #readRest(server: Server, signal?: AbortSignal): Promise<void> {
    const read = async (abandoned: AbortSignal): Promise<void> => {
      const events = await eventsAfter(server, this.#run, this.fold.lastStored, abandoned).catch((error: unknown) => {
        throw isNotFound(error) ? this.#gone() : error;
      });
      await this.#add(events);
    };
    if (!this.#rest?.isRunning) this.#rest = new SharedWork(read);
    return this.#rest.join(signal);
  }

  async #nextPageInTime(server: Server, signal?: AbortSignal): Promise<void> {
    const late = AbortSignal.timeout(server.timeoutMs);
    await this.#nextPage(signal ? AbortSignal.any([signal, late]) : late).catch(async (error: unknown) => {
      const failure = late.aborted ? await explainSilence(server, error) : error;
      // The history may have grown large since it was described.
      if (failure instanceof LongloopError && failure.code === 'overloaded') await this.#describe(server);
      if (!this.#isLarge) throw failure;
    });
  }

  async #describe(server: Server): Promise<Execution> {
    const run = await describeWorkflow(server, this.#run.workflowId, this.#run.runId);
    if (!run) throw this.#gone();
    this.#isLarge ||= isLarge(run);
    return run;
  }

  #nextPage(signal: AbortSignal): Promise<void> {
    if (!this.#page?.isRunning) this.#page = new SharedWork((abandoned) => this.#readPage(abandoned));
    return this.#page.join(signal);
  }

  async #readPage(signal: AbortSignal): Promise<void> {
    const [client, before] = [this.#client, this.fold.lastEvent];
    // A page that was abandoned may still be folding. If that failed, so does every later read of this reader.
    await this.#folding;
    if (this.fold.lastEvent > before) return;
    const request = {
      namespace: client.options.namespace,
      execution: this.#run,
      nextPageToken: this.#token,
      waitNewEvent: true,
    };
    const poll = (): ReturnType<Client['workflowService']['getWorkflowExecutionHistory']> =>
      client.withDeadline(Date.now() + LONG_POLL_MS, () => client.workflowService.getWorkflowExecutionHistory(request));
    const { history, nextPageToken } = await abortable(client, signal, poll).catch(async (error: unknown) => {
      if (isNotFound(error)) throw this.#gone();
      throw isUnanswered(error) && !signal.aborted
        ? await explainSilence({ client, timeoutMs: LONG_POLL_MS }, error)
        : error;
    });
    signal.throwIfAborted();
    const events = history?.events ?? [];
    if (this.fold.leavesGap(events)) {
      // The server skips events if more than a page of them was added during the reading. So we begin again.
      this.#token = undefined;
      return;
    }
    if (nextPageToken.length > 0) this.#token = nextPageToken;
    await this.#add(events);
    // The server does not wait for the events of a paused workflow, and gives no place to go on from.
    const isPaused = nextPageToken.length === 0 && !this.fold.hasEnded && this.fold.lastEvent === before;
    if (isPaused) await sleep(PAUSED_MS, undefined, { signal });
  }

  async #add(events: readonly HistoryEvent[]): Promise<void> {
    this.#folding = this.#folding.then(() => this.fold.add(events));
    await this.#folding.catch((error: unknown) => {
      this.#hasFailed = true;
      RunReader.forget(this.#client, this.#run.runId);
      throw error;
    });
    this.#keep();
  }

  #keep(): void {
    const cache = idle.get(this.#client) ?? new LRUCache<string, RunReader>(IDLE);
    idle.set(this.#client, cache);
    // The cache takes a new size only with a new value.
    cache.delete(this.#run.runId);
    cache.set(this.#run.runId, this, { size: READER_BYTES + 2 * (this.fold.bytes + this.fold.tail.bytes) });
  }

  #gone(): LongloopError {
    RunReader.forget(this.#client, this.#run.runId);
    return new LongloopError('not_found', `The run of the session "${this.#run.workflowId}" has been deleted.`);
  }
}
