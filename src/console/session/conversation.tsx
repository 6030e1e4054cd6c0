import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { partsOf } from '../../http/public-view.js';
import { duration, spending } from '../lib/format.js';
import { useTask } from '../lib/hooks.js';
import { Badge, Problem, When } from '../ui/basics.js';
import { Link, Markdown, Parts } from '../ui/markdown.js';
import { AdoptionLine, CallView, EventLine, FilesLine } from './call.js';
import type { LogWindow } from './log-window.js';
import type { EntryOf, Row } from './rows.js';

function Turn({ entry, began, calls, session }: Row & { entry: EntryOf<'turn'>; session: string }): JSX.Element {
  const { turn, model, usage, stop, citations = [] } = entry;
  const sources = new Map(citations.flatMap(({ url, title }) => (url ? [[url, title ?? url] as const] : [])));
  return (
    <div class="turn">
      <div class="byline">
        <strong>{model?.name ?? 'Agent'}</strong>
        <span class="meta">{[duration(entry.time - began), ...spending(usage)].join(' · ')}</span>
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
        {row.isQueued && <Badge tone="warn">not read yet</Badge>}
      </div>
      <Parts parts={partsOf(entry.message)} />
    </div>
  );
}

function DraftView({ log }: { log: LogWindow }): JSX.Element | null {
  const { text, reasoning } = log.draft.use();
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
export function Earlier({ log, isEager }: { log: LogWindow; isEager?: boolean }): JSX.Element | null {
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
  }, [log.start, task.isBusy]);
  if (log.start === 0) return null;
  return (
    <div class="earlier">
      <button ref={button} aria-busy={task.isBusy} onClick={load}>
        Load earlier ({log.start.toLocaleString('en')} entries more)
      </button>
      <Problem error={task.error} quiet />
    </div>
  );
}

/** The scroller is a reversed column, so it opens at its end, stays there, and does not jump when a page is put before. */
export function Conversation(props: {
  log: LogWindow;
  rows: readonly Row[];
  children: ComponentChildren;
}): JSX.Element {
  const { log, rows } = props;
  const [read, queued] = useMemo(() => {
    const views = (isQueued: boolean): JSX.Element[] =>
      rows
        .filter((row) => !!row.isQueued === isQueued)
        .map((row) => <RowView key={row.entry.offset} row={row} session={log.id} />);
    return [views(false), views(true)];
  }, [rows]);
  return (
    <section
      class="scroller"
      aria-label="Conversation"
      tabIndex={0}
      onScroll={({ currentTarget }) => (log.isAtEnd = currentTarget.scrollTop > -40)}
    >
      <div class="thread">
        <Earlier log={log} isEager />
        {read}
        <DraftView log={log} />
        {queued}
        {props.children}
      </div>
    </section>
  );
}
