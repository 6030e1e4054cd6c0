import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LongloopError } from '../../session/errors.js';
import type { Envelope, Expectation } from '../../session/protocol/inputs.js';
import { SESSION_WORKFLOW, type UpdateName } from '../../session/protocol/names.js';
import { isOpen } from '../../store/executions.js';
import { describe, type Address } from '../transport/address.js';
import { copyOf, detailsOf, hasCode, isSilence, notASessionError, notFoundError } from '../transport/failures.js';
import { look } from '../read/look.js';
import { learnServerTime, serverClock, type ServerClock } from '../transport/server-clock.js';
import { stageOf, update } from '../transport/updates.js';
import { LOOK_MS } from '../transport/workers.js';
import { checkedInput } from './command-inputs.js';

/** A command lives for this share of its caller's wait. The rest is a margin between the clocks of a server's hosts. */
const LIFETIME_SHARE = 0.75;
const MOST_SENDS = 4;
const NEVER = 'It was not applied, and it will not be.';

/**
 * Sends an operator's command. The server keeps an update that no worker has taken, so the command carries an expiry
 * that comes before we give up on it. If it expires while we are still waiting, we send it again with a later one.
 *
 * The expiry is by the server's clock, which a session tells when it refuses a command as expired. So a client that does
 * not know that clock first sends the command as one that expired long ago.
 */
export async function command<T>(address: Address, name: UpdateName, given: unknown, expect: Expectation): Promise<T> {
  const { client } = address.endpoint;
  const input = checkedInput(name, given);
  await prepare(address, expect).catch((error: unknown) => {
    throw isSilence(error) ? withVerdict(error, false, 'The command was not sent.') : error;
  });
  for (let sends = 1, { timeoutMs } = address.endpoint; ; sends += 1) {
    const updateId = randomUUID();
    let sent: Sent | undefined;
    const args = (): [unknown, Envelope] => {
      const clock = serverClock(client);
      sent = clock && { clock, at: clock(), timeoutMs };
      return [input, { id: updateId, expiresAt: sent ? Math.floor(sent.at + timeoutMs * LIFETIME_SHARE) : 0, expect }];
    };
    try {
      return await update<T>(address, name, args, { updateId, timeoutMs });
    } catch (error) {
      if (isSilence(error))
        throw sent ? await withProspects(error, address, updateId, sent) : withVerdict(error, false, NEVER);
      if (!hasCode(error, 'expired')) throw error;
      if (sends === MOST_SENDS) throw withVerdict(error, false, NEVER);
      const { now } = detailsOf(error);
      if (now !== undefined) learnServerTime(client, now);
      if (sent) timeoutMs *= 2;
    }
  }
}

/** When a command was sent that a session could accept, and how long we meant to wait for it. */
interface Sent {
  readonly clock: ServerClock;
  readonly at: number;
  readonly timeoutMs: number;
}

/** Refuses a command for a workflow that is no session. An open session checks `expect` itself. */
async function prepare(address: Address, expect: Expectation): Promise<void> {
  const session = await describe(address);
  if (!session) throw notFoundError(address);
  if (session.type !== SESSION_WORKFLOW) throw notASessionError(address);
  if (!isOpen(session) && (expect.loop ?? expect.context) !== undefined) await look(address, { expect });
}

/** Adds to an error what will become of the command that got no answer. */
async function withProspects(
  error: LongloopError,
  address: Address,
  updateId: string,
  sent: Sent,
): Promise<LongloopError> {
  // Our wait ends early if this machine's clock jumps, and the command has not expired by then.
  await sleep(Math.max(0, sent.at + sent.timeoutMs - sent.clock()));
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
