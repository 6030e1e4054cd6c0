import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { DetailsCache } from '../lib/details-cache.js';
import { useLoaded, type Loaded } from '../lib/hooks.js';
import { Empty, Loading, PageHeader, Problem } from '../ui/basics.js';
import { DriftCard, NewsView, type Group, type News } from '../ui/drift-card.js';
import type { Attention } from './attention.js';

/** Each costs a read of its history. Once these have adopted, the next ones take their place. */
const MOST_SESSIONS = 200;

export function Drift({ attention }: { attention: Loaded<Attention> }): JSX.Element {
  const [cache] = useState(() => new DetailsCache(5 * 60_000));
  const [news, setNews] = useState<readonly News[]>([]);
  const blocked = attention.value?.blocked;

  async function load(signal: AbortSignal): Promise<{ groups: [string, Group][]; error?: Error } | undefined> {
    if (!blocked) return undefined;
    const { details, error } = await cache.read(blocked.slice(0, MOST_SESSIONS), signal);
    const groups = new Map<string, Group>();
    for (const id of [...details.keys()].sort()) {
      const { loop = '', drift, fingerprints } = details.get(id) ?? {};
      const session = { id, pin: fingerprints?.restore, delegate: drift?.delegate };
      const key = JSON.stringify([loop, drift?.fingerprint, drift?.changes]);
      if (drift) groups.set(key, { loop, drift, sessions: [...(groups.get(key)?.sessions ?? []), session] });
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
          <NewsView news={news} />
          {(blocked?.length ?? 0) > MOST_SESSIONS && (
            <div class="notice warn">
              These are the first {MOST_SESSIONS} blocked sessions. “longloop plan” prints the command that adopts for
              all.
            </div>
          )}
          {!groups && !error && <Loading />}
          {groups?.length === 0 && !error && (
            <Empty title="No session is blocked">
              After a deploy that changes its model, prompt or tools, a session blocks at its next message. “longloop
              plan” says which will.
            </Empty>
          )}
          {groups?.map(([key, group]) => (
            <DriftCard
              key={key}
              group={group}
              countsOthers
              onDone={(told) => {
                setNews(told);
                for (const { id } of group.sessions) cache.forget(id);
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
