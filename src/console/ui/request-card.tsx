import type { JSX } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import { hasCode } from '../../browser/api.js';
import type { Details } from '../../http/operator-routes.js';
import { partsOf } from '../../http/public-view.js';
import type { Pending } from '../../session/log/entries.js';
import { useAllowed } from '../lib/allowed.js';
import { command, readDetails } from '../lib/api.js';
import { plural, structured } from '../lib/format.js';
import { useLoaded, type Loaded } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { BLOCKED, isBlocked, readEnding, type Ending, type Request } from '../session/ending.js';
import { Badge, Problem, When } from './basics.js';
import { Diff } from './diff.js';
import { Exact, Value } from './exact.js';
import { Parts } from './markdown.js';
import { KINDS, type Respond } from './responses.js';

const SEQUEL_MS = 2_000;

/** Follows a request that is over until its call has ended too. */
function useEnding(request: Request, isOver: boolean): Loaded<Ending | undefined> {
  const last = useRef<Ending>();
  const load = async (signal: AbortSignal): Promise<Ending | undefined> => {
    if (isOver && (!last.current || last.current.isOpen)) last.current = await readEnding(request, signal);
    return last.current;
  };
  return useLoaded(load, String(isOver), isOver ? SEQUEL_MS : undefined);
}

function EndingView({
  ending: { value, error },
  isMine,
}: {
  ending: Loaded<Ending | undefined>;
  isMine: boolean;
}): JSX.Element {
  return (
    <div class="ending" role="status">
      <p>
        {value?.isByPerson && !isMine && <strong>Already handled. </strong>}
        {value?.verdict ?? 'Reading the record…'}
      </p>
      {value?.sequel && <p class={value.sequel === BLOCKED ? 'is-blocked' : 'muted'}>{value.sequel}</p>}
      <Problem error={error} quiet />
    </div>
  );
}

function Unread({ messages }: { messages: Details['unread'] }): JSX.Element | null {
  if (messages.length === 0) return null;
  return (
    <div class="notice warn">
      <strong>{plural(messages.length, 'message')} that the agent has not read</strong>
      {messages.map(({ offset, actor, time, message }) => (
        <div key={offset} class="unread">
          <Parts parts={partsOf(message)} />
          <small>
            {actor && `${actor} · `}
            <When time={time} />
          </small>
        </div>
      ))}
    </div>
  );
}

/** People write to the session at the top, so a delegate's card shows that session's messages too. */
async function unreadAtRoot({ root }: Details, signal?: AbortSignal): Promise<Details['unread']> {
  return root === undefined ? [] : (await readDetails(root, signal)).unread;
}

function hasNew(messages: Details['unread'], shown: Details['unread']): boolean {
  return messages.some(({ offset }) => !shown.some((message) => message.offset === offset));
}

function Input({ input, text }: { input: unknown; text: string }): JSX.Element {
  const value = input === undefined ? structured(text) : input;
  return <div class="code">{value === undefined ? <Exact text={text} /> : <Value value={value} />}</div>;
}

function Subject({ pending, edit, isOver }: { pending: Pending; edit: Ending['edit']; isOver: boolean }): JSX.Element {
  if (pending.kind === 'question') {
    return (
      <p class="question">
        <Exact text={pending.question ?? ''} />
      </p>
    );
  }
  if (edit) {
    return (
      <>
        <span class="caption">The input, as edited</span>
        <Input input={edit.input} text={edit.arguments ?? ''} />
      </>
    );
  }
  const isHeld = pending.kind === 'unknown_outcome';
  return (
    <>
      {isHeld && !isOver && <p>This call may or may not have had its effect. Find out, then say so.</p>}
      {pending.replaces && (
        <p>
          <strong>This is the same call as an earlier request, and not a second one.</strong> Its tool or what it works
          on has changed since, so that request no longer counts, even if it was approved.
        </p>
      )}
      {pending.reason && (
        <p>
          <span class="muted">{`Why it ${isOver ? 'was' : 'is'} ${isHeld ? 'held' : 'asked'}:`}</span> {pending.reason}
        </p>
      )}
      {(pending.truncated ?? pending.inputAt) !== undefined && (
        <div class="notice bad">Part of this call is lost from storage, so what follows is incomplete.</div>
      )}
      <Input input={pending.input} text={pending.arguments} />
    </>
  );
}

/** One thing that waits for a person. `onChange` is called when the session may have changed. */
export function RequestCard({ request, onChange }: { request: Request; onChange: () => void }): JSX.Element {
  const { session, pending, details } = request;
  const card = useRef<HTMLElement>(null);
  const [outcome, setOutcome] = useState<'mine' | 'theirs'>();
  const [fresher, setFresher] = useState(details);
  const latest = fresher.length > details.length ? fresher : details;
  const { unread } = latest;
  const atRootFirst = useLoaded((signal) => unreadAtRoot(details, signal), session).value;
  const [atRootLater, setAtRootLater] = useState<Details['unread']>();
  const atRoot = atRootLater ?? atRootFirst ?? [];
  const isOver = request.isGone === true || outcome !== undefined;
  const ending = useEnding(request, isOver);
  const allowed = useAllowed(session);
  const [hasDiff, setHasDiff] = useState(false);
  // A card that has ended keeps the height that it had, so that the next one does not move up.
  const minHeight = useMemo(() => (isOver ? card.current?.getBoundingClientRect().height : undefined), [isOver]);

  /** The card may be seconds old, so we look again first: someone may have decided, or written "stop". */
  const respond: Respond = async (verb, body, { startsWork = false } = {}) => {
    const hasEnded = (now: Details): boolean => !now.pending.some(({ id }) => id === pending.id);
    try {
      const now = await readDetails(session);
      if (hasEnded(now)) {
        setOutcome('theirs');
        return;
      }
      setFresher(now);
      const atRootNow = startsWork ? await unreadAtRoot(now) : atRoot;
      setAtRootLater(atRootNow);
      if (startsWork && (hasNew(now.unread, unread) || hasNew(atRootNow, atRoot))) {
        throw new Error('Nothing was done, because a new message has arrived. Read it above, then try again.');
      }
      await command(session, verb, { id: pending.id, ...body });
      setOutcome('mine');
    } catch (error) {
      const isOvertaken = hasCode(error, 'conflict', 'not_found');
      if (!isOvertaken || !hasEnded(await readDetails(session))) throw error;
      setOutcome('theirs');
    } finally {
      onChange();
    }
  };

  const { name, tone, action, Responses } = KINDS[pending.kind];
  return (
    <article
      ref={card}
      class={`card request ${isOver ? 'is-over' : ''}`}
      aria-label={`${pending.tool} in ${session}`}
      style={{ minHeight }}
      data-item
      tabIndex={-1}
    >
      <header>
        <Badge tone={isOver ? 'plain' : tone}>{name}</Badge>
        <h2>
          <Exact text={pending.tool} />
        </h2>
        <span class="meta origin">
          <a href={sessionHref(session)}>{session}</a>
          <span>{details.loop}</span>
          {pending.delegate && <a href={sessionHref(pending.delegate)}>from a delegate</a>}
        </span>
        <span class="meta age">
          {pending.since !== undefined && <When time={pending.since} />}
          {pending.expiresAt !== undefined && !isOver && (
            <span>
              expires <When time={pending.expiresAt} />
            </span>
          )}
        </span>
      </header>
      <Subject pending={pending} edit={ending.value?.edit} isOver={isOver} />
      {pending.workspace && allowed?.includes('decide') && (
        <Diff session={session} of={{ request: pending.id }} label="The files that this is for" onShown={setHasDiff} />
      )}
      {isOver ? (
        <EndingView ending={ending} isMine={outcome === 'mine'} />
      ) : (
        <>
          <Unread messages={atRoot} />
          <Unread messages={unread} />
          {isBlocked(latest, pending) && <p class="notice warn">{BLOCKED}</p>}
          {allowed?.includes(action) === false && <p class="muted">You may read this, but not {action} it.</p>}
          {allowed?.includes(action) && (
            <Responses pending={pending} respond={respond} isUnseen={!!pending.workspace && !hasDiff} />
          )}
        </>
      )}
    </article>
  );
}
