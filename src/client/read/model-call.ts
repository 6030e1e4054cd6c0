import type { WorkflowExecutionDescription } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { Failure } from '../../session/log/entries.js';
import type { AttemptFailure } from '../../session/protocol/outcomes.js';
import type { Heartbeat } from '../../session/protocol/progress.js';
import { decodePayload } from '../../store/payloads.js';
import { refuseNewerVersion } from '../../store/versions.js';
import { timestampMs } from '../../store/server-calls.js';
import type { Address } from '../transport/address.js';

type PendingActivity = NonNullable<WorkflowExecutionDescription['raw']['pendingActivities']>[number];

const STARTED = 2;

/** A model call that has failed, and is being tried again. */
export interface Retry {
  /** The number of the attempt that failed last, from 1. */
  readonly attempt: number;
  readonly error: Failure;
  /** When the next attempt is due, in milliseconds since the epoch. It is absent while that attempt runs. */
  readonly nextAt?: number;
}

/** The attempt at a model call that is running, or that waits to run. */
export interface ModelCall {
  /** Tells this attempt from every other. */
  readonly key: string;
  /** Names the activity, as its run's id and its own. */
  readonly activity: string;
  /** A worker has the attempt. */
  readonly isRunning: boolean;
  /** Undefined until this attempt has sent one. */
  readonly heartbeat?: Heartbeat;
  readonly retry?: Retry;
}

/** Reads the model call in progress from a session's description. `activities` names the kinds of call that count. */
export async function modelCallIn(
  address: Address,
  { runId, raw }: WorkflowExecutionDescription,
  activities: readonly string[],
): Promise<ModelCall | undefined> {
  const call = raw.pendingActivities?.find(({ activityType }) => activities.includes(activityType?.name ?? ''));
  if (!call) return undefined;
  const heartbeat = await detailOf<Heartbeat>(address, call, call.heartbeatDetails?.payloads?.[0]);
  if (heartbeat) refuseNewerVersion("The model call's progress", heartbeat);
  return {
    key: [runId, call.activityId, call.attempt].join('/'),
    activity: [runId, call.activityId].join('/'),
    isRunning: (call.state as number) === STARTED,
    heartbeat: heartbeat?.attempt === call.attempt ? heartbeat : undefined,
    retry: call.lastFailure ? await retryOf(address, call) : undefined,
  };
}

async function retryOf(address: Address, call: PendingActivity): Promise<Retry> {
  const { applicationFailureInfo: thrown, message } = call.lastFailure ?? {};
  // A failure has no details if the server timed the attempt out, or found them too large to keep.
  const details = await detailOf<AttemptFailure>(address, call, thrown?.details?.payloads?.[0]);
  const error = details?.error ?? { code: thrown?.type ?? 'attempt_lost', message: message ?? '' };
  const nextAt = timestampMs(call.nextAttemptScheduleTime);
  return { attempt: (call.attempt ?? 2) - 1, error, ...(nextAt !== undefined && { nextAt }) };
}

async function detailOf<T>(
  { id, endpoint: { client } }: Address,
  call: PendingActivity,
  payload: Payload | undefined,
): Promise<T | undefined> {
  if (!payload) return undefined;
  const { namespace } = client.options;
  const activityId = call.activityId ?? undefined;
  const context = { type: 'activity' as const, namespace, workflowId: id, activityId, isLocal: false };
  return (await decodePayload(client, payload, context)) as T;
}
