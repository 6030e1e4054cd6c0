import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Details } from '../../http/operator-routes.js';
import { partsOf } from '../../http/public-view.js';
import type { Pending } from '../../session/log/entries.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { ApiError, command, readDetails, readLog } from '../lib/api.js';
import { by, plural, structured } from '../lib/format.js';
import { useLoaded } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { Badge, Problem, When } from './basics.js';
import { Diff } from './diff.js';
import { Exact, Value } from './exact.js';
import { Parts } from './markdown.js';
import { RESPONSES, type Respond } from './responses.js';

export interface Request {
  readonly session: string;
  readonly pending: Pending;
  /** The session as it was when the request was last seen open. */
  readonly details: Details;
  readonly isGone?: boolean;
}

const KIND = { approval: 'Approval', question: 'Question', unknown_outcome: 'Unknown outcome' };

function endingOf(entry: LogEntry): string | undefined {
  if (entry.type === 'decision') {
    return `${entry.approved ? 'Approved' : 'Denied'}${entry.arguments === undefined ? '' : ' with edits'}${by(entry)}`;
  }
  if (entry.type === 'answered') return `Answered${by({ actor: entry.actor, reason: entry.answer })}`;
  if (entry.type === 'settled') return `${entry.rerun ? 'Run again' : 'Settled'}${by(entry)}`;
  return entry.type === 'approval_withdrawn' ? 'Withdrawn, because its tool or arguments have changed' : undefined;
}

/** Says from the log how a request ended, so that it is true whoever ended it. */
function Ending({
  request: { session, pending, details },
  isMine,
}: {
  request: Request;
  isMine: boolean;
}): JSX.Element {
  const { value, error } = useLoaded(async (signal) => {
    const entries = await readLog(session, { from: details.length, to: details.length + 500 }, signal).catch(
      (thrown: unknown) => {
        if (thrown instanceof ApiError && thrown.code === 'not_found') return [];
        throw thrown;
      },
    );
    return entries.flatMap((entry) => ('id' in entry && entry.id === pending.id && endingOf(entry)) || []);
  }, pending.id);
  const [ending] = value ?? [];
  return (
    <div class="ending" role="status">
      {ending && !isMine && <strong>Already handled. </strong>}
      {value ? (ending ?? 'This request has ended without an answer from here.') : 'Reading the record…'}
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

function Subject({ pending }: { pending: Pending }): JSX.Element {
  if (pending.kind === 'question') {
    return (
      <p class="question">
        <Exact text={pending.question ?? ''} />
      </p>
    );
  }
  const input = pending.input === undefined ? structured(pending.arguments) : pending.input;
  return (
    <>
      {pending.kind === 'unknown_outcome' && (
        <p>This call may or may not have had its effect. Find out, then say so.</p>
      )}
      {pending.reason && <p>A check asks for approval: {pending.reason}</p>}
      {pending.replaces && (
        <p>The tool or its arguments have changed since this was first asked, so it is asked again.</p>
      )}
      {(pending.truncated ?? pending.inputAt) !== undefined && (
        <div class="notice bad">Part of this call is lost from storage, so what follows is incomplete.</div>
      )}
      <div class="code">{input === undefined ? <Exact text={pending.arguments} /> : <Value value={input} />}</div>
    </>
  );
}

/** One thing that waits for a person. `onChange` is called when the session may have changed. */
export function RequestCard({ request, onChange }: { request: Request; onChange: () => void }): JSX.Element {
  const { session, pending, details } = request;
  const card = useRef<HTMLElement>(null);
  const [outcome, setOutcome] = useState<'mine' | 'theirs'>();
  const [fresher, setFresher] = useState(details);
  const { unread } = fresher.length > details.length ? fresher : details;
  const atRootFirst = useLoaded((signal) => unreadAtRoot(details, signal), session).value;
  const [atRootLater, setAtRootLater] = useState<Details['unread']>();
  const atRoot = atRootLater ?? atRootFirst ?? [];
  const isOver = request.isGone === true || outcome !== undefined;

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
      card.current?.focus();
    } catch (error) {
      const isOvertaken = error instanceof ApiError && ['conflict', 'not_found'].includes(error.code);
      if (!isOvertaken || !hasEnded(await readDetails(session))) throw error;
      setOutcome('theirs');
    } finally {
      onChange();
    }
  };

  const Responses = RESPONSES[pending.kind];
  return (
    <article
      ref={card}
      class={`card request ${isOver ? 'is-over' : ''}`}
      aria-label={`${pending.tool} in ${session}`}
      data-item
      tabIndex={-1}
    >
      <header>
        <Badge
          tone={
            isOver
              ? 'plain'
              : pending.kind === 'unknown_outcome'
                ? 'bad'
                : pending.kind === 'question'
                  ? 'busy'
                  : 'warn'
          }
        >
          {KIND[pending.kind]}
        </Badge>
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
      <Subject pending={pending} />
      {pending.workspace && <Diff session={session} of={{ request: pending.id }} label="The files that this is for" />}
      <Unread messages={atRoot} />
      <Unread messages={unread} />
      {isOver ? (
        <Ending request={request} isMine={outcome === 'mine'} />
      ) : (
        <Responses pending={pending} respond={respond} />
      )}
    </article>
  );
}
