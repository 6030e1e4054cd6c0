import { setTimeout as sleep } from 'node:timers/promises';
import type { SessionClient } from '../client/session-client.js';
import type { Session } from '../client/session.js';
import type { Status } from '../client/read/status.js';
import type { Pending } from '../session/log/entries.js';
import { LongloopError } from '../session/errors.js';
import { catchAssertions } from './assertions.js';
import { ignoreNotFound, openWaits, type OpenWait } from './waits.js';

const LOOK_MS = 50;

/** What a test environment adds to its sessions: failed assertions reach the test, and requests and waits can be awaited. */
export class TestSessions {
  /** Assertions that failed in a scripted model and have not been thrown to the test yet. */
  readonly #failures: { readonly error: Error; readonly sessionId: string }[] = [];
  /** The sessions that the test has opened. A failure in any other, such as a delegate, goes to whoever waits next. */
  readonly #opened = new Set<string>();
  /** The requests and waits that have been returned. */
  readonly #returned = new Set<string>();
  readonly #sessions: SessionClient;

  readonly interceptor = catchAssertions((error, sessionId) => this.#failures.push({ error, sessionId }));

  /** Changes `sessions`, so that `ask` and `reply` of its handles throw failed assertions. */
  constructor(sessions: SessionClient) {
    this.#sessions = sessions;
    const open = sessions.session.bind(sessions);
    sessions.session = (id, options) => this.#guard(open(id, options));
  }

  /** Throws the oldest failed assertion that the test has not seen: that of one session, or of any. */
  throwFailure(sessionId?: string): void {
    const index = this.#failures.findIndex(
      (failure) => sessionId === undefined || failure.sessionId === sessionId || !this.#opened.has(failure.sessionId),
    );
    const [failure] = index < 0 ? [] : this.#failures.splice(index, 1);
    if (failure) throw failure.error;
  }

  nextRequest(sessionId: string, timeoutMs: number): Promise<Pending> {
    return this.#next('request', sessionId, timeoutMs, ({ pending }) => pending);
  }

  nextWait(sessionId: string, timeoutMs: number): Promise<OpenWait> {
    return this.#next('wait', sessionId, timeoutMs, () => openWaits(this.#sessions, sessionId));
  }

  async #next<T extends { id: string }>(
    what: string,
    sessionId: string,
    timeoutMs: number,
    look: (status: Status) => readonly T[] | Promise<T[]>,
  ): Promise<T> {
    const session = this.#sessions.session(sessionId);
    for (const deadline = Date.now() + timeoutMs; ;) {
      // The session may not exist yet, if the test has not awaited its `ask`.
      const status = await session.status().catch(ignoreNotFound);
      const open = status ? await look(status) : [];
      this.throwFailure(sessionId);
      const found = open.find(({ id }) => !this.#returned.has(`${sessionId} ${id}`));
      if (found) {
        this.#returned.add(`${sessionId} ${found.id}`);
        return found;
      }
      if (status?.state === 'closed') {
        throw new LongloopError('session_closed', `The session "${sessionId}" closed before it had another ${what}.`);
      }
      if (Date.now() >= deadline) {
        const state = status ? `It is ${status.state}.` : 'It does not exist.';
        throw new LongloopError(
          'not_found',
          `The session "${sessionId}" had no new ${what} in ${timeoutMs} ms. ${state}`,
        );
      }
      await sleep(LOOK_MS);
    }
  }

  #guard<S extends Session>(session: S): S {
    this.#opened.add(session.id);
    const check = (): void => {
      this.throwFailure(session.id);
    };
    const [ask, reply] = [session.ask.bind(session), session.reply.bind(session)];
    session.ask = (...args) => ask(...args).finally(check);
    session.reply = (...args) => reply(...args).finally(check);
    return session;
  }
}
