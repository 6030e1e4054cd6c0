import type { Client } from '@temporalio/client';

/**
 * Gives a time that the server's clock has certainly reached. It counts on from a reading by `performance.now()`, which
 * nobody can set. If that stands still while the machine sleeps, the time is only too early, and so still certain.
 */
export type ServerClock = () => number;

/** Two clocks run at slightly different rates, so a reading is trusted only for this long. */
const TRUSTED_MS = 300_000;

const readings = new WeakMap<Client, { readonly time: number; readonly at: number }>();

export function learnServerTime(client: Client, time: number): void {
  readings.set(client, { time, at: performance.now() });
}

/** Undefined unless a session has told this client the time lately. */
export function serverClock(client: Client): ServerClock | undefined {
  const reading = readings.get(client);
  if (!reading || performance.now() - reading.at > TRUSTED_MS) return undefined;
  return () => reading.time + performance.now() - reading.at;
}
