import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { SessionSummary } from '../../client/read/listing.js';
import { listSessions } from '../lib/api.js';
import { dollars, plural, tokens, words } from '../lib/format.js';
import { useLoaded } from '../lib/hooks.js';
import { hrefOf, sessionHref } from '../lib/route.js';
import { Badge, Empty, Loading, PageHeader, Problem, StateBadge, When } from '../ui/basics.js';
import { StartDialog } from './start-dialog.js';

const PAGE = 100;
const FILTERS = ['loop', 'state', 'label', 'lastOutcome'] as const;
const STATES = ['open', 'running', 'waiting', 'blocked', 'idle', 'closed'];
const OUTCOMES = ['failed', 'limit', 'refused', 'interrupted', 'answered'];

type Filter = Partial<Record<(typeof FILTERS)[number], string>>;

function Filters({ filter, loops }: { filter: Filter; loops: string[] }): JSX.Element {
  const bind = (name: keyof Filter, label: string): { 'aria-label': string; onChange: (event: Event) => void } => ({
    'aria-label': label,
    onChange({ target }) {
      location.hash = hrefOf('sessions', { ...filter, [name]: (target as HTMLInputElement).value.trim() });
    },
  });
  const choices = (any: string, values: string[]): JSX.Element[] =>
    ['', ...values].map((value) => <option value={value}>{value || any}</option>);
  // The text fields are keyed and not controlled, so that a refresh of the list leaves what is being typed alone.
  return (
    <div class="filters" role="search">
      <input
        {...bind('loop', 'Loop')}
        key={`loop ${filter.loop ?? ''}`}
        defaultValue={filter.loop}
        placeholder="Any loop"
        list="loops"
      />
      <select {...bind('state', 'State')} value={filter.state ?? ''}>
        {choices('Any state', STATES)}
      </select>
      <input
        {...bind('label', 'Label')}
        key={`label ${filter.label ?? ''}`}
        defaultValue={filter.label}
        placeholder="Any label"
      />
      <select {...bind('lastOutcome', 'Last reply')} value={filter.lastOutcome ?? ''}>
        {choices('Any last reply', OUTCOMES)}
      </select>
      {Object.keys(filter).length > 0 && <a href={hrefOf('sessions')}>Clear</a>}
      <form
        onSubmit={(event) => {
          event.preventDefault();
          location.hash = sessionHref((new FormData(event.currentTarget).get('id') as string).trim());
        }}
      >
        <input name="id" aria-label="Open a session by its id" placeholder="Open by id…" required autocomplete="off" />
      </form>
      <datalist id="loops">
        {loops.map((loop) => (
          <option key={loop} value={loop} />
        ))}
      </datalist>
    </div>
  );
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
      </td>
      <td class="wide">{loop}</td>
      <td class="wide">
        {labels.map((label) => (
          <a key={label} class="label" href={hrefOf('sessions', { ...filter, label })}>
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
  const filter: Filter = Object.fromEntries([...query].filter(([name]) => FILTERS.some((known) => known === name)));
  const [limit, setLimit] = useState(PAGE);
  const [isStarting, setStarting] = useState(false);
  const listing = useLoaded(
    (signal) => listSessions({ ...filter, sort: 'active', limit: String(limit) }, signal),
    JSON.stringify(filter),
    3_000,
  );
  const sessions = listing.value?.sessions;
  const loops = [...new Set(sessions?.map(({ loop }) => loop))].sort();

  return (
    <>
      <PageHeader
        title="Sessions"
        note={sessions && `${listing.value.more ? 'The latest ' : ''}${plural(sessions.length, 'session')}`}
      >
        <button
          class="primary"
          onClick={() => {
            setStarting(true);
          }}
        >
          New session
        </button>
      </PageHeader>
      <Filters filter={filter} loops={loops} />
      <div class="page flush">
        <Problem error={listing.error} quiet />
        {!sessions && !listing.error && <Loading />}
        {sessions?.length === 0 &&
          (Object.keys(filter).length > 0 ? (
            <Empty title="No session matches">Change a filter, or clear them all.</Empty>
          ) : (
            <Empty title="No sessions yet">
              Start one with “New session”, or send a message from your application.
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
        {listing.value?.more && limit < 20 * PAGE && (
          <button
            class="more"
            onClick={() => {
              setLimit(limit + PAGE);
              listing.refresh();
            }}
          >
            Show more
          </button>
        )}
      </div>
      {isStarting && (
        <StartDialog
          loop={filter.loop ?? (loops.length === 1 ? loops[0] : '')}
          onClose={() => {
            setStarting(false);
          }}
        />
      )}
    </>
  );
}
