import { randomUUID } from 'node:crypto';
import type { ApplicationFailure, Client } from '@temporalio/client';
import type { LongloopError } from '../../session/errors.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import { SESSION_WORKFLOW, type UpdateName } from '../../session/protocol/names.js';
import { isOpen } from '../../store/executions.js';
import { describe, type Address } from '../transport/address.js';
import { copyOf, hasCode, isSilence, notASessionError, notFoundError } from '../transport/failures.js';
import { look } from '../read/look.js';
import { stageOf, update } from '../transport/updates.js';
import { LOOK_MS } from '../transport/workers.js';

/** A command lives for this share of its caller's wait. The rest is a margin for a clock that runs ahead. */
const LIFETIME_SHARE = 0.75;
const MOST_SENDS = 4;

/** What to add to this machine's time to get the server's, at most. A session that refuses a command tells its time. */
const clockOffsets = new WeakMap<Client, number>();

/**
 * Sends an operator's command. The server keeps an update that no worker has taken, so the command carries an expiry
 * that comes before we give up on it. If it expires while we are still waiting, we send it again with a later one.
 */
export async function command<T>(address: Address, name: UpdateName, input: unknown, expect: Expectation): Promise<T> {
  const { client } = address.endpoint;
  await prepare(address, expect).catch((error: unknown) => {
    throw isSilence(error) ? withVerdict(error, false, 'The command was not sent.') : error;
  });
  for (let sends = 1, { timeoutMs } = address.endpoint; ; sends += 1, timeoutMs *= 2) {
    const updateId = randomUUID();
    const sentAt = Date.now() + (clockOffsets.get(client) ?? 0);
    const envelope = { sentAt, expiresAt: sentAt + Math.ceil(timeoutMs * LIFETIME_SHARE), expect };
    try {
      return await update<T>(address, name, [input, envelope], { updateId, timeoutMs });
    } catch (error) {
      if (isSilence(error)) throw await withProspects(error, address, updateId);
      if (!hasCode(error, 'expired')) throw error;
      if (sends === MOST_SENDS) throw withVerdict(error, false, 'It was not applied, and it will not be.');
      const [told] = (error.cause as ApplicationFailure).details as [{ now: number }?];
      if (told) clockOffsets.set(client, told.now - Date.now());
    }
  }
}

/** Refuses a command for a workflow that is no session. An open session checks `expect` itself. */
async function prepare(address: Address, expect: Expectation): Promise<void> {
  const session = await describe(address);
  if (!session) throw notFoundError(address);
  if (session.type !== SESSION_WORKFLOW) throw notASessionError(address);
  if (!isOpen(session) && (expect.loop ?? expect.context) !== undefined) await look(address, { expect });
}

/** Adds to an error what will become of the command that got no answer. */
async function withProspects(error: LongloopError, address: Address, updateId: string): Promise<LongloopError> {
  // A workflow task that began before the expiry may still accept the command. We look for one first, since it could
  // otherwise end unseen between the two looks.
  const session = error.code === 'no_server' ? undefined : await describe(address, LOOK_MS).catch(() => undefined);
  const stage = session ? await stageOf(address, updateId) : 'unknown';
  if (stage === 'accepted')
    return withVerdict(error, true, 'The session accepted the command, which may yet take effect. Check the status.');
  if (stage === 'waiting' && !session?.raw.pendingWorkflowTask?.startedTime) {
    return withVerdict(error, false, 'The command has expired: it was not applied, and it will not be.');
  }
  return withVerdict(
    error,
    true,
    'The command may have been applied, or may yet be within 15 s. Check the status then.',
  );
}

function withVerdict(error: LongloopError, mayApply: boolean, words: string): LongloopError {
  return Object.assign(copyOf(error, `${error.message}\n${words}`), { mayApply });
}
