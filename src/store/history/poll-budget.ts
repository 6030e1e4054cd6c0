import { setTimeout as sleep } from 'node:timers/promises';
import { isExhausted } from '../server-calls.js';

/** A frontend allows a namespace 1,200 long polls of histories, which all its clients share. */
const MOST_POLLS = 512;
/** After the server has refused one, this process makes no new long poll for this long. */
const THROTTLE_MS = 30_000;
/** The followers that have no poll look in turn, this far apart, and none more often than `SHORTEST_PAUSE_MS`. */
const TURN_MS = 5;
const SHORTEST_PAUSE_MS = 250;

let polls = 0;
let pausing = 0;
let throttledUntil = 0;

/** Makes a long poll if this process may. Otherwise it pauses, and gives false: the caller should then look for itself. */
export async function pollOrPause(poll: () => Promise<void>, signal: AbortSignal): Promise<boolean> {
  if (polls < MOST_POLLS && Date.now() >= throttledUntil) {
    polls += 1;
    try {
      await poll();
      return true;
    } catch (error) {
      if (!isExhausted(error)) throw error;
      throttledUntil = Date.now() + THROTTLE_MS;
    } finally {
      polls -= 1;
    }
  }
  return pause(signal);
}

export async function pause(signal: AbortSignal): Promise<false> {
  pausing += 1;
  await sleep(Math.max(SHORTEST_PAUSE_MS, pausing * TURN_MS), undefined, { signal }).finally(() => (pausing -= 1));
  return false;
}
