import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { SessionSummary } from '../../client/read/listing.js';
import { readAllowed } from '../lib/allowed.js';
import { listSessions } from '../lib/api.js';
import { usePlace } from '../lib/focus.js';
import { dollars, plural, tokens, words } from '../lib/format.js';
import { useLoaded } from '../lib/hooks.js';
import { queryText, sessionHref } from '../lib/route.js';
import { kept } from '../lib/store.js';
import { Badge, Empty, Loading, PageHeader, Problem, StateBadge, When } from '../ui/basics.js';
import {
  filterOf,
  Filters,
  hrefWithLabel,
  isFiltering,
  lastFilter,
  listingQuery,
  OpenById,
  type Filter,
} from './filters.js';
import { newSessionId, StartDialog } from './start-dialog.js';

const PAGE = 100;

/** `authorize` cannot be asked about an id that is not chosen yet, so we go by a session that the user can see, or a new id. */
async function readMayStart(signal: AbortSignal): Promise<boolean> {
  const [example] = (await listSessions({ limit: '1' }, signal)).sessions;
  return (await readAllowed(example?.id ?? newSessionId())).actions.length > 0;
}

function Row({ session, filter }: { session: SessionSummary; filter: Filter }): JSX.Element {
  const { id, loop, state, labels, lastReply, usage, parent, pending } = session;
  return (
    <tr>
      <th scope="row">
        <a href={sessionHref(id)} title={id} data-item>
          {parent === undefined ? id : `Delegate of ${parent}`}
        </a>
      </th>
      <td>
        <StateBadge state={state} /> <span class="muted wide">{pending.join(', ')}</span>
        {lastReply?.outcome === 'failed' && (
          <span class="narrow">
            <Badge tone="bad">failed</Badge>
          </span>
        )}
      </td>
      <td class="wide">{loop}</td>
      <td class="wide">
        {labels.map((label) => (
          <a key={label} class="label" href={hrefWithLabel(filter, label)}>
            {label}
          </a>
        ))}
      </td>
      <td class="wide">
        {lastReply?.outcome === 'failed' ? (
          <Badge tone="bad">failed{lastReply.code && `: ${words(lastReply.code)}`}</Badge>
        ) : (
          <span class="muted">{lastReply?.outcome}</span>
        )}
      </td>
      <td class="number wide">{tokens(usage)}</td>
      <td class="number wide">{dollars(usage)}</td>
      <td class="number muted">
        <When time={session.activeAt ?? session.startedAt} />
      </td>
    </tr>
  );
}

export function Sessions({ query }: { query: URLSearchParams }): JSX.Element {
  const filter = filterOf(query);
  const key = queryText(filter);
  const limit = kept(`limit ${key}`, PAGE);
  const [isStarting, setStarting] = useState(false);
  const listing = useLoaded(
    (signal) => listSessions({ ...listingQuery(filter), sort: 'active', limit: String(limit.value) }, signal),
    key,
    3_000,
  );
  const sessions = listing.value?.sessions;
  const place = usePlace(key, sessions !== undefined);
  useEffect(() => {
    lastFilter.set(filter);
  }, [key]);
  const mayStart = useLoaded(readMayStart, 'start').value;
  const loops = [...new Set(sessions?.map(({ loop }) => loop))].sort();

  return (
    <>
      <PageHeader
        title="Sessions"
        note={sessions && `${listing.value.more ? 'The latest ' : ''}${plural(sessions.length, 'session')}`}
      >
        <OpenById />
        {mayStart && (
          <button
            class="primary"
            onClick={() => {
              setStarting(true);
            }}
          >
            New session
          </button>
        )}
      </PageHeader>
      <Filters filter={filter} loops={loops} />
      <div class="page flush" {...place}>
        <Problem error={listing.error} quiet />
        {!sessions && !listing.error && <Loading />}
        {sessions?.length === 0 &&
          (isFiltering(filter) ? (
            <Empty title="No session matches">Change a filter, or clear them all.</Empty>
          ) : (
            <Empty title="No sessions yet">
              {mayStart
                ? 'Start one with “New session”, or send a message from your application.'
                : 'They appear here as they start.'}
            </Empty>
          ))}
        {!!sessions?.length && (
          <table class="sessions">
            <thead>
              <tr>
                <th scope="col">Session</th>
                <th scope="col">State</th>
                <th scope="col" class="wide">
                  Loop
                </th>
                <th scope="col" class="wide">
                  Labels
                </th>
                <th scope="col" class="wide">
                  Last reply
                </th>
                <th scope="col" class="number wide">
                  Tokens
                </th>
                <th scope="col" class="number wide">
                  Cost
                </th>
                <th scope="col" class="number">
                  Active
                </th>
              </tr>
            </thead>
            <tbody>
              {sessions.map((session) => (
                <Row key={session.id} session={session} filter={filter} />
              ))}
            </tbody>
          </table>
        )}
        {listing.value?.more && limit.value < 20 * PAGE && (
          <button
            class="more"
            onClick={() => {
              limit.set(limit.value + PAGE);
              listing.refresh();
            }}
          >
            Show more
          </button>
        )}
      </div>
      {isStarting && (
        <StartDialog
          loop={filter.loop || (loops.length === 1 ? loops[0] : '')}
          onClose={() => {
            setStarting(false);
          }}
        />
      )}
    </>
  );
}
