import { timestampMs } from '../server-calls.js';
import { activityEndedBy, type HistoryEvent } from './events.js';

/** True for the commands behind which a run keeps input waiting: a lookup of receipts, and the timer that ends a full task. */
function isDelay({
  activityTaskScheduledEventAttributes: activity,
  timerStartedEventAttributes: timer,
}: HistoryEvent): boolean {
  return activity?.activityType?.name === 'findReceipts' || timestampMs(timer?.startToFireTimeout) === 1;
}

/** Tells from a run's events whether its start or a signal has yet to reach its state. */
export class UnreadInput {
  /** The last event that a caller caused, and the last that the run has dealt with. */
  #lastInput = 0;
  #lastRead = 0;
  /** What `#lastRead` becomes once all the commands of the last workflow task have been folded. */
  #readByTask = 0;
  /** The delays in progress, by the id of the event that began each. */
  readonly #delays = new Set<number>();

  get exists(): boolean {
    return this.#lastInput > this.#lastRead;
  }

  noteInput(event: number): void {
    this.#lastInput = event;
  }

  take(event: HistoryEvent, id: number): void {
    const timer = event.timerFiredEventAttributes ?? event.timerCanceledEventAttributes;
    this.#delays.delete(timer ? Number(timer.startedEventId) : activityEndedBy(event));
    if (isDelay(event)) {
      this.#delays.add(id);
      this.#readByTask = this.#lastRead;
    }
    const task = event.workflowTaskCompletedEventAttributes;
    if (!task) return;
    this.endTask();
    if (this.#delays.size === 0) this.#readByTask = Number(task.startedEventId);
  }

  /** Is called when the last workflow task has no more commands to come. */
  endTask(): void {
    this.#lastRead = this.#readByTask;
  }
}
