import type { JSX } from 'preact';
import { addUsage, NO_USAGE, type Usage } from '../../messages/values.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { dollars, duration } from '../lib/format.js';
import { Empty } from '../ui/basics.js';
import { Earlier } from './conversation.js';
import type { LogWindow } from './log-window.js';
import type { Call, Row } from './rows.js';

const KINDS = { model: 'Model', tool: 'Tools', person: 'People', wait: 'Waits' };

interface Span {
  readonly kind: keyof typeof KINDS;
  readonly label: string;
  readonly from: number;
  readonly to: number;
  readonly usage?: Usage;
}

interface Exchange {
  readonly offset: number;
  readonly title: string;
  readonly spans: Span[];
}

/** What a call does after one of its entries. Undefined if the entry does not change that. */
function kindAfter(entry: LogEntry): Span['kind'] | undefined {
  if (entry.type === 'approval_requested' || entry.type === 'held') return 'person';
  if (entry.type === 'waiting') return entry.wait.kind === 'question' ? 'person' : 'wait';
  if (entry.type === 'delegate_report') return entry.pending.length > 0 ? 'person' : 'tool';
  return ['decision', 'settled', 'wait_ended'].includes(entry.type) ? 'tool' : undefined;
}

function spansOfCall({ name: label, began, events, result, usage }: Call, now: number): Span[] {
  const spans: Span[] = [];
  let open: Omit<Span, 'to'> = { kind: 'tool', label, from: began };
  for (const entry of events) {
    const kind = kindAfter(entry);
    if (!kind || kind === open.kind) continue;
    spans.push({ ...open, to: entry.time });
    open = { kind, label, from: entry.time };
  }
  spans.push({ ...open, to: result?.time ?? now, usage });
  return spans.filter((span) => spans.length === 1 || span.to > span.from || span.usage?.cost !== undefined);
}

function exchangesOf(rows: readonly Row[], now: number): Exchange[] {
  const exchanges: Exchange[] = [{ offset: -1, title: 'Earlier exchange', spans: [] }];
  for (const [index, { entry, began, calls, isQueued }] of rows.entries()) {
    if (entry.type === 'exchange') exchanges.push({ offset: entry.offset, title: '', spans: [] });
    const current = exchanges.at(-1) as Exchange;
    const { spans } = current;
    const worked = { from: began, to: entry.time };
    if (entry.type === 'message' && !current.title && !isQueued) {
      exchanges[exchanges.length - 1] = {
        ...current,
        title: 'text' in entry.message ? entry.message.text.slice(0, 200) : 'A message with files',
      };
    } else if (entry.type === 'turn') {
      spans.push({ kind: 'model', label: entry.model?.name ?? 'model', ...worked, usage: entry.usage });
      spans.push(...calls.flatMap((call) => spansOfCall(call, now)));
    } else if (entry.type === 'spent') {
      spans.push({
        kind: 'model',
        label: 'summary or failed attempt',
        from: entry.time,
        to: entry.time,
        usage: entry.usage,
      });
    } else if (entry.type === 'compaction') {
      spans.push({ kind: 'model', label: 'compaction', ...worked });
    } else if (entry.type === 'paused') {
      spans.push({
        kind: 'wait',
        label: 'provider outage',
        from: entry.time,
        to: Math.min(entry.time + entry.delayMs, now),
      });
    } else if (entry.type === 'blocked') {
      const end = rows.slice(index).find((row) => ['adopted', 'unblocked', 'reply'].includes(row.entry.type));
      spans.push({ kind: 'person', label: 'blocked', from: entry.time, to: end?.entry.time ?? now });
    }
  }
  return exchanges.filter(({ spans }) => spans.length > 0);
}

function usageOf(spans: readonly Span[]): Usage {
  return spans.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE);
}

/** Calls run side by side, so we count the time that at least one span covers. */
function timeOf(spans: readonly Span[]): number {
  let [total, end] = [0, 0];
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    total += Math.max(0, to - Math.max(from, end));
    end = Math.max(end, to);
  }
  return total;
}

function Waterfall({ exchange: { title, spans } }: { exchange: Exchange }): JSX.Element {
  const start = spans.reduce((least, { from }) => Math.min(least, from), Infinity);
  const length = Math.max(1, spans.reduce((most, { to }) => Math.max(most, to), 0) - start);
  const percent = (ms: number): string => `${(100 * ms) / length}%`;
  return (
    <table class="waterfall">
      <caption>
        <span>{title || 'The outcome of a background call'}</span>
        <span class="meta">{[duration(length), dollars(usageOf(spans))].join(' · ')}</span>
      </caption>
      <tbody>
        {spans.map(({ kind, label, from, to, usage }) => (
          <tr>
            <th scope="row">{label}</th>
            <td class="muted kind">{kind}</td>
            <td class="track">
              <span class={`bar ${kind}`} style={{ marginLeft: percent(from - start), width: percent(to - from) }} />
            </td>
            <td class="number">{duration(to - from)}</td>
            <td class="number">{usage?.cost === undefined ? '' : dollars(usage)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Shows where the time and the money of the loaded entries went, the newest exchange first. */
export function Timeline({ log, rows, now }: { log: LogWindow; rows: readonly Row[]; now: number }): JSX.Element {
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
                    {own.length > 0 ? duration(timeOf(own)) : '–'}{' '}
                    {usageOf(own).cost !== undefined && <small>{dollars(usageOf(own))}</small>}
                  </dd>
                </div>
              );
            })}
          </dl>
        )}
        {log.start > 0 && (
          <p class="muted">
            This covers the latest {(log.entries.value?.length ?? 0).toLocaleString('en')} entries of the log.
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
