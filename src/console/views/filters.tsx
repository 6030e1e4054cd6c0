import type { InputHTMLAttributes, JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { hrefOf, sessionHref, type Query } from '../lib/route.js';
import { Store } from '../lib/store.js';

const STATES = ['open', 'running', 'waiting', 'blocked', 'idle', 'closed'];
const OUTCOMES = ['failed', 'limit', 'refused', 'interrupted', 'answered'];

/** An empty field lets all pass. `from` and `to` are days, such as 2030-01-31, in the browser's time zone. */
export type Filter = Readonly<Record<'loop' | 'state' | 'lastOutcome' | 'from' | 'to', string>> & {
  readonly label: readonly string[];
};

export function filterOf(query: URLSearchParams): Filter {
  const one = (name: string): string => query.get(name) ?? '';
  const label = [...new Set(query.getAll('label'))];
  return {
    loop: one('loop'),
    state: one('state'),
    label,
    lastOutcome: one('lastOutcome'),
    from: one('from'),
    to: one('to'),
  };
}

/** The filter that the list had last, so that the ways back to it keep that filter. */
export const lastFilter = new Store(filterOf(new URLSearchParams()));

export function isFiltering(filter: Filter): boolean {
  return Object.values(filter).some(({ length }) => length > 0);
}

export function hrefWithLabel(filter: Partial<Filter>, label: string): string {
  return hrefOf('sessions', { ...filter, label: [...new Set(filter.label).add(label)] });
}

/** The filter as the handler's listing takes it. */
export function listingQuery({ from, to, ...rest }: Filter): Query {
  const at = (day: string, time: string): string => day && String(Math.max(0, Date.parse(`${day}T${time}`)));
  return { ...rest, activeFrom: at(from, '00:00'), activeTo: at(to, '23:59:59.999') };
}

/** A field that follows the address, and keeps what is being typed when the list is refreshed. */
export function Typed({ value, ...props }: InputHTMLAttributes & { value: string }): JSX.Element {
  const [text, setText] = useState(value);
  useEffect(() => {
    setText(value);
  }, [value]);
  return (
    <input
      {...props}
      value={text}
      onInput={({ currentTarget }) => {
        setText(currentTarget.value);
      }}
    />
  );
}

export function Filters({ filter, loops }: { filter: Filter; loops: string[] }): JSX.Element {
  const bind = (
    name: Exclude<keyof Filter, 'label'>,
    label: string,
  ): { 'aria-label': string; value: string; onChange: (event: Event) => void } => ({
    'aria-label': label,
    value: filter[name],
    onChange({ target }) {
      location.hash = hrefOf('sessions', { ...filter, [name]: (target as HTMLInputElement).value.trim() });
    },
  });
  const choices = (any: string, values: string[]): JSX.Element[] =>
    ['', ...values].map((value) => <option value={value}>{value || any}</option>);
  return (
    <div class="filters" role="search">
      <Typed {...bind('loop', 'Loop')} placeholder="Any loop" list="loops" />
      <select {...bind('state', 'State')}>{choices('Any state', STATES)}</select>
      <select {...bind('lastOutcome', 'Last reply')}>{choices('Any last reply', OUTCOMES)}</select>
      <input
        aria-label="Label"
        placeholder={filter.label.length > 0 ? 'Another label' : 'Any label'}
        onChange={({ currentTarget: field }) => {
          if (field.value.trim() !== '') location.hash = hrefWithLabel(filter, field.value.trim());
          field.value = '';
        }}
      />
      <span class="period">
        Active <Typed {...bind('from', 'Last active from')} type="date" /> to{' '}
        <Typed {...bind('to', 'Last active to')} type="date" />
      </span>
      {filter.label.map((label) => (
        <a
          key={label}
          class="label"
          aria-label={`Remove the label ${label}`}
          href={hrefOf('sessions', { ...filter, label: filter.label.filter((other) => other !== label) })}
        >
          {label} ×
        </a>
      ))}
      {isFiltering(filter) && <a href={hrefOf('sessions')}>Clear</a>}
      <datalist id="loops">
        {loops.map((loop) => (
          <option key={loop} value={loop} />
        ))}
      </datalist>
    </div>
  );
}

export function OpenById(): JSX.Element {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        const id = (new FormData(event.currentTarget).get('id') as string).trim();
        if (id !== '') location.hash = sessionHref(id);
      }}
    >
      <input name="id" aria-label="Open a session by its id" placeholder="Open by id…" required autocomplete="off" />
    </form>
  );
}
