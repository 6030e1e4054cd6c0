/* eslint-disable no-control-regex -- control characters are this file's subject */

import { HIDDEN } from '../../messages/hidden.js';

const CSI_START = /(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,8}/.source;
/** The start of a sequence that carries a string, such as OSC or DCS. If it does not end on this line, it is treated as text. */
const STRING_START = /(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x00-\x1f\x7f-\x9f]{0,2048}/.source;
const SEQUENCE = new RegExp(`${CSI_START}[@-~]|${STRING_START}(?:\x07|\x1b\\\\|\x9c)|\x1b[ -/]{0,8}[0-~]`, 'g');
const UNFINISHED = new RegExp(`(?:${CSI_START}|${STRING_START}\x1b?|\x1b[ -/]{0,8}|[\ud800-\udbff])$`);

/** What a terminal acts on: controls other than tab and newline, and the overrides of text direction. */
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Removes control sequences. It leaves no control character, so two results cannot join into a new sequence. */
export function plain(text: string): string {
  return text.replace(SEQUENCE, '').replace(CONTROL, '');
}

export function oneLine(text: string): string {
  return plain(text).replace(/[\t\n\u2028\u2029]+/g, ' ');
}

/** Makes `plain` text of a stream, holding back a sequence or a surrogate pair that is split between pieces. */
export class PlainStream {
  #held = '';

  write(piece: string): string {
    const text = this.#held + piece;
    this.#held = UNFINISHED.exec(text)?.[0] ?? '';
    return plain(text.slice(0, text.length - this.#held.length));
  }

  end(): string {
    const rest = plain(this.#held);
    this.#held = '';
    return rest;
  }
}

function jsonEscape(character: string): string {
  if (character < ' ') return JSON.stringify(character).slice(1, -1);
  return character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Shows text on one line without dropping anything: each hidden character is written as a JSON escape. */
export function visible(text: string): string {
  return text.replace(HIDDEN, jsonEscape);
}

/** The same JSON, with the controls escaped that `JSON.stringify` leaves as they are. */
export function escapedJson(json: string): string {
  return json.replace(CONTROL, jsonEscape);
}

/** Quotes text as one word of a POSIX shell, for a command that the reader may paste. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${oneLine(text).replaceAll("'", "'\\''")}'`;
}
