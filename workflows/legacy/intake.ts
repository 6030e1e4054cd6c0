import { CancellationScope, sleep } from '@temporalio/workflow';
import { jsonBytes } from '../../src/messages/text.js';
import { INPUT_DEPTH, KB, RECEIVED_LIMITS, STEPS_IN_ONE_TASK } from '../../src/session/frozen/thresholds.js';
import { isShallow, undecodableBytes } from './rules/inputs.js';

type Work = () => Promise<void>;

/** The most that the server accepts in one payload, which stands for the size of an input too deep to measure. */
const PAYLOAD_BYTES = 2 * KB * KB;

/**
 * Counts what callers send to a run, and bounds the work of one workflow task. All that arrives while no worker runs
 * comes in one task, and a task that overruns its timeout is only tried again.
 */
export class Intake {
  readonly #received = { bytes: 0, signals: 0, updates: 0 };
  #steps = 0;
  #backlog?: Work[];

  /** True when much more input would make the server refuse it, or end the session. */
  get isNearLimit(): boolean {
    const { bytes, signals, updates } = this.#received;
    return bytes >= RECEIVED_LIMITS.bytes || signals >= RECEIVED_LIMITS.signals || updates >= RECEIVED_LIMITS.updates;
  }

  get hasBacklog(): boolean {
    return this.#backlog !== undefined;
  }

  count(kind: 'signals' | 'updates', input: unknown): void {
    this.#received[kind] += 1;
    this.#received.bytes +=
      undecodableBytes(input) ?? (isShallow(input, INPUT_DEPTH) ? jsonBytes(input ?? null) : PAYLOAD_BYTES);
  }

  /** Takes one step of this task's allowance. False if none is left, and the caller must wait for `nextTask`. */
  takeStep(): boolean {
    this.#steps += 1;
    return this.#steps <= STEPS_IN_ONE_TASK;
  }

  noteNewTask(): void {
    this.#steps = 0;
  }

  async nextTask(): Promise<void> {
    await CancellationScope.nonCancellable(() => sleep(1));
    this.noteNewTask();
  }

  /**
   * Does `work` now, or in a later task if this one has done enough, keeping the order of the calls. The call that
   * begins a backlog gets a promise for all of it, so that its handler is unfinished until then and no rollover comes.
   */
  inOrder(work: Work): Promise<void> | undefined {
    if (!this.#backlog) return this.takeStep() ? work() : this.#drain((this.#backlog = [work]));
    this.#backlog.push(work);
    return undefined;
  }

  async #drain(backlog: Work[]): Promise<void> {
    const unfinished: Promise<void>[] = [];
    for (const work of backlog) {
      if (!this.takeStep()) await this.nextTask();
      unfinished.push(work());
    }
    this.#backlog = undefined;
    await Promise.all(unfinished);
  }
}
