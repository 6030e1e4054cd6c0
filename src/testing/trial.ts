import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { msToTs } from '@temporalio/common';
import pMap from 'p-map';
import { z } from 'zod';
import type { SessionClient } from '../client/session-client.js';
import type { Session } from '../client/session.js';
import type { BuildOptions } from '../definition/loop/build.js';
import { callback } from '../definition/fields.js';
import type { JsonObject } from '../messages/values.js';
import type { Pending } from '../session/log/entries.js';
import { LongloopError, parseInput } from '../session/errors.js';
import type { LogEntry } from '../session/log/log-entry.js';
import type { WaitStatus } from '../session/log/wait-entries.js';
import { withChanges } from '../session/state/values.js';
import { ActivityNames } from './activity-names.js';
import { catchAssertions } from './assertions.js';
import type { Observed } from './report.js';
import type { Stage } from './stage.js';
import { clockOf, ignoreNotFound, untilDelivered, type AdvanceClock } from './waits.js';
import { expire, WorkerWatch, type Loss } from './worker-loss.js';
import { filesOf } from './workspaces.js';

/** The loops of one run, and what is done with them. */
export interface CrashCase extends BuildOptions {
  /** Each run has a namespace of its own, and must use the same session ids as the others. */
  readonly scenario: (sessions: SessionClient) => Promise<unknown>;
  /** Plays the person: called once for each approval request, held call and question, delegates' too. */
  readonly onPending?: (request: Pending, session: Session) => unknown;
  /** Plays the world: called once for each other wait, with the session or delegate that has it. */
  readonly onWait?: (wait: WaitStatus, session: Session) => unknown;
}

/** What the kit gives to one run. */
interface RunKit {
  /** Call it wherever something happens that must not happen twice, with a name that is the same in every run. */
  readonly effect: (name: string) => void;
  readonly advanceClock: AdvanceClock;
  /** With `namespace`, this is where a worker for the workflows and activities that tools wait for must connect. */
  readonly address: string;
  readonly namespace: string;
}

export type SetUp = (run: RunKit) => CrashCase | Promise<CrashCase>;

export interface Trial {
  readonly observed: Observed;
  /** The names of the activities that the first worker was given. */
  readonly activities: readonly string[];
  readonly wasLost: boolean;
  /** Describes the first failed reply or tool result, if there was one. */
  readonly firstFailure?: string;
  readonly failure?: { readonly error: unknown };
}

type Logged = Omit<Observed, 'effects'> & Pick<Trial, 'firstFailure'>;

const LOOK_MS = 100;

const crashCase = z.strictObject({
  loops: z.unknown(),
  retained: z.unknown().optional(),
  runtimes: z.unknown().optional(),
  scenario: callback(),
  onPending: callback().optional(),
  onWait: callback().optional(),
});

/** Runs the scenario once, in a new namespace. At `loss`, its worker is replaced by a new one. */
export async function runTrial(stage: Stage, setUp: SetUp, timeoutMs: number, loss?: Loss): Promise<Trial> {
  const effects = new Map<string, number>();
  const namespace = `run-${randomUUID()}`;
  const { client, sessions } = stage.clients(namespace);
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- the SDK exports no other maker of a Duration
  await client.workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: msToTs('1 day') });

  const made = await setUp({
    effect: (name) => void effects.set(name, (effects.get(name) ?? 0) + 1),
    advanceClock: clockOf({ client, sessions }),
    address: stage.address,
    namespace,
  });
  parseInput('crash test case', crashCase, made);
  const { scenario, onPending, onWait, ...build } = made;

  const names = new ActivityNames();
  const ending = new AbortController();
  let failAssertion: (error: Error) => void;
  const assertionFailed = new Promise<never>((_resolve, reject) => (failAssertion = reject));
  const assertions = catchAssertions((error) => {
    failAssertion(error);
  });
  let wasLost = false;
  const watch = new WorkerWatch(names, loss, () => {
    wasLost = true;
    if (ending.signal.aborted) return;
    worker = worker.then(async (lost) => {
      await lost.stop();
      await pMap(watch.abandoned, (info) => expire(client, info));
      return stage.startWorker(namespace, build, [new WorkerWatch(names).interceptor, assertions]);
    });
    // A failure is thrown when `worker` is awaited below, after the scenario has run out of time.
    worker.catch(() => undefined);
  });
  let worker = stage.startWorker(namespace, build, [watch.interceptor, assertions]);
  await worker;

  let failure: Trial['failure'];
  let logged: Logged;
  try {
    await Promise.race([
      Promise.resolve(sessions)
        .then(scenario)
        .then(() => deliveries(client, names, ending.signal)),
      ...((onPending ?? onWait) ? [attend(sessions, names, { onPending, onWait }, ending.signal)] : []),
      assertionFailed,
      timeLimit(timeoutMs, ending.signal),
    ]).catch((error: unknown) => (failure = { error }));
    ending.abort();
    await worker;
    logged = await readLogs(sessions, names);
  } finally {
    await (await worker).stop();
  }
  const { firstFailure, ...fromLogs } = logged;
  const observed = { effects: Object.fromEntries(effects), ...fromLogs };
  return { observed, activities: watch.activities, wasLost, firstFailure, failure };
}

async function timeLimit(ms: number, signal: AbortSignal): Promise<never> {
  await sleep(ms, undefined, { signal });
  const wayOut =
    'If a call waits, end that in onPending or onWait. If a hook keeps throwing, mend it. Otherwise raise timeoutMs.';
  throw new Error(`It did not end within ${ms} ms. ${wayOut}`);
}

/** Hooks run beside the loop, so a scenario can end before they have. Their effects belong to the run all the same. */
async function deliveries(client: Client, names: ActivityNames, signal: AbortSignal): Promise<void> {
  for (const { id } of names.sessions) {
    await untilDelivered(client, id, signal).catch(ignoreNotFound);
  }
}

/** Calls `onPending` and `onWait` for what is new. It never resolves: it rejects when one does, or when the signal aborts. */
async function attend(
  sessions: SessionClient,
  names: ActivityNames,
  { onPending, onWait }: Pick<CrashCase, 'onPending' | 'onWait'>,
  signal: AbortSignal,
): Promise<never> {
  const attended = new Set<string>();
  const isNew = ({ id }: { id: string }): boolean => !attended.has(id) && !!attended.add(id);
  for (;;) {
    await sleep(LOOK_MS, undefined, { signal });
    for (const { id, isDelegate } of names.sessions.filter((each) => onWait ?? !each.isDelegate)) {
      const session = sessions.session(id);
      const { pending = [], waits = [] } = (await session.status().catch(ignoreMissing)) ?? {};
      // A delegate's requests show in its parent, and its waits do not.
      for (const request of isDelegate ? [] : pending.filter(isNew)) await onPending?.(request, session);
      for (const wait of waits.filter(isNew)) await onWait?.(wait, session);
    }
  }
}

async function readLogs(sessions: SessionClient, names: ActivityNames): Promise<Logged> {
  const replies = new Map<string, Observed['replies'][string]>();
  const unknownOutcomes: string[] = [];
  const states = new Map<string, JsonObject>();
  const withFiles: string[] = [];
  let firstFailure: string | undefined;
  const read = async (id: string, isDelegate: boolean): Promise<void> => {
    for await (const entry of sessions.session(id).log()) {
      if (entry.type === 'held' || ('status' in entry && entry.status === 'unknown')) {
        unknownOutcomes.push(entry.tool);
      }
      firstFailure ??= failureText(entry);
      if (isDelegate) continue;
      if (entry.type === 'workspace') withFiles.push(id);
      if ('state' in entry && entry.state) states.set(id, withChanges(states.get(id), entry.state));
      if (entry.type !== 'reply') continue;
      const { outcome, text, output } = entry;
      replies.set(id, [...(replies.get(id) ?? []), { outcome, text, ...(output !== undefined && { output }) }]);
    }
  };
  for (const { id, isDelegate } of names.sessions) await read(id, isDelegate).catch(ignoreMissing);
  const files = await pMap(withFiles, async (id) => [id, await filesOf(sessions.session(id))] as const);
  return {
    replies: Object.fromEntries(replies),
    unknownOutcomes,
    ...(states.size > 0 && { states: Object.fromEntries(states) }),
    ...(files.length > 0 && { files: Object.fromEntries(files) }),
    firstFailure,
  };
}

function failureText(entry: LogEntry): string | undefined {
  if (entry.type === 'reply' && entry.outcome === 'failed') return `an exchange failed: ${entry.error?.message ?? ''}`;
  if (entry.type !== 'result' || entry.status !== 'failed' || entry.message.role !== 'tool') return undefined;
  return `a call of "${entry.tool}" failed: ${entry.message.content}`;
}

/** A scenario may delete a session or have one refused, and a delegate may never start. */
function ignoreMissing(error: unknown): undefined {
  const missing = ['not_found', 'unknown_loop', 'invalid_input', 'invalid_runtime'];
  if (error instanceof LongloopError && missing.includes(error.code)) return undefined;
  throw error;
}
