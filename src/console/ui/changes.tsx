import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Json } from '../../messages/values.js';
import { wordDiff } from '../../messages/word-diff.js';
import type { Change } from '../../session/state/pin.js';
import { textsOf, type TextChange } from '../../session/log/policy-texts.js';
import { readTextChanges } from '../lib/api.js';
import { useLoaded } from '../lib/hooks.js';
import { Problem } from './basics.js';
import { Exact, Value } from './exact.js';

const DIGEST = /^[0-9a-f]{64}$/;
const TAGS = { kept: 'span', removed: 'del', added: 'ins' } as const;

function Side({ value }: { value: Json }): JSX.Element {
  if (value === null) return <span class="muted">none</span>;
  if (typeof value !== 'string' || !DIGEST.test(value)) return <Value value={value} />;
  return (
    <span class="value" title={value}>
      <span class="muted">digest</span> {value.slice(0, 12)}
    </span>
  );
}

function Row({ field, was, now }: { field: string; was: JSX.Element; now: JSX.Element }): JSX.Element {
  return (
    <tr>
      <th scope="row">{field.split(/(?<=\.)/).map((part) => [part, <wbr />])}</th>
      <td class="was">{was}</td>
      <td class="now">{now}</td>
    </tr>
  );
}

/** The old text with what it loses marked, beside the new text with what it gains. */
function TextRow({ field, was, now }: TextChange): JSX.Element {
  const parts = useMemo(() => (was === undefined || now === undefined ? undefined : wordDiff(was, now)), [was, now]);
  function side(text: string | undefined, leftOut: 'added' | 'removed'): JSX.Element {
    if (!text) return <span class="muted">{text === undefined ? 'not recorded' : 'none'}</span>;
    const pieces = (parts ?? [{ kind: 'kept', text } as const]).map(({ kind, text: piece }) => {
      const Tag = TAGS[kind];
      return (
        kind !== leftOut && (
          <Tag>
            <Exact text={piece} />
          </Tag>
        )
      );
    });
    return <>{pieces}</>;
  }
  return <Row field={field} was={side(was, 'added')} now={side(now, 'removed')} />;
}

interface Props {
  readonly changes: readonly Change[];
  /** A session whose log has the texts. */
  readonly session: string;
  /** The offset of the entry that the changes come from. Default: they are what blocks the session now. */
  readonly at?: number;
}

export function Changes({ changes, session, at }: Props): JSX.Element {
  const texts = useLoaded((signal) => readTextChanges(session, at, signal), JSON.stringify([session, at, changes]));
  const rows = changes.map((change) => {
    const own = textsOf(change, texts.value ?? []);
    // A digest says nothing that its text does not. Other values, such as a new tool's approval rule, do.
    const isOnlyText = own.some(({ field }) => field === change.field);
    return [
      !isOnlyText && <Row field={change.field} was={<Side value={change.was} />} now={<Side value={change.now} />} />,
      ...own.map((text) => <TextRow {...text} />),
    ];
  });
  return (
    <>
      <table class="changes">
        <thead>
          <tr>
            <th scope="col">Field</th>
            <th scope="col">Old</th>
            <th scope="col">New</th>
          </tr>
        </thead>
        <tbody>{rows}</tbody>
      </table>
      <Problem error={texts.error} quiet />
    </>
  );
}
