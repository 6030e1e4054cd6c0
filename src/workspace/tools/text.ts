import { isUtf8 } from 'node:buffer';
import { head } from '../../messages/text.js';

/** The most that one result holds, so that none fills the model's window. */
export const RESULT_BYTES = 30_000;

export function isBinary(bytes: Buffer): boolean {
  return bytes.subarray(0, 8_000).includes(0);
}

/** The lines of a text, without a byte order mark or line endings. */
export function linesOf(bytes: Buffer): string[] {
  const lines = bytes
    .toString()
    .replace(/^\uFEFF/, '')
    .split(/\r?\n/);
  if (lines.at(-1) === '') lines.pop();
  return lines;
}

export function encodingNote(bytes: Buffer): string[] {
  return isUtf8(bytes) ? [] : ['[The file is not UTF-8. Each byte that could not be read is shown as \uFFFD.]'];
}

export function shortened(line: string, bytes: number): string {
  const start = line.length * 3 <= bytes ? line : head(line, bytes);
  return start === line ? line : `${start} [… ${line.length - start.length} more characters]`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
