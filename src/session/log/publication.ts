import type { Json } from '../../messages/values.js';
import { LongloopError, upgradeNeeded } from '../errors.js';
import { fold, type Happening } from '../state/apply.js';
import type { Origin, SessionState } from '../state/state.js';
import type { LogRecord } from './entries.js';

// A workflow task publishes what it has folded into the state, so that a reader of the history can fold the same. A value
// that an earlier event holds is left out, and a reference says where it is.

/** The memo key under which a publication rides on a change of the memo. */
export const PUBLICATION_KEY = 'longloop.log';
/** The local activity whose marker carries a publication when no other command can. */
export const PUBLISH_ACTIVITY = 'publish';

type Path = readonly (string | number)[];

/** The names of the events that hold a value. `exchange` is no event, but the exchange as the fold has it just then. */
export const SOURCE = {
  start: 'start',
  exchange: 'exchange',
  activity: (id: string) => `a${id}`,
  update: (id: string) => `u${id}`,
  /** Signals have no ids, so they are counted by name. */
  signal: (name: string, count: number) => `s${count}${name}`,
} as const;

/** The value at `to` in what happened is the one at `from` in the source. */
type Reference = readonly [to: Path, source: string, from: Path];

export type Item = readonly [time: number, happening: unknown, ...references: Reference[]];

export interface Publication {
  readonly v: 1;
  /** Counts a run's publications from 0, since one may be recorded twice, or after the next. */
  readonly n: number;
  /** In the first publication of a new session. */
  readonly origin?: Origin;
  readonly items: readonly Item[];
  /** The digest of the log after these items. */
  readonly digest: string;
}

/** Values are matched down to this depth, and if their JSON is at least this long. */
const DEPTH = 4;
const SHORTEST = { object: 16, string: 48 };
/** A longer list is matched whole or not at all, which bounds the work. */
const MOST_PARTS = 32;

/** Calls `visit` on a value, and unless that gives true, on its parts. */
function walk(value: unknown, path: Path, visit: (json: string, path: Path) => boolean): void {
  if (value === null || (typeof value !== 'object' && typeof value !== 'string')) return;
  const json = JSON.stringify(value);
  if (json.length < SHORTEST[typeof value as 'object' | 'string'] || visit(json, path)) return;
  const parts = typeof value === 'string' || path.length === DEPTH ? [] : Object.entries(value);
  if (parts.length <= MOST_PARTS) for (const [key, part] of parts) walk(part, [...path, key], visit);
}

function valueAt(value: unknown, path: Path): unknown {
  return path.reduce((outer, key) => (outer as Record<string | number, unknown> | undefined)?.[key], value);
}

function withValueAt(outer: unknown, path: Path, value: unknown): unknown {
  const key = path.at(-1);
  if (key === undefined) return value;
  Object.defineProperty(valueAt(outer, path.slice(0, -1)), key, {
    value,
    enumerable: true,
    writable: true,
    configurable: true,
  });
  return outer;
}

const copyOf = (value: unknown): Json => JSON.parse(JSON.stringify(value)) as Json;

/** The fields of a reply that repeat what the exchange holds. */
const OF_EXCHANGE = {
  ids: ['ids'],
  text: ['said', 'text'],
  output: ['said', 'output'],
  citations: ['said', 'citations'],
};

/** Knows the values in the events that a workflow task has brought, and makes items that refer to them. */
export class Sources {
  readonly #known = new Map<string, readonly [source: string, from: Path]>();

  add(source: string, value: unknown): void {
    walk(value, [], (json, path) => {
      if (!this.#known.has(json)) this.#known.set(json, [source, path]);
      return false;
    });
  }

  clear(): void {
    this.#known.clear();
  }

  /** `state` is as it was before this happened. */
  itemOf(state: SessionState, happening: Happening, time: number): Item {
    const references: Reference[] = [];
    let rest: unknown = copyOf(happening);
    const refer = (to: Path, source: string, from: Path): true => {
      references.push([to, source, from]);
      rest = withValueAt(rest, to, null);
      return true;
    };
    if ('type' in happening && happening.type === 'reply') {
      for (const [key, from] of Object.entries(OF_EXCHANGE)) {
        const [own, held] = [valueAt(rest, [key]), valueAt(state.exchange, from)];
        if (own !== undefined && JSON.stringify(own) === JSON.stringify(held)) refer([key], SOURCE.exchange, from);
      }
    } else {
      walk(happening, [], (json, to) => {
        const found = this.#known.get(json);
        return found !== undefined && refer(to, ...found);
      });
    }
    return [time, rest, ...references];
  }
}

/** The fields that hold no text from a user, a model or a tool. An `id` holds none if it is of a call's request or wait. */
const PLAIN_FIELDS = new Set([
  'type',
  'fact',
  'call',
  'tool',
  'status',
  'outcome',
  'limit',
  'usage',
  'timeoutMs',
  'restored',
]);
const MEMO_ITEMS = 6;

/** True if these items may ride on the memo, which listings show and which therefore holds no text. */
export function fitsMemo(items: readonly Item[]): boolean {
  const isPlain = ([, happening]: Item): boolean => {
    const fields = Object.entries(happening ?? {});
    const isOfCall = fields.some(([key]) => key === 'call');
    return fields.every(([key, value]) => value === null || PLAIN_FIELDS.has(key) || (key === 'id' && isOfCall));
  };
  return items.length <= MEMO_ITEMS && items.every(isPlain);
}

/** The events whose values a publication needs. */
export function sourcesOf({ v, items }: Publication): Set<string> {
  if ((v as number) > 1) throw upgradeNeeded("The session's log", v);
  const sources = new Set(items.flatMap(([, , ...references]) => references.map(([, source]) => source)));
  sources.delete(SOURCE.exchange);
  return sources;
}

/** Folds a publication into a state, and gives its records. It throws unless their digests are the workflow's own. */
export function foldPublication(
  state: SessionState,
  { items, digest }: Publication,
  values: ReadonlyMap<string, unknown>,
): LogRecord[] {
  const records = items.flatMap(([time, rest, ...references]) => {
    const happening = references.reduce((outer, [to, source, from]) => {
      const value = valueAt(source === SOURCE.exchange ? state.exchange : values.get(source), from);
      return withValueAt(outer, to, value === undefined ? value : copyOf(value));
    }, rest);
    return fold(state, happening as Happening, time) ?? [];
  });
  if (state.digest === digest) return records;
  throw new LongloopError(
    'log_lost',
    `The entries before offset ${state.length} do not match their digest. Give this client the data converter that the workers have.`,
  );
}
