import { hasCode } from '../../browser/api.js';
import type { Workers } from '../../http/console-routes.js';
import { api } from './api.js';
import { Store } from './store.js';

/** A worker with nothing to do asks for work once a minute. */
const LONGEST_SILENCE_MS = 70_000;

/** When Temporal and a worker were last known to be there, by this browser's clock. */
export const heard = new Store({ server: 0, worker: 0 });

/** Gives true if no worker is asking for work. */
export async function checkWorkers(signal: AbortSignal): Promise<boolean> {
  const server = Date.now();
  const { silentMs } = await api.get<Workers>('/console/workers', signal);
  heard.set({ server, worker: server - (silentMs ?? Infinity) });
  return (silentMs ?? 0) > LONGEST_SILENCE_MS;
}

/** True if an error of this time came from an outage that has ended since. */
export function hasPassed(error: Error, time: number, { server, worker }: typeof heard.value): boolean {
  if (hasCode(error, 'no_worker')) return worker > time;
  return hasCode(error, 'offline', 'no_server', 'signed_out') && server > time;
}
