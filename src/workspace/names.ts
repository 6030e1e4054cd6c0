import { isUtf8 } from 'node:buffer';

// A file's name is any bytes. Snapshots hold each as a raw string, which has one character for each byte.

const NOT_ASCII = /[\u0080-\uffff]/;
/** One well-formed UTF-8 character of several bytes, or else one byte that is not ASCII. */
const CHARACTER = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
const ESCAPE_BASE = 0xdc00;

/** The raw form of a path. It undoes `shownName`. */
export function rawName(name: string): string {
  return name.replace(/[^\0-\x7f]/gu, (character) => {
    const byte = character.charCodeAt(0) - ESCAPE_BASE;
    return byte >= 0x80 && byte <= 0xff ? String.fromCharCode(byte) : Buffer.from(character).toString('latin1');
  });
}

/** A raw path as text. A byte that is not UTF-8 becomes a lone surrogate, as in Python, so no two names look alike. */
export function shownName(raw: string): string {
  return raw.replace(CHARACTER, (character) => {
    const bytes = Buffer.from(character, 'latin1');
    return isUtf8(bytes) ? bytes.toString() : String.fromCharCode(...Array.from(bytes, (byte) => ESCAPE_BASE + byte));
  });
}

/** A raw path in the form that `node:fs` takes. */
export function onDisk(raw: string): string | Buffer {
  return NOT_ASCII.test(raw) ? Buffer.from(raw, 'latin1') : raw;
}

/** A path for one line of text. It is quoted if it holds anything that could be misread. */
export function printable(path: string): string {
  return /[\p{C}"\\]|^\s|\s$/u.test(path)
    ? JSON.stringify(path).replace(/\p{C}/gu, (character) => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`)
    : path;
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
