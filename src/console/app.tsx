import type { JSX } from 'preact';
import { useEffect, useErrorBoundary, useRef, useState } from 'preact/hooks';
import { isConnected } from './lib/api.js';
import { useLoaded } from './lib/hooks.js';
import { checkWorkers } from './lib/outages.js';
import { fragment, hrefOf, parseRoute, type Query } from './lib/route.js';
import { SessionPage } from './session/page.js';
import { Empty, PageHeader, Problem } from './ui/basics.js';
import { RefusedClick } from './ui/steady-button.js';
import { loadAttention } from './views/attention.js';
import { Drift } from './views/drift.js';
import { lastFilter } from './views/filters.js';
import { Inbox } from './views/inbox.js';
import { Memory } from './views/memory.js';
import { Sessions } from './views/sessions.js';

const THEME_KEY = 'longloop.theme';
const ICONS = {
  inbox: 'M2 9h3.5l1 2h3l1-2H14M2 9l1.8-5.5h8.4L14 9v3.5H2z',
  sessions: 'M2.5 4h11M2.5 8h11M2.5 12h7',
  drift: 'M2 8h4l3-4h5M6 8l3 4h5',
  memory: 'M4 2.5h8v11l-4-3-4 3z',
};

function Theme(): JSX.Element {
  const [theme, setTheme] = useState(localStorage.getItem(THEME_KEY) ?? 'light dark');
  useEffect(() => {
    document.documentElement.style.colorScheme = theme;
    localStorage.setItem(THEME_KEY, theme);
  }, [theme]);
  return (
    <select
      aria-label="Theme"
      value={theme}
      onChange={({ currentTarget }) => {
        setTheme(currentTarget.value);
      }}
    >
      <option value="light dark">System theme</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}

function NavLink(props: {
  view: keyof typeof ICONS;
  label: string;
  current: string;
  count?: number;
  query?: Query;
}): JSX.Element {
  const { view, label, current, count, query } = props;
  return (
    <a href={hrefOf(view, query)} aria-current={current === view ? 'page' : undefined}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d={ICONS[view]} />
      </svg>
      {label}
      {!!count && <span class={`count ${view}`}>{count}</span>}
    </a>
  );
}

/** Keeps a fault in one view from taking the navigation with it. */
function Boundary({ children }: { children: JSX.Element }): JSX.Element {
  const [error] = useErrorBoundary() as [Error | undefined, unknown];
  return error ? <Problem error={new Error(`This view cannot be shown: ${error.message}`)} /> : children;
}

/** Says what is out of order, on every view. */
function Outage(): JSX.Element | null {
  const workers = useLoaded(checkWorkers, 'workers', 3_000);
  if (!isConnected.use()) {
    return (
      <div class="banner" role="alert">
        <strong>Connection lost.</strong> Sessions go on without this page, which keeps trying. If “longloop” was
        restarted, open the new address that it printed.
      </div>
    );
  }
  if (!workers.value || workers.error) return null;
  return (
    <div class="banner" role="alert">
      <strong>No worker is running.</strong> Nothing can be decided or run until one starts, and nothing is lost.
    </div>
  );
}

export function App(): JSX.Element {
  const { view, query } = parseRoute(fragment.use());
  const attention = useLoaded(loadAttention, 'attention', 3_000);
  const main = useRef<HTMLElement>(null);
  const id = query.get('id') ?? '';
  useEffect(() => main.current?.focus(), [view, id]);

  function page(): JSX.Element {
    if (view === 'inbox') return <Inbox attention={attention} />;
    if (view === 'drift') return <Drift attention={attention} />;
    if (view === 'memory') return <Memory query={query} />;
    if (view === 'sessions') return <Sessions query={query} />;
    if (view === 'session' && id) return <SessionPage id={id} tab={query.get('tab') ?? ''} />;
    return (
      <>
        <PageHeader title="Not found" />
        <Empty title="There is no such view">Choose one from the navigation.</Empty>
      </>
    );
  }

  const current = view === 'session' ? 'sessions' : view;
  return (
    <div class="shell">
      <nav aria-label="Views">
        <span class="brand">
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <rect x="2" y="6" width="20" height="12" rx="6" />
          </svg>
          <span>longloop</span>
        </span>
        <NavLink view="inbox" label="Inbox" current={current} count={attention.value?.requests} />
        <NavLink view="sessions" label="Sessions" current={current} query={lastFilter.use()} />
        <NavLink view="drift" label="Drift" current={current} count={attention.value?.blocked.length} />
        <NavLink view="memory" label="Memory" current={current} />
        <div class="nav-foot">
          <p>
            <kbd>g</kbd> then <kbd>i</kbd> <kbd>s</kbd> <kbd>d</kbd> <kbd>m</kbd> for views
          </p>
          <p>
            <kbd>j</kbd> <kbd>k</kbd> for items
          </p>
          <Theme />
        </div>
      </nav>
      <main ref={main} tabIndex={-1}>
        <Outage />
        <Boundary key={`${view}/${id}`}>{page()}</Boundary>
        <RefusedClick />
      </main>
    </div>
  );
}
