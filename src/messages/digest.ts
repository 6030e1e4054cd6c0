import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import canonicalize from 'canonicalize';

/** RFC 8785. The package is CommonJS, and its types describe a default export that it does not have. */
export const canonicalJson = canonicalize as unknown as (value: unknown) => string;

/** Lower-case hex SHA-256. It is plain JavaScript, so it also runs in the workflow sandbox. */
export function digestText(text: string): string {
  return bytesToHex(sha256(utf8ToBytes(text)));
}

export function digestJson(value: unknown): string {
  return digestText(canonicalJson(value));
}
