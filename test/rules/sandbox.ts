// Stands in for `@temporalio/workflow`, so that the real workflow runs in a test's own process with no server. The test
// decides when each activity ends and each timer fires.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as common from '@temporalio/common';

const scopes = new AsyncLocalStorage<CancellationScope>();
const never = new Promise<never>(() => {});

class CancellationScope {
  consideredCancelled = false;
  readonly cancelRequested = never;
  readonly onCancel = new Set<() => void>();

  static current = () => scopes.getStore() ?? new CancellationScope();
  static nonCancellable = (work: () => unknown) => new CancellationScope().run(work);

  async run(work: () => unknown) {
    return scopes.run(this, work);
  }

  cancel() {
    this.consideredCancelled = true;
    for (const listener of this.onCancel) listener();
  }
}

export interface Activity {
  readonly name: string;
  readonly input: any;
  /** The workflow has asked for it to stop. */
  cancelled: boolean;
  resolve(result: unknown): void;
  reject(failure: Error): void;
}

export interface World {
  readonly now: number;
  onActivity(activity: Activity): void;
  onRecord(record: any): void;
  /** `end` tells the run that the child has ended. */
  onChild(id: string, end: () => void): void;
  onMemo?(memo: unknown): void;
  /** True if a local activity outlasts its workflow task, so that its marker comes with the next. */
  isMarkerLate?(): boolean;
}

const payloadOf = (value: unknown) => common.defaultPayloadConverter.toPayload(value);
const payloadsOf = (...values: unknown[]) => ({ payloads: values.map(payloadOf) });

/** One run of a workflow: what it waits for, what it has asked of the server, and the history that the server keeps. */
export class Sandbox {
  static current: Sandbox;
  readonly history: any[] = [];
  /** The events that the current workflow task will add when it ends. */
  readonly commands = new Set<any>();
  /** The activities that a worker can take, and those that the current task has scheduled. */
  readonly activities = new Set<Activity>();
  readonly scheduled = new Set<Activity>();
  /** Each of these finishes a local activity. */
  readonly localActivities: (() => void)[] = [];
  readonly timers = new Set<{ at: number; fire(): void }>();
  readonly conditions = new Set<{ holds(): boolean; resolve(): void }>();
  readonly handlers = new Map<string, { handler(...args: any[]): any; validator?(...args: any[]): void }>();
  unfinishedHandlers = 0;
  currentUpdate?: { id: string };
  /** The arguments of the next run, once this one has continued as new. */
  continued?: unknown[];
  ended = false;
  failure?: unknown;
  #updates = 0;

  constructor(
    readonly info: any,
    readonly world: World,
  ) {
    Sandbox.current = this;
  }

  start(workflow: (...args: any[]) => Promise<unknown>, args: unknown[]) {
    this.record({ workflowExecutionStartedEventAttributes: { input: payloadsOf(...args) } });
    workflow(...asSent(args)).then(
      () => (this.ended = true),
      (failure) => (this.failure = failure),
    );
  }

  /** An assertion of the world's fails the task, since the workflow might catch it. */
  tell(news: (world: World) => void) {
    try {
      if (!this.continued) news(this.world);
    } catch (error) {
      this.failure ??= error;
    }
  }

  record(event: object) {
    this.history.push(Object.assign(event, { eventId: this.history.length + 1 }));
  }

  /** Runs the workflow until it is blocked, as one workflow task does, and puts its commands in history. */
  async settle() {
    for (let unblocked = true; unblocked;) {
      await nextTurn();
      const ready = [...this.conditions].filter(({ holds }) => holds());
      for (const condition of ready) {
        this.conditions.delete(condition);
        condition.resolve();
      }
      const mayFinish = ready.length === 0 && this.localActivities.length > 0 && !this.world.isMarkerLate?.();
      if (mayFinish) for (const finish of this.localActivities.splice(0).reverse()) finish();
      unblocked = ready.length > 0 || mayFinish;
    }
    if (this.failure) throw this.failure;

    this.record({ workflowTaskStartedEventAttributes: {} });
    this.record({ workflowTaskCompletedEventAttributes: { startedEventId: this.history.length } });
    for (const event of this.commands) this.record(event);
    for (const activity of this.scheduled) this.activities.add(activity);
    this.commands.clear();
    this.scheduled.clear();
  }

  query(name: string, input?: unknown) {
    return this.handlers.get(`query ${name}`)!.handler(input);
  }

  signal(name: string, input: unknown) {
    if (this.ended) return;
    this.record({ workflowExecutionSignaledEventAttributes: { signalName: name, input: payloadsOf(input) } });
    void this.#handle(() => this.handlers.get(`signal ${name}`)!.handler(asSent(input)));
  }

  /** Resolves to the code of the refusal, if there is one. */
  update(name: string, input: unknown): Promise<string | undefined> {
    if (this.ended) return Promise.resolve('session_closed');
    const { handler, validator } = this.handlers.get(`update ${name}`)!;
    return this.#handle(() => {
      validator?.(asSent(input));
      this.currentUpdate = { id: `update-${++this.#updates}` };
      const acceptedRequest = { meta: { updateId: this.currentUpdate.id }, input: { args: payloadsOf(input) } };
      this.commands.add({ workflowExecutionUpdateAcceptedEventAttributes: { acceptedRequest } });
      return handler(asSent(input));
    });
  }

  /** A refusal is the caller's affair, and any other error is a bug. */
  async #handle(work: () => unknown): Promise<string | undefined> {
    this.unfinishedHandlers += 1;
    try {
      await work();
      return undefined;
    } catch (error) {
      if (error instanceof common.ApplicationFailure) return error.type!;
      this.failure = error;
      return 'internal';
    } finally {
      this.unfinishedHandlers -= 1;
    }
  }
}

/** A value as it is after a trip through a payload. */
export const asSent = (value: unknown) => (value === undefined ? value : JSON.parse(JSON.stringify(value)));

const cancellation = () => new common.CancelledFailure('cancelled');
const ignore = () => {};

function sleep(duration: common.Duration) {
  const { timers, world } = Sandbox.current;
  return new Promise<void>((fire, reject) => {
    const timer = { at: world.now + common.msToNumber(duration), fire };
    timers.add(timer);
    CancellationScope.current().onCancel.add(() => timers.delete(timer) && reject(cancellation()));
  });
}

function scheduleActivity(name: string, args: unknown[], { activityId, cancellationType }: any) {
  const sandbox = Sandbox.current;
  const { activities, scheduled, commands } = sandbox;
  const command: any = {
    activityTaskScheduledEventAttributes: { activityId, activityType: { name }, input: payloadsOf(...args) },
  };
  return new Promise((resolve, reject) => {
    const end = (kind: string, fields?: object) => {
      activities.delete(activity);
      sandbox.record({ [`activityTask${kind}EventAttributes`]: { scheduledEventId: command.eventId, ...fields } });
    };
    const activity: Activity = {
      name,
      input: asSent(args[0]),
      cancelled: false,
      resolve: (result) => (end('Completed', { result: payloadsOf(result) }), resolve(asSent(result))),
      reject: (failure) => (end('Failed'), reject(failure)),
    };
    commands.add(command);
    scheduled.add(activity);
    CancellationScope.current().onCancel.add(() => {
      activity.cancelled = true;
      // One that is cancelled in the task that scheduled it leaves no event.
      if (scheduled.delete(activity) && commands.delete(command)) reject(cancellation());
      else if (cancellationType === 'TRY_CANCEL' && activities.delete(activity)) reject(cancellation());
    });
    sandbox.tell((world) => world.onActivity(activity));
  });
}

function recordMarker(details: Record<string, unknown>) {
  const encoded = Object.entries(details).map(([key, value]) => [key, payloadsOf(value)]);
  Sandbox.current.commands.add({ markerRecordedEventAttributes: { details: Object.fromEntries(encoded) } });
}

/** The only local activity gives back its input. */
function scheduleLocalActivity(name: string, [input]: unknown[]) {
  const result = asSent(input);
  return new Promise((resolve) => {
    Sandbox.current.localActivities.push(() => {
      recordMarker({ data: { activity_type: name, activity_id: 'local' }, result });
      resolve(result);
    });
  });
}

function upsertMemo(memo: any) {
  const { info, commands } = Sandbox.current;
  const fields = Object.fromEntries(Object.entries(memo).map(([key, value]) => [key, payloadOf(value)]));
  commands.add({ workflowPropertiesModifiedEventAttributes: { upsertedMemo: { fields } } });
  info.memo = { ...info.memo, ...asSent(memo) };
  Sandbox.current.tell((world) => world.onMemo?.(info.memo));
}

function makeContinueAsNewFunc({ memo }: any) {
  return (...args: unknown[]) => {
    const sandbox = Sandbox.current;
    sandbox.tell((world) => world.onMemo?.(memo));
    sandbox.continued = asSent(args);
    sandbox.info.memo = asSent(memo);
    return never;
  };
}

const define = (kind: string) => (name: string) => `${kind} ${name}`;

export const workflowApi = {
  ...common,
  CancellationScope,
  sleep,
  scheduleActivity,
  scheduleLocalActivity,
  currentUpdateInfo: () => Sandbox.current.currentUpdate,
  isCancellation: (error: unknown) => error instanceof common.CancelledFailure,
  condition(holds: () => boolean, timeout?: common.Duration) {
    const met = new Promise<void>((resolve) => Sandbox.current.conditions.add({ holds, resolve }));
    return timeout === undefined ? met : Promise.race([met, sleep(timeout)]);
  },
  defineQuery: define('query'),
  defineSignal: define('signal'),
  defineUpdate: define('update'),
  setHandler: (name: string, handler: any, options?: any) =>
    Sandbox.current.handlers.set(name, { handler, ...options }),
  allHandlersFinished: () => Sandbox.current.unfinishedHandlers === 0,
  workflowInfo: () => Sandbox.current.info,
  upsertMemo,
  makeContinueAsNewFunc,
  async startChild(_type: string, { workflowId }: any) {
    const result = new Promise<void>((end) => Sandbox.current.tell((world) => world.onChild(workflowId, end)));
    return { result: () => result };
  },
  executeChild: () => never,
  getExternalWorkflowHandle: () => ({ signal: async () => {}, cancel: async () => {} }),
  proxySinks: () => ({
    longloop: new Proxy(
      {
        record(_nonce: string, record: unknown) {
          Sandbox.current.tell((world) => world.onRecord(asSent(record)));
        },
      },
      { get: (sinks: any, name) => sinks[name] ?? ignore },
    ),
  }),
  patched: (id: string) => (recordMarker({ 'patch-data': { id } }), true),
  uuid4: () => 'uuid',
  setCurrentDetails: ignore,
  setDefaultSignalHandler: ignore,
  upsertSearchAttributes: ignore,
  log: { info: ignore, warn: ignore },
  metricMeter: { createCounter: () => ({ add: ignore }) },
};
