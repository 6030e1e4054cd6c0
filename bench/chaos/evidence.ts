import { inspect } from 'node:util';
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { look } from '../../src/client/read/look.js';
import type { LogEntry, Message, SessionClient } from '../../src/index.js';
import { collect } from '../harness/lists.js';

const READ_MS = 30_000;

/** What a session or a delegate has left behind. */
export interface Trace {
  readonly id: string;
  readonly isDelegate: boolean;
  /** Temporal's status of its last run. */
  readonly status: string;
  readonly log: readonly LogEntry[];
  readonly transcript: readonly Message[];
  readonly state: unknown;
  /** Why it could not be read, if it could not. */
  readonly error?: string;
}

export function entries<Type extends LogEntry['type']>(
  traces: readonly Trace[],
  type: Type,
): Extract<LogEntry, { type: Type }>[] {
  return traces.flatMap(({ log }) =>
    log.filter((entry): entry is Extract<LogEntry, { type: Type }> => entry.type === type),
  );
}

/** The results of calls that had been given up. The same type of entry also holds the results of background calls. */
export function lateResults(traces: readonly Trace[]): Extract<LogEntry, { type: 'late_result' }>[] {
  return entries(traces, 'late_result').filter(({ call }) => call === undefined);
}

/** A delegate that was terminated has left its log in the middle of a step. */
export function isCutOff({ status }: Trace): boolean {
  return status === 'TERMINATED';
}

/** True if a session has moved receipts out of its state and into its index. */
export async function hasSealedReceipts(client: Client, id: string): Promise<boolean> {
  const endpoint = { client, timeoutMs: READ_MS, taskQueue: '', searchAttributes: false };
  return (await look({ endpoint, id })).state.sealedReceipts !== undefined;
}

/** Reads these sessions, and every other that a log or the listing names. */
export async function readTraces(
  client: Client,
  sessions: SessionClient,
  roots: readonly string[],
  deadline: AbortSignal,
): Promise<Trace[]> {
  const read = async (id: string): Promise<Trace> => {
    const known = { id, isDelegate: !roots.includes(id) };
    try {
      deadline.throwIfAborted();
      const session = sessions.session(id);
      const { status } = await client.workflow.getHandle(id).describe();
      return {
        ...known,
        status: status.name,
        log: await collect(session.log()),
        transcript: await session.transcript(),
        state: await session.state(),
      };
    } catch (error) {
      return { ...known, status: 'UNKNOWN', log: [], transcript: [], state: {}, error: inspect(error) };
    }
  };
  const parents = await pMap(roots, (id) => read(id), { concurrency: 8 });
  const listed = (await collect(sessions.list())).map(({ id }) => id).filter((id) => !roots.includes(id));
  const others = new Set([...entries(parents, 'delegated').map(({ session }) => session), ...listed]);
  return [...parents, ...(await pMap(others, (id) => read(id), { concurrency: 8 }))];
}
