import type { Json, JsonObject } from '../../messages/values.js';
import type { Stored } from './stored.js';

/** How a wait ended. */
export interface Wake {
  readonly reason: 'time' | 'event' | 'answer' | 'finished' | 'failed' | 'timeout';
  /** The event's payload, the answer, or the result or failure of the workflow or activity. */
  readonly value?: unknown;
  /** The `data` that `waitFor` was given, as JSON. */
  readonly data?: unknown;
}

interface WorkRequest {
  readonly type: string;
  readonly taskQueue: string;
  readonly args: readonly Json[];
}

/** A checked wait as plain JSON. A time has `at`, in milliseconds since the epoch, and `afterMs` if it was a duration. */
export interface WaitRequest {
  readonly kind: 'time' | 'event' | 'question' | 'workflow' | 'activity';
  readonly at?: number;
  readonly afterMs?: number;
  readonly event?: string;
  readonly question?: string;
  readonly choices?: readonly string[];
  readonly workflow?: WorkRequest;
  readonly activity?: WorkRequest & { readonly timeoutMs?: number; readonly attempts?: number };
  readonly timeoutMs?: number;
  readonly data?: Json;
  readonly background?: string;
}

/** A tool has returned a wait. Its call stays open, or goes on in the background under the negated offset of this entry. */
export interface WaitingEntry {
  readonly type: 'waiting';
  readonly call: number;
  readonly id: string;
  readonly tool: string;
  readonly wait: WaitRequest;
  /** The tool has an `onWake`, which gives the result. */
  readonly wakes?: true;
  /** The keys of the session's state that the call changed. */
  readonly state?: JsonObject;
  /** The workspace as the call left it, if it changed any file. */
  readonly snapshot?: string;
}

export interface WaitEndedEntry {
  readonly type: 'wait_ended';
  /** The call that waited. A parent that cancels a delegate's question logs that too, with its call to the delegate. */
  readonly call: number;
  readonly id: string;
  /** `unknown` means that the team's work timed out or was stopped, so it may or may not have had its effect. */
  readonly cause: Wake['reason'] | 'cancelled' | 'unknown';
  readonly value?: Json;
  /** The wait had ended with an unknown outcome, for which its call was held. This is its true end. */
  readonly late?: true;
  /** The offset of the event's entry, if it came with parts. */
  readonly partsAt?: number;
  /** Who cancelled it, and why. */
  readonly actor?: string;
  readonly reason?: string;
}

/** True of a wait for one of the team's workflows or activities. */
export function isWork({ kind }: Pick<WaitRequest, 'kind'>): boolean {
  return kind === 'workflow' || kind === 'activity';
}

/** True if nobody knows whether the wait's work has had its effect, and not even `onWake` is asked. */
export function leavesDoubt({ kind }: Pick<WaitRequest, 'kind'>, cause: WaitEndedEntry['cause']): boolean {
  return cause === 'unknown' || (cause === 'timeout' && kind === 'activity');
}

/** An event has come. It ends the oldest wait for its name, or is kept for the next one. */
export interface NotifiedEntry {
  readonly type: 'notified';
  readonly event: string;
  readonly payload?: Json;
  readonly id?: string;
  /** Its parts, as the JSON of a user's message. */
  readonly body?: Stored<JsonObject>;
  /** The number of old events, which nothing waited for, that it pushes out. */
  readonly drops?: number;
}

/** A wait as a status shows it. Times are in milliseconds since the epoch. */
export interface WaitStatus {
  readonly id: string;
  readonly kind: WaitRequest['kind'];
  readonly tool: string;
  readonly since: number;
  /** When its time comes, or it times out. */
  readonly until?: number;
  readonly event?: string;
  /** The name of the workflow or the activity. */
  readonly type?: string;
  readonly background?: true;
}
