import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Inspector } from '../../browser/inspect.js';
import { whileInView } from '../../browser/waiting.js';
import type { Details } from '../../http/operator-routes.js';
import { useAllowed } from '../lib/allowed.js';
import { inspect } from '../lib/api.js';
import { useTask } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { Empty, Loading, PageHeader, Problem, StateBadge, When } from '../ui/basics.js';
import { RequestCard } from '../ui/request-card.js';
import { DriftCard, NewsView, type News } from '../ui/drift-card.js';
import { Actions, Composer, type Controls } from './actions.js';
import { Conversation } from './conversation.js';
import { Facts } from './facts.js';
import { Files } from './files.js';
import { rowsOf } from './rows.js';
import { Timeline } from './timeline.js';

/** The codes of a model call that a worker did not see to its end. */
const WORKER_LOST = ['attempt_lost', 'worker_lost'];

function troubleText(code: string): string {
  if (code === 'provider_unavailable') return 'The model is failing, and will be tried again';
  return `${WORKER_LOST.includes(code) ? 'A worker was lost during a model call' : 'A model call could not be made'}, and it will be tried again`;
}

/** What the session needs or is doing, at the end of its conversation. */
function Standing({ id, details, refresh }: { id: string; details: Details; refresh: () => void }): JSX.Element {
  const { pending, drift, loop, retry, paused, state, stalledSince, fingerprints } = details;
  const [news, setNews] = useState<readonly News[]>([]);
  const trouble = stalledSince === undefined ? (paused ?? retry) : undefined;
  return (
    <>
      {pending.map((request) => (
        <RequestCard key={request.id} request={{ session: id, pending: request, details }} onChange={refresh} />
      ))}
      <NewsView news={news} />
      {drift && (
        <DriftCard
          key={drift.fingerprint}
          group={{ loop, drift, sessions: [{ id, pin: fingerprints.restore, delegate: drift.delegate }] }}
          onDone={(told) => {
            // The conversation itself shows an adoption.
            setNews(told.filter(({ tone }) => tone !== 'good'));
            refresh();
          }}
        />
      )}
      {stalledSince !== undefined && (
        <div class="notice warn" role="status">
          <strong>
            No worker has taken this session's work, which came <When time={stalledSince} />
          </strong>
          <p>Start one with “longloop dev” or “longloop worker”. Nothing is lost meanwhile.</p>
        </div>
      )}
      {trouble && (
        <div class="notice warn" role="status">
          <strong>
            {troubleText(trouble.error.code)} {trouble.nextAt && <When time={trouble.nextAt} />}
          </strong>
          <p>{trouble.error.message}</p>
        </div>
      )}
      {state === 'closed' && <p class="event plain">This session is closed. Fork it to go on from here.</p>}
    </>
  );
}

/** Follows a session while the tab is in view, and renders again when it changes. */
function useInspector(id: string): Inspector {
  const [log] = useState(() => inspect(id));
  const [, setSeen] = useState(log.getSnapshot);
  useEffect(
    () =>
      log.subscribe(() => {
        setSeen(log.getSnapshot());
      }),
    [],
  );
  useEffect(() => whileInView((signal) => log.follow(signal)), []);
  return log;
}

export function SessionPage({ id, tab }: { id: string; tab: string }): JSX.Element {
  const log = useInspector(id);
  const { entries, status: details, error } = log.getSnapshot();
  const halt =
    details?.state === 'closed' ? 'closed' : details?.drift && !details.drift.delegate ? 'blocked' : undefined;
  const rows = useMemo(() => entries && rowsOf(entries, halt), [entries, halt]);
  const allowed = useAllowed(id);
  const task = useTask();
  const controls: Controls = {
    may: (action) => allowed?.includes(action) ?? false,
    act: (verb, body) => () => {
      task.run(() => log.command(verb, body));
    },
  };

  const isMissing = error?.code === 'not_found';
  const tabs = [
    ['', 'Conversation'],
    ['timeline', 'Timeline'],
    ...(details?.hasWorkspace ? [['files', 'Files']] : []),
  ].map(([name, label]) => (
    <a key={name} class="tab" href={sessionHref(id, name)} aria-current={tab === name ? 'true' : undefined}>
      {label}
    </a>
  ));
  return (
    <>
      <PageHeader
        title={id}
        note={details && !isMissing && [<StateBadge state={details.state} />, <span class="tabs">{tabs}</span>]}
      >
        {details && !isMissing && <Actions id={id} details={details} {...controls} />}
      </PageHeader>
      {isMissing ? (
        <Empty title="There is no such session">
          Check the id, or <a href="#/sessions">look in the list</a>.
        </Empty>
      ) : (
        <div class="session">
          <div class="session-main">
            <Problem error={error} quiet />
            <Problem error={task.error} />
            {!rows && !error && <Loading />}
            {rows && tab === 'timeline' && <Timeline log={log} rows={rows} />}
            {entries && tab === 'files' && <Files id={id} entries={entries} />}
            {rows && tab !== 'timeline' && tab !== 'files' && (
              <>
                <Conversation id={id} log={log} rows={rows}>
                  {details && <Standing id={id} details={details} refresh={() => void log.refresh()} />}
                </Conversation>
                {details && details.state !== 'closed' && controls.may('send') && (
                  <Composer id={id} details={details} />
                )}
              </>
            )}
          </div>
          {details && entries && (
            <Facts
              id={id}
              details={details}
              {...controls}
              stateAt={entries.findLast((entry) => 'state' in entry || entry.type === 'erased')?.offset}
            />
          )}
        </div>
      )}
    </>
  );
}
