import { randomBytes } from 'node:crypto';
import { createRequire } from 'node:module';
import {
  Runtime,
  Worker,
  type ActivityInterceptorsFactory,
  type InjectedSinks,
  type WorkerOptions,
} from '@temporalio/worker';
import type { Sinks } from '@temporalio/workflow';
import { z } from 'zod';
import { admittedCache } from '../../activities/admitted.js';
import { Bindings } from '../../activities/bindings.js';
import { Nudges } from '../../activities/heartbeats.js';
import { OwnQueue } from '../../activities/home.js';
import { createActivities } from '../../activities/index.js';
import { LogCache } from '../store/log-cache.js';
import { priceProblems } from '../definition/policy/prices.js';
import { deliverResult } from '../../activities/result-delivery.js';
import type { RunInput } from '../../activities/tools.js';
import { recordExchange } from '../../activities/spans.js';
import { ValuesCache } from '../../activities/values.js';
import { Build, type BuildOptions } from '../definition/loop/build.js';
import { Clients } from '../definition/loop/client-source.js';
import { invalidDefinition, lacksUnit } from '../definition/fields.js';
import { errorText } from '../messages/text.js';
import type { LogSink, NudgeSink, ValuesSink } from '../session/protocol/activity-inputs.js';
import { parseInput } from '../session/errors.js';
import { DEFAULT_HOUSEKEEPING } from '../session/frozen/thresholds.js';
import { DEFAULT_TASK_QUEUE } from '../session/protocol/names.js';
import type { RunOutcome } from '../session/protocol/outcomes.js';
import type { Housekeeping } from '../session/state/settings.js';
import type { TraceSink } from '../session/views/trace.js';
import { refuseUnfitConverter } from '../store/payloads.js';
import { interceptorModules, sharedModules, WORKFLOWS_PATH } from './bundle-options.js';
import { refuseUnregistered } from './search-attributes.js';
import { refuseOldServer } from './server.js';
import { markingUndecodable } from './undecodable.js';
import type { FileStore } from '../files/store.js';
import { fileStoreShape } from '../files/temporal.js';
import type { WorkspaceCacheOptions } from '../workspace/folders.js';
import { refuseMemoryWithoutStore } from './memory.js';
import { createOwnWorker, joinWorkers } from './own-queue.js';
import { openWorkspaces, workspaceCacheFields } from './workspaces.js';
import { startSweeping } from './sweeping.js';

/** The heartbeat throttle is worker-wide and carries live progress, so the application's code needs its own worker. */
type Reserved =
  | 'activities'
  | 'patchActivationCallback'
  | 'workflowsPath'
  | 'maxHeartbeatThrottleInterval'
  | 'defaultHeartbeatThrottleInterval';

export interface LoopWorkerOptions extends BuildOptions, Omit<WorkerOptions, Reserved | 'taskQueue'> {
  /** Default: `longloop`. */
  readonly taskQueue?: string;
  /** Where attachments, workspaces and memory are kept. Default: the embedded server's store, and on any other server none. */
  readonly files?: FileStore;
  /** Where the worker keeps its copies of workspaces, and how much they may take. */
  readonly workspaces?: WorkspaceCacheOptions;
  /** How often a model call sends its progress while someone watches. From 10 to 500 ms. Default: 250. */
  readonly progressPaceMs?: number;
  /** The size of the cache of log entries. Default: 64 MB. */
  readonly logCacheBytes?: number;
  readonly housekeeping?: Partial<Housekeeping>;
  /** Keeps the `Longloop…` search attributes of each session up to date. They must be registered. Default: false. */
  readonly searchAttributes?: boolean;
  /** Puts the text of messages, arguments and results in OpenTelemetry spans. Default: false. */
  readonly traceContent?: boolean;
  /** Lets a test move the clocks of this worker's sessions. @internal */
  readonly testClock?: boolean;
}

const BOUND_SESSIONS = 256;
/** Tools mostly wait, and they share these slots with the activities that start a session or call its model. */
const ACTIVITY_SLOTS = 5_000;
/**
 * The SDK stops a workflow task that has run for 5 s by the wall clock, in a way that aborts the whole process. A starved
 * or frozen worker can reach that with a backlog of signals. The SDK reads this option, but leaves it out of its types.
 */
const SANDBOX_TIME_LIMIT = { isolateExecutionTimeout: '2 minutes' };

const positive = z.number().positive();
const sdkDuration = z
  .unknown()
  .refine((value) => !lacksUnit(value), "a duration as text needs a unit, as in '30 s'")
  .optional();

const reserved = z.never('is not for this worker: run a worker of your own beside it').optional();
const ownOptions = z.looseObject({
  progressPaceMs: z.number().min(10).max(500).default(250),
  logCacheBytes: z
    .int()
    .positive()
    .default(64 * 1024 * 1024),
  housekeeping: z
    .strictObject({
      rolloverEvents: positive,
      idleRolloverMs: positive,
      maxProbeMs: positive,
      onceBlockedMs: positive,
      segmentCheckMs: positive,
      deliveryMs: positive,
    })
    .partial()
    .optional(),
  files: fileStoreShape.optional(),
  workspaces: workspaceCacheFields,
  searchAttributes: z.boolean().default(false),
  traceContent: z.boolean().default(false),
  workerDeploymentOptions: z
    .looseObject({
      defaultVersioningBehavior: z
        .unknown()
        .refine(
          (behavior) => behavior !== 'PINNED',
          "'PINNED' would keep each session on its first build, and sessions do not end. Use 'AUTO_UPGRADE'",
        )
        .optional(),
    })
    .optional(),
  useVersioning: z
    .literal(false, "would keep each session on its first build. Use workerDeploymentOptions with 'AUTO_UPGRADE'")
    .optional(),
  shutdownGraceTime: sdkDuration,
  shutdownForceTime: sdkDuration,
  stickyQueueScheduleToStartTimeout: sdkDuration,
  patchActivationCallback: z
    .never('would keep sessions on rules that this release only replays. Leave it out')
    .optional(),
  activities: reserved,
  workflowsPath: reserved,
  maxHeartbeatThrottleInterval: reserved,
  defaultHeartbeatThrottleInterval: reserved,
});

function withoutInfo<Args extends unknown[]>(sink: (...args: Args) => void): (info: unknown, ...args: Args) => void {
  return (_info, ...args) => {
    sink(...args);
  };
}

function resultDelivery(files: FileStore | undefined): ActivityInterceptorsFactory {
  return (context) => {
    if (context.info.activityType !== 'runTool') return {};
    return {
      inbound: {
        execute: async (input, next) =>
          deliverResult(context, input.args[0] as RunInput, (await next(input)) as RunOutcome, files),
      },
    };
  };
}

function bundling({
  bundlerOptions,
  dataConverter,
  interceptors,
  plugins,
}: Partial<WorkerOptions>): Partial<WorkerOptions> {
  const converters = [dataConverter?.payloadConverterPath, dataConverter?.failureConverterPath];
  return {
    workflowsPath: WORKFLOWS_PATH,
    bundlerOptions: sharedModules(converters, interceptors?.workflowModules, plugins),
    ...(bundlerOptions && { bundlerOptions }),
  };
}

/** Makes a Temporal worker for these loops. When its `run` ends, what tool factories and MCP sources opened is closed. */
export async function createLoopWorker(options: LoopWorkerOptions): Promise<Worker> {
  const { loops, retained, runtimes, testClock = false, ...others } = options;
  const {
    progressPaceMs,
    logCacheBytes,
    housekeeping,
    searchAttributes,
    traceContent,
    files,
    workspaces: workspaceCache,
    ...rest
  } = parseInput('worker options', ownOptions, others);
  const temporal = rest as Omit<WorkerOptions, Reserved | 'taskQueue'> & Pick<LoopWorkerOptions, 'taskQueue'>;
  const { externalStorage, payloadConverterPath: path } = temporal.dataConverter ?? {};
  refuseUnfitConverter({ ...(path && (createRequire(import.meta.url)(path) as object)), externalStorage });
  if (searchAttributes) await refuseUnregistered(temporal);
  const build = new Build({ loops, retained, runtimes });
  const unpriced = priceProblems([...loops, ...(retained ?? [])]);
  if (unpriced.length > 0) throw invalidDefinition('worker', unpriced);
  const cache = new LogCache(logCacheBytes);
  const onDisposeError = (error: unknown): void => {
    Runtime.instance().logger.warn('A tool factory failed to dispose of what it opened', { error: errorText(error) });
  };
  const bindings = new Bindings(BOUND_SESSIONS, onDisposeError);
  const taskQueue = temporal.taskQueue ?? DEFAULT_TASK_QUEUE;
  const home = new OwnQueue(
    `${taskQueue}@${randomBytes(6).toString('hex')}`,
    new Bindings(BOUND_SESSIONS, onDisposeError),
  );
  await refuseOldServer(temporal);
  await refuseMemoryWithoutStore(build, files, temporal);
  const workspaces = await openWorkspaces(build, files, workspaceCache, temporal);
  const nudges = new Nudges();
  const values = new ValuesCache();
  const thresholds = {
    ...DEFAULT_HOUSEKEEPING,
    ...(JSON.parse(JSON.stringify(housekeeping ?? {})) as Partial<Housekeeping>),
  };
  const host = {
    build,
    cache,
    files,
    admitted: admittedCache(),
    bindings,
    home,
    workspaces,
    clients: new Clients(),
    traceContent,
    nudges,
    values,
    testClock,
    since: Date.now(),
    progressPaceMs,
    housekeeping: thresholds,
    searchAttributes,
  };
  // Replay feeds the cache too, so a worker that takes a session over has its tail at once.
  const sinks: InjectedSinks<Sinks & { longloop: LogSink & NudgeSink & ValuesSink & TraceSink }> = {
    longloop: {
      origin: { fn: withoutInfo(cache.sink.origin), callDuringReplay: true },
      record: { fn: withoutInfo(cache.sink.record), callDuringReplay: true },
      values: { fn: withoutInfo(values.sink.values), callDuringReplay: true },
      exchangeEnded: { fn: withoutInfo(recordExchange) },
      nudge: { fn: withoutInfo(nudges.sink.nudge) },
    },
  };

  const workerOptions: WorkerOptions = {
    ...(!temporal.workflowBundle && bundling(temporal)),
    // A dead worker's sessions move to another after this long.
    stickyQueueScheduleToStartTimeout: '1 second',
    // On SIGTERM, running tools and model calls finish, within their own timeouts.
    shutdownGraceTime: '7 days',
    maxCachedWorkflows: 200,
    ...(!temporal.debugMode && SANDBOX_TIME_LIMIT),
    // One thread runs all workflow tasks. With more in hand, a worker that inherits many sessions times them all out.
    ...(!temporal.tuner && {
      maxConcurrentWorkflowTaskExecutions: 8,
      maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS,
    }),
    // Few enough that the guard's tries reach the other build of two.
    ...(!temporal.activityTaskPollerBehavior && { maxConcurrentActivityTaskPolls: 4 }),
    ...temporal,
    taskQueue,
    activities: createActivities(host),
    dataConverter: markingUndecodable(temporal.dataConverter, temporal),
    // The first interceptor is the outermost, so the application's own see a result before it is delivered.
    interceptors: {
      ...temporal.interceptors,
      ...(!temporal.workflowBundle && {
        workflowModules: interceptorModules(temporal.interceptors?.workflowModules, temporal.plugins),
      }),
      activity: [resultDelivery(files), ...(temporal.interceptors?.activity ?? [])],
    },
    sinks: { ...temporal.sinks, ...sinks },
    maxHeartbeatThrottleInterval: Math.floor(progressPaceMs * 0.8),
  };
  const worker = await Worker.create(workerOptions).catch(async (error: unknown) => {
    await workspaces?.folders.close();
    throw error;
  });
  if (workspaces ?? build.hasFactories) joinWorkers(worker, await createOwnWorker(workerOptions, home), home);

  const run = worker.run.bind(worker);
  worker.run = () => {
    const stopSweeping = startSweeping({ ...temporal, taskQueue: worker.options.taskQueue, files });
    return run().finally(async () => {
      stopSweeping();
      await workspaces?.agents.close();
      await Promise.all([bindings.close(), home.instances.close(), workspaces?.watched.close()]);
      await workspaces?.folders.close();
      await build.close();
    });
  };
  return worker;
}
