import type { JSX } from 'preact';
import type { Inspector } from '../../browser/inspect.js';
import { addUsage, NO_USAGE, type Usage } from '../../messages/values.js';
import { dollars, duration } from '../lib/format.js';
import { clock } from '../lib/store.js';
import { Empty } from '../ui/basics.js';
import { Earlier } from './conversation.js';
import type { Row } from './rows.js';
import { delaysAmong, spansOfCall, timeOf, workUntil, type Span } from './spans.js';

const KINDS = { model: 'Model', tool: 'Tools', person: 'People', wait: 'Waits', delay: 'Delays' };
/** A shorter delay counts in the total, but gets no row. */
const SHOWN_DELAY_MS = 1_000;

interface Exchange {
  readonly offset: number;
  title: string;
  readonly from?: number;
  /** Set once it has ended. */
  to?: number;
  readonly spans: Span[];
}

function spansOfRow({ entry, began, calls }: Row, later: () => readonly Row[], now: number): Span[] {
  switch (entry.type) {
    case 'turn':
      return [
        { kind: 'model', label: entry.model?.name ?? 'model', ...workUntil(entry, began), usage: entry.usage },
        ...calls.flatMap((call) => spansOfCall(call, now)),
      ];
    case 'spent':
      return [
        { kind: 'model', label: 'summary or failed attempt', from: entry.time, to: entry.time, usage: entry.usage },
      ];
    case 'compaction':
      return [{ kind: 'model', label: 'compaction', ...workUntil(entry, began) }];
    case 'paused':
      if (entry.error.code !== 'provider_unavailable') return [];
      return [
        { kind: 'wait', label: 'provider outage', from: entry.time, to: Math.min(entry.time + entry.delayMs, now) },
      ];
    case 'blocked': {
      const end = later().find((row) => ['adopted', 'unblocked', 'reply'].includes(row.entry.type));
      return [{ kind: 'person', label: 'blocked', from: entry.time, to: end?.entry.time ?? now }];
    }
    default:
      return [];
  }
}

function withDelays(exchange: Exchange): Exchange {
  const { spans, from = spans[0]?.from ?? 0, to = from } = exchange;
  return { ...exchange, spans: [...spans, ...delaysAmong(spans, from, to)].sort((a, b) => a.from - b.from) };
}

function exchangesOf(rows: readonly Row[], now: number): Exchange[] {
  let current: Exchange = { offset: -1, title: 'Earlier exchange', spans: [] };
  const exchanges = [current];
  for (const [index, row] of rows.entries()) {
    const { entry } = row;
    // What came before a fork was spent by another session.
    if (entry.type === 'forked') exchanges.length = 0;
    if (entry.type === 'exchange' || entry.type === 'resumed') {
      current = { offset: entry.offset, title: entry.type === 'resumed' ? 'Resumed' : '', from: entry.time, spans: [] };
      exchanges.push(current);
    }
    if (entry.type === 'message' && !row.unread)
      current.title ||= 'text' in entry.message ? entry.message.text.slice(0, 200) : 'A message with files';
    if (entry.type === 'reply' && current.from !== undefined) current.to ??= entry.time;
    current.spans.push(...spansOfRow(row, () => rows.slice(index), now));
  }
  return exchanges.map(withDelays).filter(({ spans }) => spans.length > 0);
}

function usageOf(spans: readonly Span[]): Usage {
  return spans.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE);
}

function Waterfall({ exchange: { title, spans } }: { exchange: Exchange }): JSX.Element {
  const start = spans[0]?.from ?? 0;
  const length = Math.max(1, spans.reduce((most, { to }) => Math.max(most, to), 0) - start);
  const percent = (ms: number): string => `${(100 * ms) / length}%`;
  const shown = spans.filter(({ kind, from, to }) => kind !== 'delay' || to - from >= SHOWN_DELAY_MS);
  return (
    <table class="waterfall">
      <caption>
        <span>{title || 'The outcome of a background call'}</span>
        <span class="meta">{[duration(length), dollars(usageOf(spans))].join(' · ')}</span>
      </caption>
      <tbody>
        {shown.map((span) => (
          <tr>
            <th scope="row">{span.label || '–'}</th>
            <td class="muted kind">{span.kind}</td>
            <td class="track">
              <span
                class={`bar ${span.kind}`}
                style={{ marginLeft: percent(span.from - start), width: percent(span.to - span.from) }}
              />
            </td>
            <td class="number">{timeOf([span])}</td>
            <td class="number">{span.usage?.totalTokens ? dollars(span.usage) : ''}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Shows where the time and the money of the loaded entries went, the newest exchange first. */
export function Timeline({ log, rows }: { log: Inspector; rows: readonly Row[] }): JSX.Element {
  clock.use();
  const { entries = [], from, status } = log.getSnapshot();
  const now = status?.state === 'closed' ? (entries.at(-1)?.time ?? 0) : Date.now();
  const exchanges = exchangesOf(rows, now);
  const spans = exchanges.flatMap((exchange) => exchange.spans);
  return (
    <section class="page" aria-label="Timeline" tabIndex={0}>
      <div class="column">
        {spans.length === 0 ? (
          <Empty title="Nothing has run yet">Send a message, and its steps appear here.</Empty>
        ) : (
          <dl class="totals">
            {Object.entries(KINDS).map(([kind, name]) => {
              const own = spans.filter((span) => span.kind === kind);
              return (
                <div key={kind}>
                  <dt>
                    <span class={`bar ${kind}`} /> {name}
                  </dt>
                  <dd>
                    {own.length > 0 ? timeOf(own) : '–'}{' '}
                    {usageOf(own).cost !== undefined && <small>{dollars(usageOf(own))}</small>}
                  </dd>
                </div>
              );
            })}
          </dl>
        )}
        {spans.length > 0 && (
          <p class="meta">
            A delay is time without a worker or a free slot, or in an attempt that failed. A time with ≤ may include
            some.
            {from > 0 && ` This covers the latest ${entries.length.toLocaleString('en')} entries of the log.`}
          </p>
        )}
        {exchanges.toReversed().map((exchange) => (
          <Waterfall key={exchange.offset} exchange={exchange} />
        ))}
        <Earlier log={log} />
      </div>
    </section>
  );
}
