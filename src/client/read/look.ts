import { setTimeout as sleep } from 'node:timers/promises';
import { NamespaceNotFoundError, QueryNotRegisteredError, type WorkflowExecutionDescription } from '@temporalio/client';
import type { Expectation } from '../../session/protocol/inputs.js';
import { refuseMismatch } from '../../session/rules/commands.js';
import type { Origin, SessionState } from '../../session/state/state.js';
import { isOpen } from '../../store/executions.js';
import { RunReader, type Ask } from '../../store/history/run-reader.js';
import type { LogSource } from '../../store/log-reader.js';
import { patienceMs, segmentsAt, type Address } from '../transport/address.js';
import { hasCode, startRefusal } from '../transport/failures.js';
import { askWorker } from '../transport/workers.js';
import { currentRun } from './current-run.js';

// All that a client reads of a session is a view of the fold of its history.

/** A session at one moment. `state` may move on at the next await, so copy what must stay. */
export interface Look {
  readonly state: SessionState;
  readonly log: LogSource;
  readonly reader: RunReader;
  /** The last event that it has seen. */
  readonly event: number;
  /** The run, as the server described it when it was found. */
  readonly run: WorkflowExecutionDescription;
}

interface LookOptions {
  readonly expect?: Expectation;
  readonly signal?: AbortSignal;
}

/** Scales the pauses between pages. One page costs the server and the client about a quarter as many milliseconds. */
const PAGE_COST = 8;
const LONGEST_PAUSE_MS = 1_000;
/** After a history has stood still this long, as during a slow model call, its next events are read at once. */
const SILENCE_MS = 250;

/** How many of this process's followers are pausing between the pages of a history that moves. */
let pausing = 0;

async function lookThrough(
  address: Address,
  reader: RunReader,
  run: Look['run'],
  { expect = {}, signal }: LookOptions,
): Promise<Look> {
  const handle = address.endpoint.client.workflow.getHandle(address.id, run.runId);
  const query = <T>(name: string, args: unknown[]): Promise<T> => handle.query<T, unknown[]>(name, ...args);
  const ask: Ask = <T>(name: string, ...args: unknown[]) =>
    askWorker(address, () => query<T>(name, args), { signal }).catch((error: unknown) => {
      // The worker had run ahead of the history, and has dropped its copy of the session.
      if (error instanceof QueryNotRegisteredError) return askWorker(address, () => query<T>(name, args), { signal });
      throw error;
    });
  const { lastEvent: event, taskQueue } = reader.fold;
  const { state, readTail } = await reader.view(ask);
  const { nonce } = state.origin;
  refuseMismatch(state.origin, expect);
  return { state, reader, event, run, log: { nonce, segments: segmentsAt(address, nonce, taskQueue), readTail } };
}

/** Reads a session as it is now. That needs no worker, unless an earlier release began its current run. */
export async function look(address: Address, options: LookOptions = {}): Promise<Look> {
  const { run, reader } = await currentRun(address, options.signal);
  const refusal =
    run.status.name === 'FAILED' && reader.fold.state.length === 0 ? await startRefusal(address) : undefined;
  if (refusal) throw refusal;
  return lookThrough(address, reader, run, options);
}

/** Reads no more of a run than its first page, which has the origin of any session, and needs no worker. */
export async function originOf({ endpoint, id }: Address, runId: string): Promise<Origin> {
  const reader = RunReader.of(endpoint.client, { workflowId: id, runId });
  await reader.catchUp(endpoint, 1);
  return reader.fold.state.origin;
}

/**
 * Gives a look, and another each time that the history has moved, through rollovers, until the session has ended. An
 * `eager` follower reads each event at once. Any other reads a history that keeps moving at growing intervals.
 */
export async function* follow(
  address: Address,
  options: LookOptions & { readonly eager?: boolean } = {},
): AsyncGenerator<Look> {
  const { signal, eager } = options;
  let seen = await look(address, options);
  for (let busySince = Date.now(); ;) {
    yield seen;
    if (!isOpen(seen.run)) return;
    if (!eager) await pause(Date.now() - busySince, signal);
    const since = Date.now();
    const release = seen.reader.hold();
    seen = await patiently(address, signal, nextLook.bind(null, address, seen, options)).finally(release);
    if (Date.now() - since > SILENCE_MS) busySince = Date.now();
  }
}

/**
 * Pauses between the pages of a history that has been moving for `ageMs`. Reading often takes CPU from the sessions, and
 * reading seldom makes a reply late. The two delays are least together if the pause grows as the square root of that age
 * and of the number of followers.
 */
async function pause(ageMs: number, signal: AbortSignal | undefined): Promise<void> {
  const since = Date.now();
  const leftMs = (): number => since + Math.min(Math.sqrt(PAGE_COST * pausing * ageMs), LONGEST_PAUSE_MS) - Date.now();
  pausing += 1;
  // The pause shrinks when the other sessions end.
  while (leftMs() >= 1 && !signal?.aborted) await sleep(Math.min(leftMs(), SILENCE_MS / 2));
  pausing -= 1;
}

async function nextLook(address: Address, { reader, event, run }: Look, options: LookOptions): Promise<Look> {
  try {
    await reader.waitPast(address.endpoint, event, options.signal);
    if (!reader.fold.hasEnded) return await lookThrough(address, reader, run, options);
  } catch (error) {
    if (!hasCode(error, 'not_found')) throw error;
  }
  const next = await look(address, options);
  if (next.reader !== reader) RunReader.forget(address.endpoint.client, run.runId);
  return next;
}

/** Outlasts a server that is overloaded or restarting, and the absence of the worker that a legacy run needs. */
async function patiently<T>(
  { endpoint }: Address,
  signal: AbortSignal | undefined,
  read: () => Promise<T>,
): Promise<T> {
  for (let pauseMs = 100, silentSince: number | undefined; ; pauseMs = Math.min(2 * pauseMs, 5_000)) {
    const since = Date.now();
    try {
      return await read();
    } catch (error) {
      signal?.throwIfAborted();
      // A dev server that is starting denies for a moment that it has its namespaces.
      const isAway = error instanceof NamespaceNotFoundError || hasCode(error, 'no_server');
      if (!isAway && !hasCode(error, 'overloaded', 'no_worker', 'busy')) throw error;
      // A read that lasted this long had reached the server, and was waiting there.
      silentSince = isAway && Date.now() - since < 2 * patienceMs(endpoint) ? (silentSince ?? Date.now()) : undefined;
      if (Date.now() - (silentSince ?? Infinity) >= patienceMs(endpoint)) throw error;
    }
    await sleep(pauseMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}
