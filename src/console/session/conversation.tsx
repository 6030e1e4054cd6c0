import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { Draft } from '../../browser/follower.js';
import type { Inspector } from '../../browser/inspect.js';
import { partsOf } from '../../http/public-view.js';
import { spending } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { Badge, Problem, When } from '../ui/basics.js';
import { Link, Markdown, Parts } from '../ui/markdown.js';
import { AdoptionLine, CallView, EventLine, FilesLine } from './call.js';
import type { EntryOf, Row } from './rows.js';
import { timeOf, workUntil } from './spans.js';

/** While the reader is at the end, a live session drops its oldest entries past this many. */
const MOST_ENTRIES = 2_000;

function Turn({ entry, began, calls, session }: Row & { entry: EntryOf<'turn'>; session: string }): JSX.Element {
  const { turn, model, usage, stop, citations = [] } = entry;
  const sources = new Map(citations.flatMap(({ url, title }) => (url ? [[url, title ?? url] as const] : [])));
  return (
    <div class="turn">
      <div class="byline">
        <strong>{model?.name ?? 'Agent'}</strong>
        <span class="meta">{[timeOf([workUntil(entry, began)]), ...spending(usage)].join(' · ')}</span>
        {stop === 'interrupted' && <Badge tone="warn">cut off</Badge>}
      </div>
      {turn.text && <Markdown text={turn.text} />}
      {sources.size > 0 && (
        <p class="meta">
          {[...sources].map(([url, title]) => (
            <Link href={url}>{title}</Link>
          ))}
        </p>
      )}
      {calls.map((call) => (
        <CallView call={call} session={session} />
      ))}
    </div>
  );
}

function RowView({ row, session }: { row: Row; session: string }): JSX.Element {
  const { entry } = row;
  if (entry.type === 'turn') return <Turn {...row} entry={entry} session={session} />;
  if (entry.type === 'adopted') return <AdoptionLine entry={entry} session={session} />;
  if (entry.type !== 'message' && entry.type !== 'imported') {
    return (
      <>
        <EventLine entry={entry} />
        <FilesLine entry={entry} session={session} />
      </>
    );
  }
  return (
    <div class="message">
      <div class="byline">
        <strong>{entry.type === 'message' ? (entry.actor ?? 'User') : `Imported ${entry.message.role}`}</strong>
        <span class="meta">
          <When time={entry.time} />
        </span>
        {entry.type === 'message' && entry.steer && <Badge>steers</Badge>}
        {row.unread === 'queued' && <Badge tone="warn">not read yet</Badge>}
        {row.unread === 'dropped' && <Badge>never read</Badge>}
      </div>
      <Parts parts={partsOf(entry.message)} />
    </div>
  );
}

function DraftView({ text, reasoning }: Draft): JSX.Element | null {
  if (!text && !reasoning) return null;
  return (
    <div class="turn" aria-busy="true">
      <div class="byline">
        <strong>Writing…</strong>
      </div>
      {reasoning && <div class="prose plain reasoning">{reasoning.slice(-600)}</div>}
      <Markdown text={text} />
    </div>
  );
}

/** Loads the page before the window on a click, or with `isEager` as soon as it scrolls near. */
export function Earlier({ log, isEager }: { log: Inspector; isEager?: boolean }): JSX.Element | null {
  const { from } = log.getSnapshot();
  const task = useTask();
  const button = useRef<HTMLButtonElement>(null);
  const load = (): void => {
    task.run(() => log.loadEarlier());
  };
  useEffect(() => {
    if (!isEager || !button.current || task.isBusy || task.error) return undefined;
    const observer = new IntersectionObserver(
      (seen) => {
        if (seen.some(({ isIntersecting }) => isIntersecting)) load();
      },
      {
        root: button.current.closest('.scroller'),
        rootMargin: '600px',
      },
    );
    observer.observe(button.current);
    return () => {
      observer.disconnect();
    };
  }, [from, task.isBusy]);
  if (from === 0) return null;
  return (
    <div class="earlier">
      <button ref={button} aria-busy={task.isBusy} onClick={load}>
        Load earlier ({from.toLocaleString('en')} entries more)
      </button>
      <Problem error={task.error} quiet />
    </div>
  );
}

/** The scroller is a reversed column, so it opens at its end, stays there, and does not jump when a page is put before. */
export function Conversation(props: {
  id: string;
  log: Inspector;
  rows: readonly Row[];
  children: ComponentChildren;
}): JSX.Element {
  const { id, log, rows } = props;
  const { entries, draft } = log.getSnapshot();
  const isAtEnd = useRef(true);
  useEffect(() => {
    if (isAtEnd.current) log.trim(MOST_ENTRIES);
  }, [entries?.at(-1)]);
  const [read, queued] = useMemo(() => {
    const views = (isQueued: boolean): JSX.Element[] =>
      rows
        .filter((row) => (row.unread === 'queued') === isQueued)
        .map((row) => <RowView key={row.entry.offset} row={row} session={id} />);
    return [views(false), views(true)];
  }, [rows]);
  return (
    <section
      class="scroller"
      aria-label="Conversation"
      tabIndex={0}
      onScroll={({ currentTarget }) => (isAtEnd.current = currentTarget.scrollTop > -40)}
    >
      <div class="thread">
        <Earlier log={log} isEager />
        {read}
        <DraftView {...draft} />
        {queued}
        {props.children}
      </div>
    </section>
  );
}
