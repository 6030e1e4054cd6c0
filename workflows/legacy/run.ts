import { CancellationScope, patched, proxySinks, workflowInfo, type Sinks } from '@temporalio/workflow';
import type { Json } from '../../src/messages/values.js';
import type { LogSink, NudgeSink, ValuesSink } from '../../src/session/protocol/activity-inputs.js';
import { callAt, isEnding } from './rules/calls.js';
import type { Carried } from './rules/carried.js';
import type { Entry, Reply } from '../../src/session/log/entries.js';
import { EVENTS_EACH } from '../../src/session/frozen/thresholds.js';
import { LATEST_RULES, rulesMarker } from './rules/versions.js';
import type { Action, LOOP } from './rules/next-action.js';
import { appendWithDeliveries } from './rules/outbox.js';
import { recentReply } from './rules/replies.js';
import type { WorkReport } from './rules/work-report.js';
import type { SessionState } from './rules/state.js';
import { isWork, onWorkEnded } from './rules/waits.js';
import { Alarms } from '../alarms.js';
import { Intake } from './intake.js';
import { observe, traceExchange } from '../observe.js';

import { Tail } from '../../src/session/log/tail.js';
import { startWork, stopWork } from './work.js';

const { longloop: worker } = proxySinks<Sinks & { longloop: LogSink & NudgeSink & ValuesSink }>();

/** One run of a session: its state, the unsealed tail of its log, and the work that it has in flight. */
export class Run {
  readonly state: SessionState;
  readonly tail: Tail;
  /** What each piece of work in flight is doing. */
  readonly inFlight = new Map<number | typeof LOOP, Action['kind']>();
  readonly alarms = new Alarms(
    () => (this.changes += 1),
    () => this.now,
  );
  readonly intake = new Intake();
  /** Grows whenever the next action may have changed. */
  changes = 0;
  /** True once a worker has had its first chance to pin the session. */
  started: boolean;
  /** True once an activity has finished in this run. Until then we do not roll over, or a session could do so for ever and never work. */
  worked = false;
  /** Our own estimate of the events in this run's history. The true number may differ on replay, as `Alarms` explains. */
  events = 0;
  /** True when a message has come for a blocked session. Its sender is not told of the drift until a probe confirms it. */
  mustRecheckDrift = false;
  /** The probes that a message asked for. */
  probes = 0;
  /** True once the replay is over. The run then rolls over at its first chance, to go on under today's rules. */
  mustLeave = false;
  firstReply?: Reply<Json>;
  /** What an erasure has asked the session to go on from, and the digest of the log that it copied. */
  logCopy?: { readonly from: string; readonly carried: Carried };
  /** These two go into the inputs of activities and decide nothing here, so they need not be the same on replay. */
  readonly hints: { watched?: true; stamp?: string } = {};

  /** The requests to start or stop a wait's work that the server has not confirmed, by the wait's id. Ending the run would drop them. */
  readonly errands = new Map<string, Promise<void>>();

  #stoppable?: CancellationScope;
  #closable?: CancellationScope;

  constructor({ state, sealed, tail }: Carried) {
    this.state = state;
    this.started = state.pin !== undefined;
    worker.origin(state.origin);
    this.#shareValues();
    this.tail = new Tail(sealed, (...args) => {
      worker.record(state.origin.nonce, ...args);
    });
    tail.forEach((record, index) => {
      this.tail.add(record, tail[index - 1]?.digest);
    });
  }

  /** The session's clock, which only a test moves away from the workflow's. */
  get now(): number {
    return Date.now() + (this.state.clockAhead ?? 0);
  }

  get carried(): Carried {
    return { v: 1, state: this.state, sealed: this.tail.sealed, tail: this.tail.records };
  }

  /**
   * Moves the session to this worker's rules, unless a history from before they existed is being replayed. It is called
   * only before a command is handled or an action is chosen, so that no rule sees the version change under it. The
   * marker that it leaves also makes an older worker fail this run's tasks, instead of running them by its own rules.
   */
  takeNewRules(): void {
    for (let next = (this.state.rules ?? 1) + 1; next <= LATEST_RULES && patched(rulesMarker(next)); next += 1) {
      this.state.rules = next;
      this.changes += 1;
    }
    if (this.mustLeave || !patched('longloop-rollover')) return;
    this.mustLeave = true;
    this.changes += 1;
  }

  log(entries: readonly Entry[]): void {
    const { state } = this;
    for (const entry of entries) {
      const previous = state.digest;
      const { valuesAt } = state;
      this.#followWork(entry);
      traceExchange(state, entry);
      this.tail.add(appendWithDeliveries(state, entry, this.now), previous);
      if (state.valuesAt !== valuesAt) this.#shareValues();
      observe(state, entry);
      if (entry.type === 'reply') this.firstReply ??= recentReply(state, entry.ids[0] ?? '');
      this.changes += 1;
    }
    const isStopped = state.closing ?? state.exchange?.interrupted;
    const scopes = [isStopped && this.#stoppable, state.closing && this.#closable].filter((scope) => !!scope);
    if (scopes.length === 0) return;
    for (const scope of scopes) scope.cancel();
    this.#stoppable = undefined;
    if (state.closing) this.#closable = undefined;
    if (!workflowInfo().unsafe.isReplaying) worker.nudge(state.origin.nonce, 'stopped');
  }

  /** Speeds up the progress of the model call in flight, if this worker runs it, and of the next one. */
  noteWatcher(): void {
    this.hints.watched = true;
    worker.nudge(this.state.origin.nonce, 'watched');
  }

  countActivity(): void {
    this.events += EVENTS_EACH;
    this.worked = true;
    this.intake.noteNewTask();
  }

  /** Runs work that an interrupt or a close cancels. The scope is shared, since the SDK makes each promise costly. */
  stoppable<T>(work: () => Promise<T>): Promise<T> {
    return (this.#stoppable ??= new CancellationScope()).run(work);
  }

  /** Runs work that only a close cancels. */
  closable<T>(work: () => Promise<T>): Promise<T> {
    return (this.#closable ??= new CancellationScope()).run(work);
  }

  #shareValues(): void {
    const { origin, values, valuesAt } = this.state;
    if (valuesAt !== undefined) worker.values(origin.nonce, { values, valuesAt });
  }

  /** Starts or stops the team's workflow or activity when this entry, which is about to be logged, begins or ends its wait. */
  #followWork(entry: Entry): void {
    const { state, errands } = this;
    const { nonce } = state.origin;
    const track = (id: string, errand: Promise<void>): void => {
      errands.set(id, errand);
      void errand.then(() => errands.get(id) === errand && errands.delete(id));
    };
    if (entry.type === 'waiting' && isWork(entry.wait) && !isEnding(state, entry.call)) {
      const onEnd = (report: WorkReport): void => {
        this.log(onWorkEnded(state, report));
      };
      track(entry.id, startWork(nonce, entry, onEnd));
    }
    const isCutShort = entry.type === 'wait_ended' && (entry.cause === 'cancelled' || entry.cause === 'timeout');
    const wait = isCutShort && callAt(state, entry.call).wait;
    if (wait && isWork(wait)) track(entry.id, stopWork(nonce, entry.id, errands.get(entry.id)));
  }
}
