import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowExecutionDescription } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { Progress } from '../messages/values.js';
import type { Failure } from '../session/entries.js';
import { decodeRecord, type LogEntry } from '../session/log-entry.js';
import type { AttemptFailure } from '../session/outcomes.js';
import { progressSince, type Heartbeat } from '../session/progress.js';
import { readRecords } from '../store/log-reader.js';
import { decodePayload } from '../store/payloads.js';
import type { Channel } from './channel.js';
import { HistoryFollower, PATIENCE } from './history-follower.js';

/**
 * The text and refusal deltas since the last `reset` or turn always add up to the text of the turn that follows them,
 * also for a turn that was committed before the watching began.
 */
export type WatchEvent =
  | { readonly type: 'entry'; readonly entry: LogEntry }
  | { readonly type: 'progress'; readonly progress: Progress }
  /** Drop the progress since the last turn: its attempt failed. A watch from an offset past zero begins with one. */
  | { readonly type: 'reset' }
  /** A model call's `attempt` has failed, and another will follow. Live only. */
  | { readonly type: 'retry'; readonly attempt: number; readonly error: Failure };

type PendingActivity = NonNullable<WorkflowExecutionDescription['raw']['pendingActivities']>[number];

/** How often to look until the first heartbeat tells the worker's pace, and while an attempt waits to be retried. */
const FIRST_LOOK_MS = 25;
const RETRY_LOOK_MS = 250;
const MOST_DEFERRALS = 10;

/** What a watcher has been shown of the model call in progress. */
class Shown {
  #attempt = '';
  #position = 0;
  #text = '';
  #blockId = '0';
  #any = false;

  isOf(attempt: string): boolean {
    return attempt === this.#attempt;
  }

  *live(attempt: string, heartbeat: Heartbeat | undefined): Generator<WatchEvent> {
    if (attempt !== this.#attempt) yield* this.reset();
    this.#attempt = attempt;
    // If the window has moved past this watcher, the rest of the text comes with the turn.
    const unseen = heartbeat && progressSince(heartbeat, this.#position);
    if (!unseen) return;
    this.#position = unseen.end;
    for (const progress of unseen.items) {
      this.#any = true;
      if (progress.type === 'text' || progress.type === 'refusal') {
        this.#text += progress.text;
        this.#blockId = progress.blockId;
      }
      yield { type: 'progress', progress };
    }
  }

  *before(entry: LogEntry): Generator<WatchEvent> {
    if (entry.type === 'reply') yield* this.reset();
    if (entry.type !== 'turn') return;
    if (!entry.turn.text.startsWith(this.#text)) yield* this.reset();
    const text = entry.turn.text.slice(this.#text.length);
    const type = entry.stop === 'refusal' ? 'refusal' : 'text';
    if (text !== '') yield { type: 'progress', progress: { type, blockId: this.#blockId, text } };
    this.#clear();
  }

  *reset(): Generator<WatchEvent> {
    if (this.#any) yield { type: 'reset' };
    this.#clear();
  }

  #clear(): void {
    [this.#position, this.#text, this.#blockId, this.#any] = [0, '', '0', false];
  }
}

/** Ends when the session has closed and its last entry has been given. */
export async function* watch(
  channel: Channel,
  nonce: string,
  from: number,
  signal?: AbortSignal,
): AsyncGenerator<WatchEvent> {
  const log = channel.log(nonce, { signal, timeoutMs: channel.endpoint.timeoutMs * PATIENCE });
  const history = new HistoryFollower(channel, signal);
  const shown = new Shown();
  let next = from;
  let read = '';
  let deferred = 0;
  if (from > 0) yield { type: 'reset' };

  for (;;) {
    signal?.throwIfAborted();
    const described = await channel.describe();
    if (!described) throw channel.notFoundError();
    const { runId, historyLength, status, raw } = described;

    // Between workflow tasks any number of watchers can query at once. During one, all but the first are refused.
    if (raw.pendingWorkflowTask && ++deferred <= MOST_DEFERRALS) {
      await sleep(FIRST_LOOK_MS);
      continue;
    }
    deferred = 0;

    // Progress is shown only while the history stands where it stood before the log was read, so it is never early.
    if (read !== `${runId}/${historyLength}`) {
      read = `${runId}/${historyLength}`;
      for await (const record of readRecords(log, next)) {
        const entry = await decodeRecord(record, log.segments.load);
        yield* shown.before(entry);
        yield { type: 'entry', entry };
        next = entry.offset + 1;
      }
      continue;
    }
    if (status.name !== 'RUNNING' && status.name !== 'CONTINUED_AS_NEW') return;

    const call = raw.pendingActivities?.find(({ activityType }) => activityType?.name === 'infer');
    if (!call) {
      await history.wait({ runId, event: historyLength });
      continue;
    }
    const heartbeat = await detailOf<Heartbeat>(channel, call, call.heartbeatDetails?.payloads?.[0]);
    const current = heartbeat?.attempt === call.attempt ? heartbeat : undefined;
    const attempt = [runId, call.activityId, call.attempt].join('/');
    if (call.lastFailure && !shown.isOf(attempt)) {
      yield* shown.reset();
      yield { type: 'retry', attempt: (call.attempt ?? 2) - 1, error: await lastError(channel, call) };
    }
    yield* shown.live(attempt, current);
    await sleep(current ? current.paceMs / 2 : heartbeat ? RETRY_LOOK_MS : FIRST_LOOK_MS);
  }
}

/** A failure has no details if the server timed the attempt out, or found them too large to keep. */
async function lastError(channel: Channel, call: PendingActivity): Promise<Failure> {
  const { applicationFailureInfo: thrown, message } = call.lastFailure ?? {};
  const details = await detailOf<AttemptFailure>(channel, call, thrown?.details?.payloads?.[0]);
  return details?.error ?? { code: thrown?.type ?? 'attempt_lost', message: message ?? '' };
}

async function detailOf<T>(
  { id, endpoint: { client } }: Channel,
  call: PendingActivity,
  payload: Payload | undefined,
): Promise<T | undefined> {
  if (!payload) return undefined;
  const { namespace } = client.options;
  const activityId = call.activityId ?? undefined;
  const context = { type: 'activity' as const, namespace, workflowId: id, activityId, isLocal: false };
  return (await decodePayload(client, payload, context)) as T;
}
