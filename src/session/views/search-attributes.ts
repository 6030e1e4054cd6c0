import { shortDigest } from '../frozen/ids.js';

/** The opt-in search attributes, by which the server can filter sessions. Each value is written by `searchValue`. */
export const SEARCH_ATTRIBUTES = {
  loop: { name: 'LongloopLoop', type: 'KEYWORD' },
  state: { name: 'LongloopState', type: 'KEYWORD' },
  lastOutcome: { name: 'LongloopLastOutcome', type: 'KEYWORD' },
  labels: { name: 'LongloopLabels', type: 'KEYWORD_LIST' },
} as const;

/** The longest value that every visibility store keeps in a keyword. */
const KEYWORD_CHARACTERS = 255;
/** The server terminates a workflow that sets a value of over 2,048 bytes. This leaves room for the payload's metadata. */
const LIST_BYTES = 1_900;

/**
 * Text as a search attribute holds it. The server's query parser mangles quotes and backslashes however they are
 * escaped, so all but plain characters are percent-encoded, and a value can stand between quotes in any query.
 */
export function searchValue(text: string): string {
  const encoded = encodeURIComponent(text.toWellFormed()).replaceAll("'", '%27').replaceAll('%3A', ':');
  return encoded.length <= KEYWORD_CHARACTERS ? encoded : digestValue(text);
}

function digestValue(text: string): string {
  return `%%${shortDigest(text)}`;
}

/** A session's labels as its search attribute holds them. If they are too many bytes together, it holds their digests. */
export function labelValues(labels: readonly string[]): string[] {
  const values = labels.map(searchValue);
  return JSON.stringify(values).length <= LIST_BYTES ? values : labels.map(digestValue);
}

/** The values that a label may have in that attribute. */
export function formsOfLabel(label: string): string[] {
  return [...new Set([searchValue(label), digestValue(label)])];
}
