import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { defineTool, waitFor, type Reply, type Session, type SessionClient, type Tool } from '../../src/index.js';
import { RECEIPTS } from '../../src/session/frozen/thresholds.js';
import { at, range } from '../harness/lists.js';
import { draw, pick } from '../harness/random.js';
import type { Persistence } from './persistence.js';

// An inbox is a session that gets its messages and events in bursts, and repeats of them long afterwards.

const BURST = { messages: 50, events: 20 };
const TICK = 'tick';
/** This many bursts bring more ids than a session keeps unsealed. */
const RECENT_BURSTS = Math.ceil(RECEIPTS.most / (BURST.messages + BURST.events));
const REPEATS = 5;

/** Takes an inbox's events, one wake for each, for as long as it is open. */
export function listenTool(): Tool {
  return defineTool({
    name: 'listen',
    description: 'Listen for events.',
    input: z.object({}),
    idempotent: true,
    attempts: 100,
    run: () => waitFor({ event: TICK, background: 'Listening.' }),
    onWake: () => waitFor({ event: TICK }),
  });
}

export interface Burst {
  /** A message's text, and an event's payload, is its id. */
  readonly messages: readonly string[];
  readonly events: readonly string[];
}

export class Inbox {
  readonly id: string;
  /** Those that were accepted, in order. */
  readonly bursts: Burst[] = [];
  readonly replies = new Map<string, Reply>();
  readonly repeats = { recent: 0, old: 0 };
  /** The repeated messages that got another reply than the first time. */
  readonly changedReplies: string[] = [];
  readonly #session: Session;
  readonly #caller: Persistence;

  constructor(sessions: SessionClient, id: string, caller: Persistence) {
    this.id = id;
    this.#session = sessions.session(id, { loop: 'inbox' });
    this.#caller = caller;
  }

  /** Sends bursts until the ids of the first are sealed, so that the faults meet repeats of them. */
  async fill(): Promise<void> {
    // The first exchange that does not fail begins the listening.
    while ((await this.#burst(1, 0)).outcome !== 'answered');
    for (let count = 0; count <= RECENT_BURSTS; count += 1) await this.#burst(BURST.messages, BURST.events);
  }

  /** Sends one burst after another, with repeats, until `enough` aborts. Then it closes the session. */
  async flood(enough: AbortSignal): Promise<void> {
    do {
      await Promise.all([
        this.#burst(BURST.messages, BURST.events),
        this.#repeat(this.bursts.slice(-RECENT_BURSTS), 'recent'),
        this.#repeat(this.bursts.slice(0, -RECENT_BURSTS), 'old'),
      ]);
    } while (!enough.aborted);
    await this.#caller.persist(`close ${this.id}`, () => this.#session.close());
  }

  /** Gives the reply to its first message. */
  async #burst(messages: number, events: number): Promise<Reply> {
    const ids = (kind: string, count: number): string[] =>
      range(count).map((index) => `${this.id}-b${this.bursts.length}-${kind}${index}`);
    const burst = { messages: ids('m', messages), events: ids('e', events) };
    const [replies] = await Promise.all([
      Promise.all(burst.messages.map((id) => this.#ask(id))),
      Promise.all(burst.events.map((id) => this.#notify(id))),
    ]);
    replies.forEach((reply) => this.replies.set(reply.id, reply));
    this.bursts.push(burst);
    return at(replies, 0);
  }

  async #repeat(bursts: readonly Burst[], age: keyof Inbox['repeats']): Promise<void> {
    const some = (kind: keyof Burst): string[] => {
      const ids = bursts.flatMap((burst) => burst[kind]);
      const key = `${age} ${kind} ${this.id} ${this.bursts.length}`;
      return ids.length === 0 ? [] : range(REPEATS).map((index) => pick(ids, draw(`${key} ${index}`)));
    };
    const askAgain = async (id: string): Promise<void> => {
      if (!isDeepStrictEqual(await this.#ask(id), this.replies.get(id))) this.changedReplies.push(id);
    };
    const repeats = [...some('messages').map(askAgain), ...some('events').map((id) => this.#notify(id))];
    await Promise.all(repeats);
    this.repeats[age] += repeats.length;
  }

  #ask(id: string): Promise<Reply> {
    return this.#caller.persist(`ask ${id}`, () => this.#session.ask(id, { id, whenBusy: 'steer' }));
  }

  /** The listener may fall behind, and a session keeps only so many events. */
  #notify(id: string): Promise<unknown> {
    const notify = (): Promise<unknown> => this.#session.notify({ event: TICK, id, payload: id });
    return this.#caller.persist(`notify ${id}`, notify, 'queue_full');
  }
}
