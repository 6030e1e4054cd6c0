import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import canonicalize from 'canonicalize';

/** Lower-case hex SHA-256. It is plain JavaScript, so it also runs in the workflow sandbox. */
export function digestText(text: string): string {
  return bytesToHex(sha256(utf8ToBytes(text)));
}

/** The digest of a value as canonical JSON (RFC 8785), which has no form for a lone surrogate: that throws. */
export function digestJson(value: unknown): string {
  return digestText(canonicalize(value) ?? '');
}
