import {
  CancellationScope,
  isCancellation,
  proxySinks,
  workflowInfo,
  type ActivityOptions,
  type Sinks,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.js';
import type { Json } from '../src/messages/values.js';
import type { LateResult } from '../src/session/calls/late-results.js';
import type { SpentReport } from '../src/session/calls/reports.js';
import { EVENTS_EACH } from '../src/session/frozen/thresholds.js';
import type { Reply } from '../src/session/log/entries.js';
import { SOURCE } from '../src/session/log/publication.js';
import { Tail } from '../src/session/log/tail.js';
import type { LogSink, NudgeSink, ValuesSink } from '../src/session/protocol/activity-inputs.js';
import type { Action, LOOP } from '../src/session/rules/next-action.js';
import { fold, type Happening } from '../src/session/state/apply.js';
import type { Carried } from '../src/session/state/carried.js';
import type { SessionState } from '../src/session/state/state.js';
import { recentReply } from '../src/session/views/status.js';
import { activity, type ActivityInput, type ActivityOutput } from './activities.js';
import { Alarms } from './alarms.js';
import { Children } from './children.js';
import { Intake } from './intake.js';
import { Journal } from './journal.js';
import type { RunCore } from './run-core.js';
import { observe, traceExchange } from './observe.js';

const { longloop: worker } = proxySinks<Sinks & { longloop: LogSink & NudgeSink & ValuesSink }>();

/** One run of a session: its state, the unsealed tail of its log, and the work that it has in flight. */
export class Run implements RunCore {
  readonly state: SessionState;
  readonly tail: Tail;
  readonly journal: Journal;
  readonly intake: Intake = new Intake(this);
  readonly children: Children = new Children(this);
  readonly alarms = new Alarms(
    () => (this.changes += 1),
    () => this.now,
  );
  /** What each piece of work in flight is doing. */
  readonly inFlight = new Map<number | typeof LOOP, Action['kind']>();
  /** The chores in progress, by name. They run beside the loop, and the next run takes up any that a rollover cuts off. */
  readonly chores = new Set<string>();
  /** Results that came by signal while the activities that gave them up were still in flight. */
  readonly lateResults: LateResult[] = [];
  /** Passed on in the inputs of activities. The workflow decides nothing by them, so they may differ on replay. */
  readonly hints: { watched?: true; stamp?: string } = {};
  /** Grows whenever the next action may have changed. */
  changes = 0;
  /** The commands that the server has not confirmed. Ending the run would drop them. */
  errands = 0;
  /** True once a worker has had its first chance to pin the session. */
  started: boolean;
  /** True once an activity has finished in this run. Until then we do not roll over, or a session could do so for ever and never work. */
  worked = false;
  /** Our own estimate of the events in this run's history. The true number may differ on replay, as `Alarms` explains. */
  events = 0;
  /** The id of a home whose factories have not answered any call yet. If that is lost, the model need not be told. */
  unseenInstance?: string;
  /** What a model call's failed attempts used. It signals this, since a cancellation between attempts would lose it. */
  failedAttempts?: SpentReport;
  firstReply?: Reply<Json>;
  /** What an erasure has asked the session to go on from, and the digest of the log that it copied. */
  logCopy?: { readonly from: string; readonly carried: Carried };

  #activities = 0;
  #stoppable?: CancellationScope;
  #closable?: CancellationScope;

  constructor({ state, sealed, tail }: Carried, isNew: boolean) {
    this.state = state;
    this.started = state.pin !== undefined;
    this.journal = new Journal(state, isNew, (marker) => {
      this.events += 1;
      this.errand(marker);
    });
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

  /** The one way in which the state changes. What is logged here is published before the workflow task ends. */
  log(happenings: readonly Happening[]): void {
    const { state } = this;
    for (const happening of happenings) {
      const [{ digest: previous, valuesAt }, time] = [state, this.now];
      if ('type' in happening) {
        this.children.follow(happening);
        traceExchange(state, happening);
      }
      this.intake.spend(this.journal.add(happening, time));
      const record = fold(state, happening, time);
      this.changes += 1;
      if (!record) continue;
      this.tail.add(record, previous);
      observe(state, record);
      if (state.valuesAt !== valuesAt) this.#shareValues();
      if (record.type === 'reply') this.firstReply ??= recentReply(state, record.ids[0] ?? '', record.offset);
    }
    this.#stopWhatMustEnd();
  }

  /** Runs an activity. Its input carries what is unpublished, and later publications may refer to its result. */
  async activity<Name extends keyof Activities>(
    name: Name,
    input: ActivityInput<Name>,
    options: ActivityOptions,
  ): Promise<ActivityOutput<Name>> {
    const { activityId = String(++this.#activities) } = options;
    const publication = this.journal.take();
    try {
      const output = await activity(name, input, { ...options, activityId }, publication);
      this.journal.refer(SOURCE.activity(activityId), output);
      return output;
    } catch (error) {
      // An activity that is cancelled in the task that schedules it never reaches history.
      if (isCancellation(error)) this.journal.mark(publication);
      throw error;
    } finally {
      this.events += EVENTS_EACH;
      this.worked = true;
      this.intake.noteNewTask();
    }
  }

  /** Keeps the run from ending until a command has been confirmed. */
  errand(confirmed: Promise<unknown>): void {
    this.errands += 1;
    void confirmed.then(() => {
      this.errands -= 1;
      this.changes += 1;
    });
  }

  /** Starts a chore, unless it is in progress. It never rejects, short of a bug, which then fails the workflow task. */
  chore(name: string, work: () => Promise<unknown>): void {
    if (this.chores.has(name)) return;
    this.chores.add(name);
    void work().then(() => {
      this.chores.delete(name);
      this.changes += 1;
    });
  }

  /** Speeds up the progress of the model call in flight, if this worker runs it, and of the next one. */
  noteWatcher(): void {
    this.hints.watched = true;
    worker.nudge(this.state.origin.nonce, 'watched');
  }

  /** Runs work that an interrupt or a close cancels. The scope is shared, since the SDK makes each promise costly. */
  stoppable<T>(work: () => Promise<T>): Promise<T> {
    return (this.#stoppable ??= new CancellationScope()).run(work);
  }

  /** Runs work that only a close cancels. */
  closable<T>(work: () => Promise<T>): Promise<T> {
    return (this.#closable ??= new CancellationScope()).run(work);
  }

  #stopWhatMustEnd(): void {
    const { closing, exchange, origin } = this.state;
    const scopes = [(closing ?? exchange?.interrupted) && this.#stoppable, closing && this.#closable].filter(
      (scope) => !!scope,
    );
    if (scopes.length === 0) return;
    for (const scope of scopes) scope.cancel();
    this.#stoppable = undefined;
    if (closing) this.#closable = undefined;
    if (!workflowInfo().unsafe.isReplaying) worker.nudge(origin.nonce, 'stopped');
  }

  #shareValues(): void {
    const { origin, values, valuesAt } = this.state;
    if (valuesAt !== undefined) worker.values(origin.nonce, { values, valuesAt });
  }
}
