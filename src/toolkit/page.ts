import { byteLength } from '../messages/text.js';

const PAGE_BYTES = 32 * 1024;
/** Room for the note that ends a page. */
const NOTE_BYTES = 200;

/** As much of a text as one result holds, from a character on. `callFor` words the call that reads the next page. */
export function page(
  name: string,
  text: string,
  from: number,
  resultBytes: number,
  callFor: (from: number) => string,
): string {
  if (from > 0 && from >= text.length) throw new Error(`${name} has only ${text.length} characters.`);
  const room = Math.max(NOTE_BYTES, Math.min(PAGE_BYTES, resultBytes - NOTE_BYTES));
  let to = Math.min(text.length, from + room);
  while (byteLength(text.slice(from, to)) > room) to = from + Math.floor((to - from) * 0.8);
  // A page never ends in the middle of a character.
  if (to < text.length && /[\ud800-\udbff]/.test(text.charAt(to - 1))) to -= 1;
  if (to === text.length) return text.slice(from);
  return `${text.slice(from, to)}\n[Characters ${from} to ${to} of ${text.length}. To read on, call ${callFor(to)}.]`;
}
