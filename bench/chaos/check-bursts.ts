import { isDeepStrictEqual } from 'node:util';
import type { Inbox } from './bursts.js';
import { entries, type Trace } from './evidence.js';

// Each check gives its violations, as sentences that name the session.

/** The ids of one burst come in any order, but before those of the next. A repeat that was logged would show here too. */
function* checkLogged(what: string, logged: readonly unknown[], bursts: (readonly string[])[]): Generator<string> {
  const rest = [...logged];
  for (const ids of bursts) {
    const found = rest.splice(0, ids.length);
    if (isDeepStrictEqual(found.toSorted(), ids.toSorted())) continue;
    yield `${what}: [${ids.join()}] were accepted, and the log has [${found.join()}].`;
    return;
  }
  if (rest.length > 0) yield `${what}: the log also has [${rest.join()}].`;
}

/** Each message of a burst is logged once, and has one reply, which is the one that its sender got. */
export function* checkMessageBursts(trace: Trace, { id, bursts, replies }: Inbox): Generator<string> {
  const logged = entries([trace], 'message').map((message) => message.id);
  const sent = bursts.map(({ messages }) => messages);
  yield* checkLogged(`The messages of ${id}`, logged, sent);
  const answers = entries([trace], 'reply');
  for (const [message, { outcome }] of replies) {
    const outcomes = answers.filter(({ ids }) => ids.includes(message)).map((reply) => reply.outcome);
    if (!isDeepStrictEqual(outcomes, [outcome]))
      yield `${message} was ${outcome}, and the log has [${outcomes.join()}].`;
  }
}

/** Each event of a burst is logged once, and the listener gets them in that order until the session closes. */
export function* checkEventBursts(trace: Trace, { id, bursts }: Inbox): Generator<string> {
  const logged = entries([trace], 'notified').map(({ payload }) => payload);
  const sent = bursts.map(({ events }) => events);
  yield* checkLogged(`The events of ${id}`, logged, sent);
  const heard = entries([trace], 'wait_ended').flatMap(({ cause, value }) => (cause === 'event' ? [value] : []));
  if (!isDeepStrictEqual(heard, logged.slice(0, heard.length))) yield `${id} woke with other events than it logged.`;
}

/** A repeat adds nothing to the log, and a message's gets the first reply. */
export function* checkRepeats(trace: Trace, { changedReplies }: Inbox): Generator<string> {
  const seen = new Set<string>();
  for (const { id = '' } of [...entries([trace], 'message'), ...entries([trace], 'notified')]) {
    if (seen.has(id)) yield `${id} was logged again.`;
    seen.add(id);
  }
  for (const id of changedReplies) yield `A repeat of ${id} got another reply.`;
}
