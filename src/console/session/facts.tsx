import type { ComponentChildren, JSX } from 'preact';
import type { Details } from '../../http/operator-routes.js';
import { readState } from '../lib/api.js';
import { count, dollars, plural, spending, tokens } from '../lib/format.js';
import { useLoaded } from '../lib/hooks.js';
import { hrefOf } from '../lib/route.js';
import { When } from '../ui/basics.js';
import { Value } from '../ui/exact.js';
import type { Act } from './actions.js';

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

interface FactsProps {
  readonly id: string;
  readonly details: Details;
  /** The offset of the last entry that changed the state, so that it is read again only then. */
  readonly stateAt?: number;
  readonly act: Act;
}

export function Facts({ id, details, stateAt, act }: FactsProps): JSX.Element {
  const { loop, mode, model, usage, labels, context, startedAt, activeAt, fingerprints, waits, usageByModel } = details;
  const state = useLoaded((signal) => readState(id, signal).catch(() => undefined), String(stateAt)).value;
  const labelLinks = labels.map((label) => (
    <a key={label} class="label" href={hrefOf('sessions', { label })}>
      {label}
    </a>
  ));
  return (
    <aside class="facts" aria-label="About the session" tabIndex={0}>
      <Section title="Session">
        <Pairs
          pairs={[
            ['Loop', <a href={hrefOf('sessions', { loop })}>{loop}</a>],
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
              <button
                class="link"
                aria-label={`Cancel the wait of ${wait.tool}`}
                onClick={act('cancelWait', { id: wait.id })}
              >
                Cancel
              </button>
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
