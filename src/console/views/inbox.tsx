import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { DetailsCache } from '../lib/details-cache.js';
import { usePlace } from '../lib/focus.js';
import { plural } from '../lib/format.js';
import { useLoaded, type Loaded } from '../lib/hooks.js';
import type { Request } from '../session/ending.js';
import { Empty, Loading, PageHeader, Problem } from '../ui/basics.js';
import { RequestCard } from '../ui/request-card.js';
import type { Attention } from './attention.js';

const PAGE_SESSIONS = 20;
/** A new message changes no listing, so each session that is shown is asked again this often. */
const DETAILS_MS = 20_000;

/** A request that has ended keeps its card until it is cleared, so that no other card moves under the pointer. */
export function Inbox({ attention }: { attention: Loaded<Attention> }): JSX.Element {
  const [{ cache, cards }] = useState(() => ({
    cache: new DetailsCache(DETAILS_MS),
    cards: new Map<string, Request>(),
  }));
  const [limit, setLimit] = useState(PAGE_SESSIONS);
  const waiting = attention.value?.waiting;

  async function load(signal: AbortSignal): Promise<{ requests: Request[]; error?: Error } | undefined> {
    if (!waiting) return undefined;
    const listed = waiting.slice(0, limit);
    const open = new Set([...cards.values()].flatMap(({ session, isGone }) => (isGone ? [] : [session])));
    const unlisted = [...open].filter((id) => !listed.some((session) => session.id === id)).map((id) => ({ id }));
    const { details, error } = await cache.read([...listed, ...unlisted], signal);
    for (const [key, card] of cards) if (details.has(card.session)) cards.set(key, { ...card, isGone: true });
    const found = [...details].flatMap(
      ([session, one]) => one?.pending.map((pending) => ({ session, pending, details: one })) ?? [],
    );
    // A map keeps its order, so a card that comes later goes to the end, also if its request is older.
    for (const request of found.sort((a, b) => (a.pending.since ?? 0) - (b.pending.since ?? 0)))
      cards.set(`${request.session} ${request.pending.id}`, request);
    return { requests: [...cards.values()], error };
  }
  const inbox = useLoaded(load, 'inbox');
  useEffect(inbox.refresh, [waiting, limit]);

  const requests = inbox.value?.requests;
  const error = attention.error ?? inbox.error ?? inbox.value?.error;
  const more = (waiting?.length ?? 0) - limit;
  const place = usePlace('inbox', requests !== undefined);
  const clear = (): void => {
    for (const [key, { isGone }] of cards) if (isGone) cards.delete(key);
    inbox.refresh();
  };
  return (
    <>
      <PageHeader title="Inbox" note="Everything that waits for a person, oldest first">
        {requests?.some(({ isGone }) => isGone) && <button onClick={clear}>Clear handled</button>}
      </PageHeader>
      <div class="page" {...place}>
        <div class="column">
          <Problem error={error} quiet />
          {!requests && !error && <Loading />}
          {requests?.length === 0 && !error && (
            <Empty title="Nothing is waiting">
              Approvals, questions and unknown outcomes appear here as they come.{' '}
              <a href="#/sessions">See all sessions.</a>
            </Empty>
          )}
          {requests?.map((request) => (
            <RequestCard
              key={`${request.session} ${request.pending.id}`}
              request={request}
              onChange={() => {
                cache.forget(request.session);
                inbox.refresh();
                attention.refresh();
              }}
            />
          ))}
          {more > 0 && (
            <button
              onClick={() => {
                setLimit(limit + PAGE_SESSIONS);
              }}
            >
              Show more of the other {plural(more, 'session')}
            </button>
          )}
        </div>
      </div>
    </>
  );
}
