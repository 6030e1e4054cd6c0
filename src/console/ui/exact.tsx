import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { HIDDEN } from '../../messages/hidden.js';
import { count } from '../lib/format.js';

const CLIP_CHARACTERS = 4_000;
const AROUND_HIDDEN = new RegExp(`(${HIDDEN.source})`, 'u');
const AROUND_HIDDEN_IN_SOURCE = new RegExp(`((?![\\n\\t])${HIDDEN.source})`, 'u');

function codeOf(character: string): string {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}`;
}

/**
 * Shows text with a mark in place of each character that would show as nothing, or would reorder its neighbours. With
 * `isSource` it is the text of a file, whose newlines and tabs need none.
 */
export function Exact({ text, isSource }: { text: string; isSource?: boolean }): JSX.Element {
  const pieces = text.split(isSource ? AROUND_HIDDEN_IN_SOURCE : AROUND_HIDDEN).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (piece === '\n') return <span class="line-end">{piece}</span>;
    return <mark title="A hidden character">{codeOf(piece)}</mark>;
  });
  return <bdi class="exact">{pieces}</bdi>;
}

/** Writes the hidden characters of JSON text as escapes, which keeps its meaning and shows them in a text field. */
export function escapeHidden(json: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return json.replace(HIDDEN, (hidden) => (hidden < ' ' ? hidden : hidden.replace(/[^]/g, escape)));
}

/** Shows all of a JSON value. A string is quoted, so that it cannot pass for a number or for another field. */
export function Value({ value }: { value: unknown }): JSX.Element {
  if (typeof value === 'string') {
    return (
      <span class="value string">
        <Exact text={value} />
      </span>
    );
  }
  const fields: [string, unknown][] = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  if (fields.length === 0) return <span class="value">{JSON.stringify(value)}</span>;
  return (
    <dl class="value fields">
      {fields.map(([key, inner]) => (
        <div key={key}>
          <dt>
            <Exact text={Array.isArray(value) ? `[${key}]` : key} />
          </dt>
          <dd>
            <Value value={inner} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

interface ClippedProps {
  readonly text: string;
  readonly limit?: number;
  readonly children: (text: string) => JSX.Element;
}

/** Shows the start of a long text, and the rest on request. It is never used for what a person approves. */
export function Clipped({ text, limit = CLIP_CHARACTERS, children: show }: ClippedProps): JSX.Element {
  const [isWhole, setWhole] = useState(false);
  if (text.length <= limit) return show(text);
  if (isWhole) return <div class="prose plain">{text}</div>;
  return (
    <>
      {show(text.slice(0, limit))}
      <button
        class="link"
        onClick={() => {
          setWhole(true);
        }}
      >
        Show all {count(text.length)} characters
      </button>
    </>
  );
}
