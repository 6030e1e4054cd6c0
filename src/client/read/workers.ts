import { LongloopError } from '../../session/errors.js';
import type { Endpoint } from '../transport/address.js';
import { serverClock } from '../transport/server-clock.js';
import { lastPoll } from '../transport/workers.js';

/** The server forgets a worker after this long. */
const REMEMBERED_MS = 300_000;

/** Says for how many milliseconds no worker has asked for work. Undefined if the caller may not describe task queues. */
export async function silenceOfWorkers(endpoint: Endpoint): Promise<number | undefined> {
  try {
    const polledAt = await lastPoll(endpoint, endpoint.taskQueue);
    if (polledAt === undefined) return REMEMBERED_MS;
    return Math.max(0, (serverClock(endpoint.client)?.() ?? Date.now()) - polledAt);
  } catch (error) {
    if (error instanceof LongloopError) throw error;
    return undefined;
  }
}
