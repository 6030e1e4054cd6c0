import { getClient } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { INTERNAL } from '../src/session/protocol/names.js';
import type { Bindings } from './bindings.js';

const MOST_SESSIONS = 10_000;
const MOST_INSTANCES = 500_000;
/** A session that is not told within this time finds out when its next call is not taken. */
const HAND_OVER_MS = 5_000;

/** This worker as the home of sessions: its own task queue, and the instances that factories have made for them. */
export class OwnQueue {
  readonly name: string;
  readonly instances: Bindings;
  readonly #sessions = new LRUCache<string, Client>({ max: MOST_SESSIONS });
  /** The key of each instance that has been made, by the id of its stay. It outlives the instance. */
  readonly #made = new LRUCache<string, string>({ maxSize: MOST_INSTANCES, sizeCalculation: () => 1 });
  #isLeaving = false;

  constructor(name: string, instances: Bindings) {
    this.name = name;
    this.instances = instances;
  }

  /** Gives the queue's name to a session, which will be told when the worker stops. Gives nothing once it is stopping. */
  offerTo(session: string): string | undefined {
    this.#sessions.set(session, getClient());
    return this.#isLeaving ? undefined : this.name;
  }

  noteInstance(id: string, key: string): void {
    this.#made.set(id, key);
  }

  /** True if the stay has had an instance, and the one under `key` would be another. */
  hasLost(id: string, key: string): boolean {
    const made = this.#made.get(id);
    return made !== undefined && (made !== key || !this.instances.has(key));
  }

  dispose(id: string): void {
    this.instances.drop(this.#made.get(id) ?? '');
  }

  /** Tells its sessions to go elsewhere. It never rejects. */
  async handOver(): Promise<void> {
    this.#isLeaving = true;
    const deadline = Date.now() + HAND_OVER_MS;
    const tell = ([session, client]: [string, Client]): Promise<unknown> =>
      client
        .withDeadline(deadline, () =>
          client.workflow.getHandle(session).signal(INTERNAL.homeLeft, { queue: this.name }),
        )
        .catch(() => undefined);
    await pMap([...this.#sessions.entries()], tell, { concurrency: 32 });
  }
}
