import { findLast } from '../../client/read/log-search.js';
import type { Session } from '../../client/session.js';
import { answerStream } from '../answer-stream.js';
import { deliver, mayHave, resumeIfFailed } from '../chat/deliver.js';
import { readHistory, statusIfStarted } from '../history.js';
import type { StoredEvent } from '../public-view.js';
import type { Route } from '../visit.js';
import { runInput, saidIn, type Message } from './input.js';
import { admitResume } from './interrupts.js';
import { eventsOf } from './run.js';

/** A client that has none of a thread's recent messages is given this many exchanges. */
const MOST_EXCHANGES = 100;

/** Reads the log before `to`, back to the exchange that was open at or before the newest message that the client has. */
async function pastOf(session: Session, to: number, had: readonly Message[], links: string): Promise<StoredEvent[]> {
  if (to === 0) return [];
  const ids = new Set(had.map(({ id }) => id));
  let [exchanges, isKnown] = [0, false];
  const start = await findLast(session, to, (entry) => {
    isKnown ||= entry.type === 'message' && ids.has(entry.id);
    return entry.type === 'exchange' && (isKnown || ++exchanges > MOST_EXCHANGES);
  });
  return (await readHistory(session, { from: start?.offset ?? 0, to, limit: MOST_EXCHANGES }, links)).events;
}

export const AG_UI_ROUTE: Route = {
  method: 'POST',
  path: '/ag-ui',
  async serve(visit) {
    const input = await visit.body(runInput);
    const resume = input.resume ?? [];
    let said = saidIn(input);
    // Every run may show the thread's history, so every run needs this.
    const { session, access } = await visit.admit('read', input.threadId);
    const before = await statusIfStarted(session);
    // A message that waited behind the interrupts is still the last of the client's list.
    if (said && resume.length > 0 && (await mayHave(session, said.id))) said = undefined;
    const sender = said && (await visit.admit('send', input.threadId));
    const applyResume = await admitResume(visit, input.threadId, resume, before?.pending ?? []);
    const [links, from] = [visit.linksOf(session), before?.length ?? 0];
    const past = await pastOf(session, from, input.messages, links);

    await applyResume();
    let messageId: string | undefined;
    if (said && sender) {
      messageId = await deliver(visit, sender, said);
      // A client tries a failed run again by posting the same messages.
      if (before) await resumeIfFailed(sender, before, messageId);
    }

    const status = await statusIfStarted(session);
    const run = { input, past, from, messageId, status, links, holdsText: visit.settings.retriedText === 'hold' };
    const events = (stop: AbortSignal): AsyncIterable<unknown> => eventsOf(session, run, stop);
    return answerStream(visit, access, events, ({ code, message }) => ({ type: 'RUN_ERROR', code, message }));
  },
};
