import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { LogEntry } from '../../session/log/log-entry.js';
import { pretty, spending, structured, words } from '../lib/format.js';
import { sessionHref } from '../lib/route.js';
import { Badge, type Tone } from '../ui/basics.js';
import { Changes } from '../ui/changes.js';
import { Diff } from '../ui/diff.js';
import { Clipped, escapeHidden } from '../ui/exact.js';
import { Parts } from '../ui/markdown.js';
import { describe } from './describe.js';
import type { Call, EntryOf } from './rows.js';
import { spansOfCall, timeOf } from './spans.js';

const RESULT_TONE = { ok: 'good', failed: 'bad', unknown: 'bad', denied: 'warn', not_run: 'plain' } as const;

/** A `details` element whose body is made only once it is open, since results can be large. */
function Disclosure(props: {
  class: string;
  summary: ComponentChildren;
  children: () => ComponentChildren;
}): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const clicked = useRef<{ summary: Element; top: number }>();
  // The conversation is held at its end, so it grows upwards. We put the line that was clicked back where it was.
  useLayoutEffect(() => {
    const { summary, top = 0 } = clicked.current ?? {};
    summary?.closest('.scroller')?.scrollBy(0, summary.getBoundingClientRect().top - top);
  }, [isOpen]);
  return (
    <details
      class={props.class}
      onToggle={({ currentTarget }) => {
        setOpen(currentTarget.open);
      }}
    >
      <summary
        data-item
        onClick={({ currentTarget: summary }) =>
          (clicked.current = { summary, top: summary.getBoundingClientRect().top })
        }
      >
        {props.summary}
      </summary>
      {isOpen && props.children()}
    </details>
  );
}

function Block({ label, text }: { label?: string; text: string }): JSX.Element {
  return (
    <div class="block">
      {label && <span class="caption">{label}</span>}
      <Clipped text={structured(text) ? escapeHidden(pretty(text)) : text}>{(shown) => <pre>{shown}</pre>}</Clipped>
    </div>
  );
}

/** An adoption, which opens to show what was adopted. */
export function AdoptionLine({ entry, session }: { entry: EntryOf<'adopted'>; session: string }): JSX.Element {
  return (
    <Disclosure class="event good" summary={describe(entry)?.text}>
      {() => <Changes changes={entry.changes} session={session} at={entry.offset} />}
    </Disclosure>
  );
}

export function EventLine({ entry, call }: { entry: LogEntry; call?: Call }): JSX.Element | null {
  const { text, tone = 'plain', more } = describe(entry, call) ?? {};
  if (text === undefined) return null;
  const line = <span title={new Date(entry.time).toLocaleString()}>{text}</span>;
  if (more === undefined) return <p class={`event ${tone}`}>{line}</p>;
  return (
    <Disclosure class={`event ${tone}`} summary={line}>
      {() => <Block text={more} />}
    </Disclosure>
  );
}

function changesFiles(entry: LogEntry): boolean {
  return 'call' in entry && 'snapshot' in entry && entry.snapshot !== undefined;
}

/** Opens to show what a call changed in the workspace with this entry. An erasure replaces the entry, and so the diff. */
export function FilesLine({ entry, session }: { entry: LogEntry; session: string }): JSX.Element | null {
  if (!changesFiles(entry)) return null;
  const of = { since: entry.offset, at: entry.offset + 1 };
  return (
    <Disclosure class="event busy" summary="Changed files">
      {() => <Diff key={entry} session={session} of={of} label="By this call" />}
    </Disclosure>
  );
}

function standing({ result, events, halt }: Call): [string, Tone] {
  if (result) return [words(result.status), RESULT_TONE[result.status]];
  if (halt === 'closed') return ['no result', 'bad'];
  const last = events.at(-1);
  if (last?.type === 'waiting' && last.wait.kind !== 'question') return ['waiting', 'busy'];
  const isAsking =
    last?.type === 'delegate_report'
      ? last.pending.length > 0
      : ['approval_requested', 'held', 'waiting'].includes(last?.type ?? '');
  if (isAsking) return ['needs a person', 'warn'];
  return halt === 'blocked' ? ['blocked until adopted', 'bad'] : ['running', 'busy'];
}

export function CallView({ call, session }: { call: Call; session: string }): JSX.Element {
  const { name, result, events, delegate, usage } = call;
  const [status, tone] = standing(call);
  const edit = events.findLast((entry) => entry.type === 'decision' && entry.edited !== undefined);
  const input = (edit?.type === 'decision' ? edit.arguments : undefined) ?? call.arguments;
  const ran = result ? spansOfCall(call, result.time).filter(({ kind }) => kind === 'tool') : [];
  const summary = (
    <>
      <span class="call-name">{name}</span>
      <span class="call-input">{escapeHidden(input.slice(0, 200))}</span>
      <span class="meta">{[...(ran.length > 0 ? [timeOf(ran)] : []), ...spending(usage)].join(' · ')}</span>
      <Badge tone={tone}>{status}</Badge>
    </>
  );
  const lines = events.filter((entry) => describe(entry));
  const writes = [...events, ...(result ? [result] : [])].filter(changesFiles);
  return (
    <div class="call">
      <Disclosure class="call-main" summary={summary}>
        {() => (
          <>
            {edit && <Block label="The model's input" text={call.arguments} />}
            <Block label={edit ? 'Input, as edited' : 'Input'} text={input} />
            {result?.message.role === 'tool' && <Block label="Result" text={result.message.content} />}
            {result?.state && <Block label="State changed" text={JSON.stringify(result.state)} />}
            {result?.attachments && (
              <div class="block">
                <Parts parts={result.attachments} />
              </div>
            )}
          </>
        )}
      </Disclosure>
      {(lines.length > 0 || writes.length > 0 || delegate) && (
        <div class="call-events">
          {delegate && (
            <p class="event busy">
              <a href={sessionHref(delegate)}>Open the delegate's session</a>
            </p>
          )}
          {lines.map((entry) => (
            <EventLine key={entry.offset} entry={entry} call={call} />
          ))}
          {writes.map((entry) => (
            <FilesLine key={`files ${entry.offset}`} entry={entry} session={session} />
          ))}
        </div>
      )}
    </div>
  );
}
