import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import {
  ActivityCancelledError,
  ActivityNotFoundError,
  ActivityPausedError,
  ActivityResetError,
} from '@temporalio/client';

// The server hands an attempt to a poll that a frozen worker left open, times it out, and tells nobody. When the worker
// wakes, it must not start that attempt. No clock of this machine is compared with another's to decide that.

/** Shorter than a UUID, because history stores it twice for each step. */
const THIS_PROCESS = randomBytes(9).toString('base64url');
const RETRY_MS = 500;
/** A stamp that is older than this is not relied on, however long the attempt's timeouts are. */
const FRESH_MS = 2_000;

/**
 * Names this moment in this process. An activity puts one in its result, and the session hands it to the tools that it
 * starts afterwards. If the stamp is recent, so is their attempt, and the server need not be asked.
 */
export function stampNow(): string {
  return [THIS_PROCESS, performance.now().toFixed(), Date.now()].join('/');
}

/** Both clocks count: the monotonic one may stand still while the machine sleeps, and the other may be set back. */
function ageOf(stamp: string | undefined): number {
  const [process, monotonic, wall] = stamp?.split('/') ?? [];
  if (process !== THIS_PROCESS) return Infinity;
  return Math.max(performance.now() - Number(monotonic), Date.now() - Number(wall));
}

function isGivenUp(error: unknown): boolean {
  return [ActivityNotFoundError, ActivityCancelledError, ActivityPausedError, ActivityResetError].some(
    (kind) => error instanceof kind,
  );
}

/**
 * Starts an effect only while the server still counts on this attempt, and gives undefined if it does not. `start` is
 * called in the same tick as the last check, so that nothing else can block the event loop between the two.
 */
export async function startIfLive<T>(stamp: string | undefined, start: () => Promise<T>): Promise<T | undefined> {
  const { info, client, cancellationSignal } = Context.current();
  const margin = Math.min(info.heartbeatTimeoutMs ?? Infinity, info.startToCloseTimeoutMs) / 2;
  let isLive = ageOf(stamp) < Math.min(margin, FRESH_MS);
  while (!isLive && !cancellationSignal.aborted) {
    const asked = stampNow();
    try {
      await client.withDeadline(Date.now() + Math.max(margin, FRESH_MS), () =>
        client.activity.heartbeat(info.taskToken),
      );
      isLive = ageOf(asked) < margin;
    } catch (error) {
      if (isGivenUp(error)) return undefined;
      await sleep(RETRY_MS);
    }
  }
  return cancellationSignal.aborted ? undefined : start();
}
