import pMap from 'p-map';
import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Drift as DriftOf } from '../../session/state/pin.js';
import { command } from '../lib/api.js';
import { DetailsCache } from '../lib/details-cache.js';
import { plural } from '../lib/format.js';
import { useLoaded, type Loaded } from '../lib/hooks.js';
import { sessionHref } from '../lib/route.js';
import { Badge, Empty, Field, Form, Loading, PageHeader, Problem } from '../ui/basics.js';
import { Changes } from '../ui/changes.js';
import type { Attention } from './attention.js';

/** Each costs a read of its history. Once these have adopted, the next ones take their place. */
const MOST_SESSIONS = 200;
const NAMED_SESSIONS = 12;

export interface Group {
  readonly loop: string;
  readonly drift: DriftOf;
  readonly sessions: readonly string[];
}

/** Sessions that one change blocks. It adopts only the sessions and the fingerprint that it shows. */
export function DriftCard({ group, onDone }: { group: Group; onDone: (news: string) => void }): JSX.Element {
  const { loop, drift, sessions } = group;
  const [progress, setProgress] = useState('');

  async function toAll(verb: string, body: object, news: string): Promise<void> {
    const failures: string[] = [];
    let done = 0;
    const toOne = async (id: string): Promise<void> => {
      await command(id, verb, body).catch((error: unknown) => failures.push(`${id}: ${(error as Error).message}`));
      setProgress(`${(done += 1)} of ${sessions.length}…`);
    };
    await pMap(sessions, toOne, { concurrency: 4 });
    setProgress('');
    const succeeded = sessions.length - failures.length;
    onDone(succeeded === 0 ? '' : `${plural(succeeded, 'session')} of ${loop} ${news}.`);
    if (failures.length > 0) throw new Error([`${failures.length} did not go on.`, ...failures.slice(0, 3)].join('\n'));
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
      <Changes changes={drift.changes} session={sessions[0] ?? ''} />
      <p class="meta blocked-sessions">
        {sessions.slice(0, NAMED_SESSIONS).map((id) => (
          <a key={id} href={sessionHref(id)}>
            {id}
          </a>
        ))}
        {sessions.length > NAMED_SESSIONS && <span>and {sessions.length - NAMED_SESSIONS} more</span>}
      </p>
      {drift.fingerprint ? (
        <Form
          submit={progress || `Adopt for ${plural(sessions.length, 'session')}`}
          onSubmit={(value) =>
            toAll('adopt', { fingerprint: drift.fingerprint, reason: value('reason') }, 'adopted the change')
          }
        >
          <Field label="Reason" hint="It goes into each session's log">
            <input name="reason" required autocomplete="off" />
          </Field>
        </Form>
      ) : (
        <Form submit={progress || 'Check again'} onSubmit={() => toAll('resume', {}, 'went on')}>
          <p>This cannot be adopted. Deploy a worker that has the loop and accepts the session's context and state.</p>
        </Form>
      )}
    </article>
  );
}

export function Drift({ attention }: { attention: Loaded<Attention> }): JSX.Element {
  const [cache] = useState(() => new DetailsCache(5 * 60_000));
  const [news, setNews] = useState('');
  const blocked = attention.value?.blocked;

  async function load(signal: AbortSignal): Promise<{ groups: [string, Group][]; error?: Error } | undefined> {
    if (!blocked) return undefined;
    const { details, error } = await cache.read(blocked.slice(0, MOST_SESSIONS), signal);
    const groups = new Map<string, Group>();
    for (const id of [...details.keys()].sort()) {
      const { loop = '', drift } = details.get(id) ?? {};
      const key = JSON.stringify([loop, drift?.fingerprint, drift?.changes]);
      if (drift) groups.set(key, { loop, drift, sessions: [...(groups.get(key)?.sessions ?? []), id] });
    }
    return { groups: [...groups], error };
  }
  const loaded = useLoaded(load, 'drift');
  useEffect(loaded.refresh, [blocked]);

  const groups = loaded.value?.groups;
  const error = attention.error ?? loaded.error ?? loaded.value?.error;
  return (
    <>
      <PageHeader title="Drift" note="Sessions whose loop changed under them. Their messages are kept." />
      <div class="page">
        <div class="column">
          <Problem error={error} quiet />
          {news && (
            <div class="notice good" role="status">
              {news}
            </div>
          )}
          {(blocked?.length ?? 0) > MOST_SESSIONS && (
            <div class="notice warn">
              These are the first {MOST_SESSIONS} blocked sessions. To adopt for all at once, run “longloop adopt”.
            </div>
          )}
          {!groups && !error && <Loading />}
          {groups?.length === 0 && !error && (
            <Empty title="No session is blocked">
              A session appears here when a deploy changes its model, prompt or tools. “longloop plan” tells you
              beforehand.
            </Empty>
          )}
          {groups?.map(([key, group]) => (
            <DriftCard
              key={key}
              group={group}
              onDone={(text) => {
                setNews(text);
                for (const id of group.sessions) cache.forget(id);
                loaded.refresh();
                attention.refresh();
              }}
            />
          ))}
        </div>
      </div>
    </>
  );
}
