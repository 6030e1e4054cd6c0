import type { ComponentChildren, JSX } from 'preact';
import type { Details } from '../../http/operator-routes.js';
import { readState } from '../lib/api.js';
import { count, dollars, plural, spending, tokens } from '../lib/format.js';
import { useLoaded } from '../lib/hooks.js';
import { hrefOf, sessionHref } from '../lib/route.js';
import { When } from '../ui/basics.js';
import { Value } from '../ui/exact.js';
import { SteadyButton } from '../ui/steady-button.js';
import { hrefWithLabel, lastFilter } from '../views/filters.js';
import type { Controls } from './actions.js';

function Section({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <section>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

function Pairs({ pairs }: { pairs: [string, ComponentChildren][] }): JSX.Element {
  return (
    <dl class="pairs">
      {pairs.map(([name, value]) =>
        value ? (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ) : null,
      )}
    </dl>
  );
}

interface FactsProps extends Controls {
  readonly id: string;
  readonly details: Details;
  /** The offset of the last entry that changed the state, so that it is read again only then. */
  readonly stateAt?: number;
}

export function Facts({ id, details, stateAt, may, act }: FactsProps): JSX.Element {
  const { loop, mode, model, usage, labels, context, startedAt, activeAt, fingerprints, waits, usageByModel } = details;
  const state = useLoaded((signal) => readState(id, signal).catch(() => undefined), String(stateAt)).value;
  // The list may have been narrowed to a tenant, whose label must stay.
  const within = { label: lastFilter.value.label.filter((label) => labels.includes(label)) };
  const labelLinks = labels.map((label) => (
    <a key={label} class="label" href={hrefWithLabel(within, label)}>
      {label}
    </a>
  ));
  return (
    <aside class="facts" aria-label="About the session" tabIndex={0}>
      <Section title="Session">
        <Pairs
          pairs={[
            ['Loop', <a href={hrefOf('sessions', { ...within, loop })}>{loop}</a>],
            ['Delegate of', details.parent && <a href={sessionHref(details.parent)}>{details.parent}</a>],
            ['Mode', mode],
            ['Model', model && `${model.provider}/${model.name}`],
            ['Pinned to', fingerprints.restore && <span class="mono">{fingerprints.restore.slice(0, 12)}</span>],
            ['Labels', labels.length > 0 && labelLinks],
            ['Started', startedAt && <When time={startedAt} />],
            ['Active', activeAt && <When time={activeAt} />],
          ]}
        />
      </Section>
      <Section title="Usage">
        <Pairs
          pairs={[
            ['Cost', dollars(usage)],
            ['Input', `${tokens(usage, 'inputTokens')} tokens`],
            ['Cached', usage.cacheReadTokens && `${count(usage.cacheReadTokens)} tokens`],
            ['Output', `${tokens(usage, 'outputTokens')} tokens`],
            ['Estimated', usage.estimatedTokens && `${count(usage.estimatedTokens)} tokens`],
            ['No price for', usage.unpricedCharges && plural(usage.unpricedCharges, 'charge')],
            ...(usageByModel.length > 1 ? usageByModel : []).map((used): [string, string] => [
              used.name,
              spending(used.usage).join(' · '),
            ]),
          ]}
        />
      </Section>
      {waits.length > 0 && (
        <Section title="Waits">
          {waits.map((wait) => (
            <div key={wait.id} class="wait">
              <span class="mono">{wait.tool}</span>
              {may('cancelWait') && (
                <SteadyButton
                  class="link"
                  aria-label={`Cancel the wait of ${wait.tool}`}
                  onClick={act('cancelWait', { id: wait.id })}
                >
                  Cancel
                </SteadyButton>
              )}
              <span class="muted">
                {wait.kind === 'time'
                  ? 'Wakes '
                  : `For the ${wait.kind} ${wait.event ?? wait.type ?? ''}${wait.until ? ', times out ' : ''}`}
                {wait.until && <When time={wait.until} />}
                {wait.background && ', in the background'}
              </span>
            </div>
          ))}
        </Section>
      )}
      {Object.keys(state ?? {}).length > 0 && (
        <Section title="State">
          <Value value={state} />
        </Section>
      )}
      {context != null && (
        <Section title="Context">
          <Value value={context} />
        </Section>
      )}
    </aside>
  );
}
