import { setTimeout as sleep } from 'node:timers/promises';
import { isGrpcServiceError } from '@temporalio/client';
import { isUnanswered, type Channel } from './channel.js';

const NOT_FOUND = 5;
/** The server ends an idle long poll well before this. */
const LONG_POLL_MS = 70_000;
const LONGEST_PAUSE_MS = 250;

/** A caller that is already waiting gives a worker time to be replaced: this many of its usual timeouts. */
export const PATIENCE = 6;

/** Long-polls a session's history as a wake-up. That adds no events and needs no worker. */
export class HistoryFollower {
  readonly #channel: Channel;
  readonly #signal?: AbortSignal;
  #runId?: string;
  #token?: Uint8Array;
  #ended = false;

  constructor(channel: Channel, signal?: AbortSignal) {
    this.#channel = channel;
    this.#signal = signal;
  }

  /** Whether this run was seen to end. If it is still the current one, the session is closed. */
  hasEnded(runId: string): boolean {
    return this.#ended && this.#runId === runId;
  }

  /** Returns at an event after `since`, at the end of the run, or after a long silence. */
  async wait(since: { runId: string; event: number }, kind: 'any' | 'memo'): Promise<void> {
    if (since.runId !== this.#runId) [this.#runId, this.#token, this.#ended] = [since.runId, undefined, false];
    const began = Date.now();
    while (!this.#ended) {
      const events = await this.#poll();
      const news = events.filter(({ eventId }) => Number(eventId) > since.event);
      const changedMemo = news.some((event) => event.workflowPropertiesModifiedEventAttributes);
      if (events.length === 0 || changedMemo || (kind === 'any' && news.length > 0)) return;
      // A long exchange is followed in ever larger batches, at a cost of a fiftieth of the wait.
      if (news.length > 0) await sleep(Math.min(LONGEST_PAUSE_MS, (Date.now() - began) / 50));
    }
  }

  async #poll(): Promise<{ eventId?: unknown; workflowPropertiesModifiedEventAttributes?: unknown }[]> {
    const { id, endpoint } = this.#channel;
    const { client } = endpoint;
    const signal = this.#signal;
    const request = {
      namespace: client.options.namespace,
      execution: { workflowId: id, runId: this.#runId },
      nextPageToken: this.#token,
      waitNewEvent: true,
    };
    const poll = (): ReturnType<typeof client.workflowService.getWorkflowExecutionHistory> =>
      client.withDeadline(Date.now() + LONG_POLL_MS, () => client.workflowService.getWorkflowExecutionHistory(request));
    try {
      signal?.throwIfAborted();
      const { history, nextPageToken } = await (signal ? client.withAbortSignal(signal, poll) : poll());
      this.#token = nextPageToken;
      this.#ended = nextPageToken.length === 0;
      return history?.events ?? [];
    } catch (error) {
      signal?.throwIfAborted();
      if (!isGrpcServiceError(error)) throw error;
      // The caller's next request finds out whether the session or the server is gone for good.
      if (Number(error.code) === NOT_FOUND) this.#ended = true;
      else if (!isUnanswered(error)) throw error;
      await sleep(LONGEST_PAUSE_MS);
      return [];
    }
  }
}
