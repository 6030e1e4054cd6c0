import pMap from 'p-map';
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { Drift } from '../../session/state/pin.js';
import { readAllowed, useAllowed } from '../lib/allowed.js';
import { command, listSessions, readLog } from '../lib/api.js';
import { by, plural } from '../lib/format.js';
import { useLoaded } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { Badge, Field, Form, Problem, type Tone } from './basics.js';
import { Changes } from './changes.js';

const NAMED_SESSIONS = 12;
const OTHERS_MS = 30_000;
const MOST_OTHERS = 10_000;
/** An adoption that has just been made is among this many last entries. */
const RECENT_ENTRIES = 50;

interface Blocked {
  readonly id: string;
  /** The fingerprint that it is pinned to. */
  readonly pin?: string;
  /** Set if it is a delegate that has the drift. */
  readonly delegate?: string;
}

export interface Group {
  readonly loop: string;
  readonly drift: Drift;
  readonly sessions: readonly Blocked[];
}

/** What came of a command. The page shows it, since the card may be gone by then. */
export interface News {
  readonly tone: Tone;
  readonly text: string;
  readonly error?: Error;
}

export function NewsView({ news }: { news: readonly News[] }): JSX.Element {
  const notices = news.map(({ tone, text, error }) => (
    <div class={`notice ${tone}`} role="status">
      {text}
      <Problem error={error} />
    </div>
  ));
  return <>{notices}</>;
}

/** What a command did to one session, worded to follow "2 sessions of billing". */
type Outcome = News;

/** A repeated adoption succeeds and changes nothing, so only the log can say whose it was. */
async function adopt(
  { id, delegate = id }: Blocked,
  fingerprint: string,
  reason: string,
  actor?: string,
): Promise<Outcome> {
  await command(id, 'adopt', { fingerprint, reason });
  const entries = await readLog(delegate, { last: RECENT_ENTRIES }).catch((): LogEntry[] => []);
  const entry = entries
    .filter((one) => one.type === 'adopted')
    .findLast(({ pin }) => pin.fingerprints.restore === fingerprint);
  if (!entry) return { tone: 'plain', text: 'went on with the change. The log says who adopted it.' };
  if (entry.actor === actor && entry.reason === reason) return { tone: 'good', text: 'adopted the change.' };
  return { tone: 'warn', text: `had the change already, so your reason is not in the log. It was adopted${by(entry)}` };
}

async function resume({ id }: Blocked): Promise<Outcome> {
  await command(id, 'resume');
  return { tone: 'good', text: 'went on.' };
}

/** Says how many sessions have the same pin as the blocked ones, but have not met the change. */
async function othersText({ loop, drift, sessions }: Group, signal: AbortSignal): Promise<string | undefined> {
  if (!drift.fingerprint || drift.delegate) return undefined;
  const listing = await listSessions({ loop, state: 'open', limit: String(MOST_OTHERS) }, signal);
  const { length } = listing.sessions.filter(
    ({ id, state, fingerprint }) =>
      state !== 'blocked' && sessions.some(({ pin }) => pin === fingerprint) && !sessions.some((one) => one.id === id),
  );
  if (length === 0) return undefined;
  const others = `${listing.more ? 'At least ' : ''}${plural(length, 'other session')} of ${loop}`;
  return `${others} will block at the next message or call. “longloop plan” prints the command that adopts for those too.`;
}

interface Props {
  readonly group: Group;
  readonly countsOthers?: boolean;
  readonly onDone: (news: readonly News[]) => void;
}

/** Sessions that one change blocks. It adopts only the sessions and the fingerprint that it shows. */
export function DriftCard({ group, countsOthers, onDone }: Props): JSX.Element {
  const { loop, drift, sessions } = group;
  const first = sessions[0]?.id ?? '';
  const [progress, setProgress] = useState('');
  const others = useLoaded(async (signal) => countsOthers && othersText(group, signal), 'others', OTHERS_MS).value;
  const may = useAllowed(first)?.includes(drift.fingerprint ? 'adopt' : 'resume');

  async function toAll(send: (session: Blocked) => Promise<Outcome>): Promise<void> {
    let done = 0;
    const toOne = (session: Blocked): Promise<Outcome> =>
      send(session)
        .catch((error: unknown): Outcome => ({ tone: 'bad', text: 'did not go on.', error: error as Error }))
        .finally(() => {
          setProgress(`${(done += 1)} of ${sessions.length}…`);
        });
    const outcomes = await pMap(sessions, toOne, { concurrency: 4 });
    setProgress('');
    const news = [...Map.groupBy(outcomes, ({ text }) => text)].map(([text, alike]) => ({
      ...(alike[0] as Outcome),
      text: `${plural(alike.length, 'session')} of ${loop} ${text}`,
    }));
    onDone(others && outcomes.some(({ error }) => !error) ? [...news, { tone: 'warn', text: others }] : news);
  }

  return (
    <article class="card" aria-label={`Drift of ${loop}`} data-item tabIndex={-1}>
      <header>
        <Badge tone="bad">{sessions.length} blocked</Badge>
        <h2>{loop}</h2>
        {drift.delegate && <a href={sessionHref(drift.delegate)}>in a delegate</a>}
        <span class="meta age mono" title="The fingerprint that the workers offer">
          {drift.fingerprint.slice(0, 12)}
        </span>
      </header>
      <Changes changes={drift.changes} session={first} />
      <p class="meta blocked-sessions">
        {sessions.slice(0, NAMED_SESSIONS).map(({ id }) => (
          <a key={id} href={sessionHref(id)}>
            {id}
          </a>
        ))}
        {sessions.length > NAMED_SESSIONS && <span>and {sessions.length - NAMED_SESSIONS} more</span>}
      </p>
      {others && <p class="notice warn">{others}</p>}
      {!drift.fingerprint && (
        <p>This cannot be adopted. Deploy a worker that has the loop and accepts the session's context and state.</p>
      )}
      {may === false && drift.fingerprint && <p class="muted">You may read this, but not adopt it.</p>}
      {may && !drift.fingerprint && <Form submit={progress || 'Check again'} onSubmit={() => toAll(resume)} />}
      {may && drift.fingerprint && (
        <Form
          submit={progress || `Adopt for ${plural(sessions.length, 'session')}`}
          draft={drift.fingerprint}
          onSubmit={async (value) => {
            const { actor } = await readAllowed(first);
            await toAll((session) => adopt(session, drift.fingerprint, value('reason'), actor));
          }}
        >
          <Field label="Reason" hint="It goes into each session's log">
            <input name="reason" required autocomplete="off" />
          </Field>
        </Form>
      )}
    </article>
  );
}
