import { Buffer } from 'node:buffer';
import { inflateRawSync } from 'node:zlib';

const BASE64 = /"([A-Za-z0-9+/]{12,}={0,2})"/g;
const GZIP = Buffer.from([0x1f, 0x8b, 0x08]);

/** The texts in some bytes: the bytes themselves, and all that is in base64 or gzipped in them, at any depth. */
function* textsIn(bytes) {
  const text = bytes.toString('latin1');
  yield text;
  for (const [, encoded] of text.matchAll(BASE64)) yield* textsIn(Buffer.from(encoded, 'base64'));
  for (let at = bytes.indexOf(GZIP); at >= 0; at = bytes.indexOf(GZIP, at + 1)) yield* textsIn(inflated(bytes, at));
}

/** Other bytes may follow the gzipped ones, so this reads them as a bare stream, after the header of ten bytes. */
function inflated(bytes, at) {
  try {
    return inflateRawSync(bytes.subarray(at + 10));
  } catch {
    return Buffer.alloc(0);
  }
}

/** Gives the first place where a recording holds one of these words, with a little of the text around it. */
export function findLeak(recording, words) {
  for (const text of textsIn(Buffer.from(recording))) {
    const at = words.map((word) => text.indexOf(word)).find((index) => index >= 0);
    if (at !== undefined) return JSON.stringify(text.slice(Math.max(0, at - 60), at + 60));
  }
  return undefined;
}
