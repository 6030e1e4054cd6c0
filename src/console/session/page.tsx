import type { JSX } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { Details } from '../../http/operator-routes.js';
import { ApiError, command, readDetails } from '../lib/api.js';
import { useLoaded, useTask } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { Empty, Loading, PageHeader, Problem, StateBadge, When } from '../ui/basics.js';
import { RequestCard } from '../ui/request-card.js';
import { DriftCard } from '../views/drift.js';
import { Actions, Composer, type Act } from './actions.js';
import { Conversation } from './conversation.js';
import { Facts } from './facts.js';
import { Files } from './files.js';
import { useLogWindow } from './log-window.js';
import { rowsOf } from './rows.js';
import { Timeline } from './timeline.js';

/** A busy session's status is read at most this often. */
const STATUS_MS = 400;
/** A session that no worker serves logs nothing, so a quiet session's status is read too. */
const QUIET_STATUS_MS = 3_000;

/** What the session needs or is doing, at the end of its conversation. */
function Standing({ id, details, refresh }: { id: string; details: Details; refresh: () => void }): JSX.Element {
  const { pending, drift, loop, retry, paused, state, stalledSince } = details;
  const trouble = paused ?? retry;
  return (
    <>
      {pending.map((request) => (
        <RequestCard key={request.id} request={{ session: id, pending: request, details }} onChange={refresh} />
      ))}
      {drift && <DriftCard key={drift.fingerprint} group={{ loop, drift, sessions: [id] }} onDone={refresh} />}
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
            The model is failing, and will be tried again {trouble.nextAt && <When time={trouble.nextAt} />}
          </strong>
          <p>{trouble.error.message}</p>
        </div>
      )}
      {state === 'closed' && <p class="event plain">This session is closed. Fork it to go on from here.</p>}
    </>
  );
}

export function SessionPage({ id, tab }: { id: string; tab: string }): JSX.Element {
  const log = useLogWindow(id);
  const [entries, logError, changes] = [log.entries.use(), log.error.use(), log.changes.use()];
  const loaded = useLoaded((signal) => readDetails(id, signal), id, QUIET_STATUS_MS);
  const details = loaded.value;
  const error = loaded.error ?? logError;
  const rows = useMemo(() => entries && rowsOf(entries), [entries]);
  const task = useTask();
  const act: Act = (verb, body) => () => {
    task.run(() => command(id, verb, body).finally(loaded.refresh));
  };

  const timer = useRef<ReturnType<typeof setTimeout>>();
  useEffect(() => {
    if (changes === 0) return;
    timer.current ??= setTimeout(() => {
      timer.current = undefined;
      loaded.refresh();
    }, STATUS_MS);
  }, [changes]);

  const isMissing = error instanceof ApiError && error.code === 'not_found';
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
        {details && !isMissing && <Actions id={id} details={details} act={act} />}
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
            {details && rows && tab === 'timeline' && (
              <Timeline
                log={log}
                rows={rows}
                now={details.state === 'closed' ? (entries?.at(-1)?.time ?? 0) : Date.now()}
              />
            )}
            {entries && tab === 'files' && <Files id={id} entries={entries} />}
            {rows && tab !== 'timeline' && tab !== 'files' && (
              <>
                <Conversation log={log} rows={rows}>
                  {details && <Standing id={id} details={details} refresh={loaded.refresh} />}
                </Conversation>
                {details && details.state !== 'closed' && <Composer id={id} details={details} />}
              </>
            )}
          </div>
          {details && entries && (
            <Facts
              id={id}
              details={details}
              act={act}
              stateAt={entries.findLast((entry) => 'state' in entry || entry.type === 'erased')?.offset}
            />
          )}
        </div>
      )}
    </>
  );
}
