import type { Progress } from '../../messages/values.js';
import type { Route } from './route.js';
import type { Spending } from '../state/spending.js';

/** Characters of recent progress in one heartbeat. */
const WINDOW_CHARACTERS = 16_384;
/** What an item counts for toward the window, besides its text. */
const ITEM_CHARACTERS = 64;

/** The heartbeat details of a model call. The next attempt inherits the route and the spending of all before it. */
export interface Heartbeat extends Spending {
  readonly v: 1;
  readonly attempt: number;
  /** How often the worker sends news, so that a watcher knows how often to look. */
  readonly paceMs: number;
  /** The position of the first item in the attempt's stream. A character of text takes one, as does any other item. */
  readonly start: number;
  readonly items: readonly Progress[];
  readonly route?: Route;
}

function extent(item: Progress): number {
  return 'text' in item ? item.text.length : 1;
}

function streamOf(item: Progress): string | undefined {
  if (!('text' in item)) return undefined;
  return `${item.type}/${item.type === 'toolArguments' ? item.callId : item.blockId}`;
}

/** The latest progress of one attempt, with neighbouring deltas joined. */
export class ProgressWindow {
  start = 0;
  readonly items: Progress[] = [];
  #characters = 0;

  add(item: Progress): void {
    if (extent(item) === 0) return;
    const last = this.items.at(-1);
    if (last && 'text' in last && 'text' in item && streamOf(last) === streamOf(item)) {
      this.items[this.items.length - 1] = { ...last, text: last.text + item.text };
    } else {
      this.items.push(item);
      this.#characters += ITEM_CHARACTERS;
    }
    this.#characters += extent(item);

    for (let first = this.items[0]; first && this.#characters > WINDOW_CHARACTERS; first = this.items[0]) {
      const dropped = Math.min(extent(first), this.#characters - WINDOW_CHARACTERS);
      this.start += dropped;
      this.#characters -= dropped;
      if ('text' in first && dropped < first.text.length) this.items[0] = { ...first, text: first.text.slice(dropped) };
      else {
        this.items.shift();
        this.#characters -= ITEM_CHARACTERS;
      }
    }
  }
}

/** What a window holds past `position`, and where it ends. Undefined if it has moved past that position. */
export function progressSince(
  { start, items }: Pick<Heartbeat, 'start' | 'items'>,
  position: number,
): { items: Progress[]; end: number } | undefined {
  if (position < start) return undefined;
  const unseen: Progress[] = [];
  let end = start;
  for (const item of items) {
    const seen = Math.max(0, position - end);
    if (seen < extent(item)) unseen.push('text' in item ? { ...item, text: item.text.slice(seen) } : item);
    end += extent(item);
  }
  return { items: unseen, end: Math.max(end, position) };
}
