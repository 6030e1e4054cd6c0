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

/**
 * Text as a search attribute holds it. The server's query parser mangles quotes and backslashes however they are
 * escaped, so all but plain characters are percent-encoded, and a value can stand between quotes in any query.
 */
export function searchValue(text: string): string {
  const encoded = encodeURIComponent(text.toWellFormed()).replaceAll("'", '%27').replaceAll('%3A', ':');
  return encoded.length <= KEYWORD_CHARACTERS ? encoded : `%%${shortDigest(text)}`;
}
