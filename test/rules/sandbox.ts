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

/** One run of a workflow: what it waits for, and what it has asked of the server. */
export class Sandbox {
  static current: Sandbox;
  readonly activities = new Set<Activity>();
  readonly timers = new Set<{ at: number; fire(): void }>();
  readonly conditions = new Set<{ holds(): boolean; resolve(): void }>();
  readonly handlers = new Map<string, { handler(...args: any[]): any; validator?(...args: any[]): void }>();
  unfinishedHandlers = 0;
  /** The arguments of the next run, once this one has continued as new. */
  continued?: unknown[];
  ended = false;
  failure?: unknown;

  constructor(
    readonly info: any,
    readonly world: {
      readonly now: number;
      onActivity(activity: Activity): void;
      onRecord(record: any): void;
      onChild(type: string, id: string): void;
    },
  ) {
    Sandbox.current = this;
  }

  start(workflow: () => Promise<unknown>) {
    workflow().then(
      () => (this.ended = true),
      (failure) => (this.failure = failure),
    );
  }

  /** Runs the workflow until it is blocked, as one workflow task does. */
  async settle() {
    for (let unblocked = true; unblocked;) {
      await nextTurn();
      const ready = [...this.conditions].filter(({ holds }) => holds());
      for (const condition of ready) {
        this.conditions.delete(condition);
        condition.resolve();
      }
      unblocked = ready.length > 0;
    }
    if (this.failure) throw this.failure;
  }

  query(name: string, input?: unknown) {
    return this.handlers.get(`query ${name}`)!.handler(input);
  }

  /** False if the validator refuses it. A refusal after that is the caller's affair, and anything else is a bug. */
  send(kind: 'update' | 'signal', name: string, input: unknown): boolean {
    const { handler, validator } = this.handlers.get(`${kind} ${name}`)!;
    const rethrowBugs = (error: unknown) => {
      if (!(error instanceof common.ApplicationFailure)) this.failure = error;
    };
    try {
      validator?.(asSent(input));
    } catch (error) {
      rethrowBugs(error);
      return false;
    }
    this.unfinishedHandlers += 1;
    void Promise.resolve(handler(asSent(input)))
      .catch(rethrowBugs)
      .finally(() => (this.unfinishedHandlers -= 1));
    return true;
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

function scheduleActivity(name: string, [input]: unknown[], { cancellationType }: any) {
  const { activities, world } = Sandbox.current;
  return new Promise((resolve, reject) => {
    const activity = { name, input: asSent(input), cancelled: false, resolve, reject };
    activities.add(activity);
    CancellationScope.current().onCancel.add(() => {
      activity.cancelled = true;
      if (cancellationType === 'TRY_CANCEL' && activities.delete(activity)) reject(cancellation());
    });
    world.onActivity(activity);
  });
}

const define = (kind: string) => (name: string) => `${kind} ${name}`;

export const workflowApi = {
  ...common,
  CancellationScope,
  sleep,
  scheduleActivity,
  scheduleLocalActivity: async (_name: string, [input]: unknown[]) => asSent(input),
  currentUpdateInfo: () => undefined,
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
  upsertMemo: (memo: unknown) => (Sandbox.current.info.memo = { ...Sandbox.current.info.memo, ...asSent(memo) }),
  makeContinueAsNewFunc:
    () =>
    (...args: unknown[]) => ((Sandbox.current.continued = asSent(args)), never),
  async startChild(type: string, { workflowId }: any) {
    Sandbox.current.world.onChild(type, workflowId);
    return { result: () => never };
  },
  executeChild: () => never,
  getExternalWorkflowHandle: () => ({ signal: async () => {}, cancel: async () => {} }),
  proxySinks: () => ({
    longloop: new Proxy(
      { record: (_nonce: string, record: unknown) => Sandbox.current.world.onRecord(asSent(record)) },
      { get: (sinks: any, name) => sinks[name] ?? ignore },
    ),
  }),
  patched: () => true,
  uuid4: () => 'uuid',
  setCurrentDetails: ignore,
  upsertSearchAttributes: ignore,
  log: { info: ignore, warn: ignore },
  metricMeter: { createCounter: () => ({ add: ignore }) },
};
