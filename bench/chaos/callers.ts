import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Reply, Session, SessionClient } from '../../src/index.js';
import { collect, range } from '../harness/lists.js';
import { draw } from '../harness/random.js';
import { followLedger, record, refOf } from './ledger.js';
import { waitKind } from './orders.js';
import { hasCode, type Persistence } from './persistence.js';

const APPROVER_PAUSE_MS = 1_000;
const SHARES = { paired: 0.25, repeated: 0.2, denied: 0.25 };

export interface Sent {
  /** Its text is its id. */
  readonly id: string;
  /** The last that the caller was given. */
  reply?: Reply;
}

/** The people and programs that use the sessions, through the public API alone. */
export class Callers {
  /** By session, in the order of sending. */
  readonly accepted = new Map<string, Sent[]>();
  readonly counts = { resumes: 0, repeats: 0, closed: 0 };
  readonly #sessions: SessionClient;
  readonly #caller: Persistence;

  constructor(sessions: SessionClient, caller: Persistence) {
    this.#sessions = sessions;
    this.#caller = caller;
  }

  /** Keeps one session at work until `enough` aborts, and then closes it. */
  async converse(id: string, loop: string, enough: AbortSignal): Promise<void> {
    const session = this.#sessions.session(id, { loop });
    const sent: Sent[] = [];
    this.accepted.set(id, sent);
    do {
      const batch = range(draw(`pair ${id} ${sent.length}`) < SHARES.paired ? 2 : 1).map((index): Sent => ({
        id: `${id}-m${sent.length + index}`,
      }));
      for (const message of batch) {
        await this.#send(session, message.id);
        sent.push(message);
      }
      for (const message of batch) await this.#awaitReply(session, message, message === sent.at(-1));
    } while (!enough.aborted);
    await this.#caller.persist(`close ${id}`, () => session.close());
    this.counts.closed += 1;
  }

  /** Decides or answers whatever waits, a delegate's requests through its parent, until `done` aborts. */
  async approve(ledger: string, done: AbortSignal): Promise<void> {
    const decideAll = async (session: Session): Promise<void> => {
      for (const request of (await session.status()).pending) {
        const ref = refOf(request);
        if (request.kind === 'question') {
          await session.answer({ id: request.id, answer: ref, actor: 'chaos' });
          continue;
        }
        // Only a refund needs approval. Any other call is asked about because it repeats one that may have had its effect.
        const approved = request.tool === 'refund' && draw(`decide ${ref}`) >= SHARES.denied;
        if (approved) record(ledger, { what: 'approval', ref });
        await session.decide({ id: request.id, approved, actor: 'chaos' });
      }
    };
    const visit = ({ id }: { id: string }): Promise<void> =>
      decideAll(this.#sessions.session(id)).catch((error: unknown) => {
        // A parent shows a delegate's request until the delegate has reported on it.
        if (!hasCode(error, 'not_found', 'session_closed')) this.#caller.note(`decide in ${id}`, error);
      });
    while (!done.aborted) {
      const waiting = await this.#caller.persist('list', () =>
        collect(this.#sessions.list({ loop: 'clerk', state: 'waiting' })),
      );
      await pMap(waiting, visit, { concurrency: 25 });
      await sleep(APPROVER_PAUSE_MS);
    }
  }

  /** Sends the event of each order that is placed and will wait for one, until `done` aborts. Some come early, and some twice. */
  async supply(ledger: string, done: AbortSignal): Promise<void> {
    const notify = async (id: string, ref: string): Promise<void> => {
      const send = (): Promise<unknown> =>
        this.#sessions
          .session(id)
          .notify({ event: ref, payload: ref, id: ref })
          .catch((error: unknown) => {
            if (!hasCode(error, 'session_closed')) throw error;
          });
      await this.#caller.persist(`notify ${ref}`, send);
      if (draw(`repeat ${ref}`) < SHARES.repeated) await this.#caller.persist(`notify ${ref}`, send);
    };
    for await (const { what, ref, session = '' } of followLedger(ledger, done)) {
      if (what === 'order' && waitKind(ref) === 'event') void Promise.allSettled([notify(session, ref)]);
    }
  }

  async #send(session: Session, id: string): Promise<void> {
    const send = (): Promise<unknown> => this.#caller.persist(`send ${id}`, () => session.send(id, { id }));
    await send();
    if (draw(`repeat ${id}`) >= SHARES.repeated) return;
    this.counts.repeats += 1;
    await send();
  }

  /** Only the latest exchange can be resumed, and the outcome of a background call may have begun a later one. */
  async #awaitReply(session: Session, message: Sent, isLatest: boolean): Promise<void> {
    for (let mayResume = isLatest; ;) {
      message.reply = await this.#caller.persist(`reply ${message.id}`, () => session.reply(message.id));
      if (message.reply.outcome !== 'failed' || !mayResume) return;
      this.counts.resumes += 1;
      const { exchange } = await this.#caller.persist(`resume ${session.id}`, () => session.resume());
      mayResume = exchange === message.id;
    }
  }
}
