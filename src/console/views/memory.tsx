import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Allowed } from '../../http/console-routes.js';
import type { MemoryPage } from '../../http/memory-routes.js';
import type { MemoryEntry, MemoryWriter } from '../../messages/memory.js';
import { api } from '../lib/api.js';
import { useAnswer } from '../lib/hooks.js';
import { hrefOf, queryText, sessionHref } from '../lib/route.js';
import { Empty, FormDialog, Loading, PageHeader, Problem, When } from '../ui/basics.js';
import { Exact, Value } from '../ui/exact.js';
import { Typed } from './filters.js';

const PAGE = 100;

type Lookup = Readonly<Record<'scope' | 'search' | 'after', string>>;

function Writer({ session, delegate, tool, call, actor }: MemoryWriter): JSX.Element {
  if (session === undefined) return <span>Written by {actor ?? 'an operator'}</span>;
  return (
    <span title={call}>
      Written by {tool} in {delegate !== undefined && [<a href={sessionHref(delegate)}>a delegate</a>, ' of ']}
      <a href={sessionHref(session)}>{session}</a>
    </span>
  );
}

function EntryCard({ entry, onDelete }: { entry: MemoryEntry; onDelete?: () => void }): JSX.Element {
  return (
    <article class="card" aria-label={entry.key} data-item tabIndex={-1}>
      <header>
        <h2>
          <Exact text={entry.key} />
        </h2>
        <span class="meta origin">
          <Writer {...entry.writtenBy} />
        </span>
        <span class="meta age">
          <When time={entry.time} />
          {onDelete && (
            <button class="link" onClick={onDelete}>
              Delete…
            </button>
          )}
        </span>
      </header>
      <div class="code">
        <Value value={entry.value} />
      </div>
    </article>
  );
}

function Entries({ lookup }: { lookup: Lookup }): JSX.Element {
  const { scope, search, after } = lookup;
  const [deleted, setDeleted] = useState(0);
  const [doomed, setDoomed] = useState<MemoryEntry>();
  const inScope = queryText({ scope });
  const { value: page, error } = useAnswer(
    (signal) => api.get<MemoryPage>(`/memory?${queryText({ ...lookup, limit: String(PAGE) })}`, signal),
    String(deleted),
  );
  const allowed = useAnswer(() => api.post<Allowed>(`/console/memory/allowed?${inScope}`, {}), scope).value;
  const mayDelete = allowed?.actions.includes('writeMemory');
  if (!page) return error ? <Problem error={error} quiet /> : <Loading />;
  return (
    <>
      {page.entries.length === 0 && (
        <Empty title={search ? 'Nothing matches' : `This scope has no ${after ? 'more ' : ''}values`}>
          A scope must be spelled exactly as the loop gives it.
        </Empty>
      )}
      {page.entries.map((entry) => (
        <EntryCard key={entry.key} entry={entry} onDelete={mayDelete ? setDoomed.bind(null, entry) : undefined} />
      ))}
      {search && page.entries.length === PAGE && <p class="muted">These are the best {PAGE} matches.</p>}
      {page.next !== undefined && <a href={hrefOf('memory', { scope, after: page.next })}>Next page</a>}
      {doomed && (
        <FormDialog
          title="Delete this key"
          submit="Delete for good"
          tone="danger"
          onCancel={() => {
            setDoomed(undefined);
          }}
          onSubmit={async () => {
            await api.post(`/memory/delete?${inScope}`, { key: doomed.key });
            setDoomed(undefined);
            setDeleted(deleted + 1);
          }}
        >
          <div class="code">
            <Exact text={doomed.key} />
          </div>
          <p>
            All the values that it has had go too. If a tool keeps it to know that something is done, that can then be
            done again. A session that has read it still has it in its log.
          </p>
        </FormDialog>
      )}
    </>
  );
}

export function Memory({ query }: { query: URLSearchParams }): JSX.Element {
  const lookup = {
    scope: query.get('scope') ?? '',
    search: query.get('search') ?? '',
    after: query.get('after') ?? '',
  };
  const [lookups, setLookups] = useState(0);
  return (
    <>
      <PageHeader title="Memory" note="What outlives a session" />
      <form
        class="filters"
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          location.hash = hrefOf('memory', Object.fromEntries(new FormData(event.currentTarget)) as Lookup);
          setLookups(lookups + 1);
        }}
      >
        <Typed name="scope" aria-label="Scope" placeholder="Scope" value={lookup.scope} required />
        <Typed name="search" aria-label="Words" placeholder="Any words" value={lookup.search} />
        <button>Look up</button>
      </form>
      <div class="page" tabIndex={-1}>
        <div class="column">
          {lookup.scope ? (
            <Entries key={`${lookups} ${queryText(lookup)}`} lookup={lookup} />
          ) : (
            <Empty title="Look up a scope">A loop’s “memory.scope” names it, often with a customer’s id.</Empty>
          )}
        </div>
      </div>
    </>
  );
}
