import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import { draw } from '../harness/random.js';
import { followLedger } from './ledger.js';
import { isSlowJob } from './orders.js';

const DELEGATE_SHARE = 0.25;
const RETRY_MS = 500;

export type Stop = 'cancel' | 'terminate';

/** An operator who cancels and terminates sessions' children, each just after it has had an effect. */
export class Saboteur {
  /** What it has tried on each delegate and each `loopWork`, by workflow id. Some had ended by then. */
  readonly stops = new Map<string, Stop>();
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  async run(ledger: string, roots: readonly string[], done: AbortSignal): Promise<void> {
    const turns = { job: 0, delegate: 0 };
    for await (const { what, ref, session: child } of followLedger(ledger, done)) {
      if (child === undefined || roots.includes(child) || this.stops.has(child)) continue;
      if (what === 'job' ? !isSlowJob(ref) : draw(`stop ${ref}`) >= DELEGATE_SHARE) continue;
      // They alternate, so that a small run has both.
      const stop = turns[what === 'job' ? what : 'delegate']++ % 2 === 0 ? 'terminate' : 'cancel';
      this.stops.set(child, stop);
      this.#stop(child, stop, done);
    }
  }

  #stop(child: string, stop: Stop, done: AbortSignal): void {
    const handle = this.#client.workflow.getHandle(child);
    handle[stop]().catch((error: unknown) => {
      if (error instanceof WorkflowNotFoundError || done.aborted) return;
      setTimeout(this.#stop.bind(this, child, stop, done), RETRY_MS);
    });
  }
}
