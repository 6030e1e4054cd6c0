import { CancellationScope, sleep } from '@temporalio/workflow';
import { jsonBytes } from '../src/messages/text.js';
import {
  INPUT_DEPTH,
  KB,
  RECEIPTS,
  RECEIVED_LIMITS,
  STEP_BYTES,
  STEPS_IN_ONE_TASK,
} from '../src/session/frozen/thresholds.js';
import { present } from '../src/session/present.js';
import { isShallow, undecodableBytes } from '../src/session/protocol/inputs.js';
import { mayBeSealed } from '../src/session/state/receipts.js';
import { retries } from './activities.js';
import type { RunCore } from './run-core.js';
import { signalReader } from './signals.js';

/** The most that the server accepts in one payload, which stands for the size of an input too deep to measure. */
const PAYLOAD_BYTES = 2 * KB * KB;

interface Waiting {
  /** The key of the receipt that it needs. */
  readonly receipt?: string;
  readonly start: () => void;
}

/**
 * Takes what callers send to a run, in order, and bounds the work of one workflow task. All that arrives while no worker
 * runs comes in one task, and a task that overruns its timeout is only tried again.
 */
export class Intake {
  readonly #run: RunCore;
  readonly #received = { bytes: 0, signals: 0, updates: 0 };
  readonly #readSignal = signalReader();
  #steps = 0;
  #backlog?: Waiting[];
  /** The keys that this index of receipts has been found to lack. */
  #absent = { index: '', keys: new Set<string>() };

  constructor(run: RunCore) {
    this.#run = run;
  }

  /** True when much more input would make the server refuse it, or end the session. */
  get isNearLimit(): boolean {
    const { bytes, signals, updates } = this.#received;
    return bytes >= RECEIVED_LIMITS.bytes || signals >= RECEIVED_LIMITS.signals || updates >= RECEIVED_LIMITS.updates;
  }

  get hasBacklog(): boolean {
    return this.#backlog !== undefined;
  }

  /** Counts a signal, and gives its input. */
  takeSignal(given: readonly unknown[]): unknown {
    const args = this.#readSignal(given);
    this.count('signals', ...args);
    return args[0];
  }

  count(kind: 'signals' | 'updates', ...args: unknown[]): void {
    this.#received[kind] += 1;
    for (const arg of args) {
      this.#received.bytes +=
        undecodableBytes(arg) ?? (isShallow(arg, INPUT_DEPTH) ? jsonBytes(arg ?? null) : PAYLOAD_BYTES);
    }
  }

  /** Takes one step of this task's allowance. False if none is left, and the caller must wait for `nextTask`. */
  takeStep(): boolean {
    this.#steps += 1;
    return this.#steps <= STEPS_IN_ONE_TASK;
  }

  spend(bytes: number): void {
    this.#steps += Math.floor(bytes / STEP_BYTES);
  }

  noteNewTask(): void {
    this.#steps = 0;
  }

  async nextTask(): Promise<void> {
    await CancellationScope.nonCancellable(() => sleep(1));
    this.noteNewTask();
  }

  /** True if only the sealed index can say whether there is a receipt with this key. */
  isUnsure(key: string | undefined): key is string {
    const { state } = this.#run;
    if (key === undefined || !mayBeSealed(state, key)) return false;
    return this.#absent.index !== state.sealedReceipts?.index || !this.#absent.keys.has(key);
  }

  /** Does `work` after all that came before it, once the task has room and the state is sure of its receipt. */
  inOrder<T>(receipt: string | undefined, work: () => Promise<T>): Promise<T> {
    if (!this.#backlog && !this.isUnsure(receipt) && this.takeStep()) return work();
    return new Promise((resolve) => {
      const start = (): void => {
        resolve(work());
      };
      if (this.#backlog) this.#backlog.push({ receipt, start });
      else void CancellationScope.nonCancellable(() => this.#drain((this.#backlog = [{ receipt, start }])));
    });
  }

  async #drain(backlog: Waiting[]): Promise<void> {
    for (const [index, { receipt, start }] of backlog.entries()) {
      if (!this.takeStep()) await this.nextTask();
      while (this.isUnsure(receipt)) await this.#lookUp(backlog.slice(index, index + RECEIPTS.most));
      start();
    }
    this.#backlog = undefined;
  }

  /** One lookup serves all that are waiting, so that a full filter costs a flood few activities. */
  async #lookUp(waiting: readonly Waiting[]): Promise<void> {
    const { origin, sealedReceipts } = this.#run.state;
    const { index } = present(sealedReceipts, 'index');
    const keys = waiting.map(({ receipt }) => receipt).filter((key) => this.isUnsure(key));
    const receipts = await this.#run.activity('findReceipts', { nonce: origin.nonce, index, keys }, retries(0));
    // A seal meanwhile may have put newer receipts in the index.
    if (this.#run.state.sealedReceipts?.index !== index) return;
    this.#absent = { index, keys: new Set(keys.filter((key) => !(key in receipts))) };
    if (Object.keys(receipts).length > 0) this.#run.log([{ fact: 'receipts_found', receipts }]);
  }
}
