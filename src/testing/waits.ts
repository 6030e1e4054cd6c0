import type { Client } from '@temporalio/client';
import type { SessionClient } from '../client/session-client.js';
import type { Session } from '../client/session.js';
import { durationMs } from '../definition/fields.js';
import { LongloopError, parseInput } from '../session/errors.js';
import { workId } from '../session/frozen/ids.js';
import { INTERNAL } from '../session/protocol/names.js';
import { follow } from '../client/read/look.js';
import { isOpen } from '../store/executions.js';
import type { WaitStatus } from '../session/log/wait-entries.js';

/** A session, or its id. */
export type SessionOrId = Pick<Session, 'id'> | string;

/** Moves a session's clock, and its delegates', ahead by a duration such as `'3 days'` or a number of milliseconds. */
export type AdvanceClock = (session: SessionOrId, duration: number | string) => Promise<void>;

/** An open wait. `session` is the id of the session that has it, which may be a delegate's. */
export type OpenWait = WaitStatus & { readonly session: string };

interface Clients {
  readonly client: Client;
  readonly sessions: SessionClient;
}

const READ_MS = 10_000;

export function idOf(session: SessionOrId): string {
  return typeof session === 'string' ? session : session.id;
}

/** A delegate may be logged before it has started, and a session may be deleted. */
export function ignoreNotFound(error: unknown): undefined {
  if (error instanceof LongloopError && error.code === 'not_found') return undefined;
  throw error;
}

/** Returns the ids of a session and of its running delegates at any depth, each parent before its delegates. */
async function familyOf(sessions: SessionClient, id: string): Promise<string[]> {
  const running = new Map<number, string>();
  for await (const entry of sessions.session(id).log()) {
    if (entry.type === 'delegated') running.set(entry.call, entry.session);
    if (entry.type === 'result') running.delete(entry.call);
  }
  const below = Array.from(running.values(), (delegate) => familyOf(sessions, delegate).catch(ignoreNotFound));
  return [id, ...(await Promise.all(below)).flatMap((ids) => ids ?? [])];
}

export async function openWaits(sessions: SessionClient, id: string): Promise<OpenWait[]> {
  const waitsOf = async (session: string): Promise<OpenWait[]> =>
    (await sessions.session(session).status()).waits.map((wait) => ({ ...wait, session }));
  return (await Promise.all((await familyOf(sessions, id)).map(waitsOf))).flat();
}

export function clockOf({ client, sessions }: Clients): AdvanceClock {
  return async (session, duration) => {
    const ms = parseInput('duration', durationMs, duration);
    for (const id of await familyOf(sessions, idOf(session))) {
      await client.workflow
        .getHandle(id)
        .executeUpdate(INTERNAL.advance, { args: [{ ms }] })
        .catch(async (error: unknown) => {
          // Moving one clock can end other sessions of the family, and a closed session has no time left to pass.
          if ((await sessions.session(id).status()).state !== 'closed') throw error;
        });
    }
  };
}

/** Waits until `onReply` and `onRequest` have been told everything that the session has logged so far. */
export async function untilDelivered(client: Client, id: string, signal: AbortSignal): Promise<void> {
  const endpoint = { client, taskQueue: '', timeoutMs: READ_MS, searchAttributes: false };
  for await (const { state, run } of follow({ endpoint, id }, { signal, eager: true })) {
    if (!state.outbox?.length) return;
    // A session that has ended leaves the rest to a workflow of its own.
    if (!isOpen(run)) await client.workflow.getHandle(workId(state.origin.nonce, run.runId)).result();
  }
}
