import type { WatchEvent } from '../../client/read/watch.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { oneLine, PlainStream } from './safe-text.js';
import { note, write } from './terminal.js';
import { DISCARDED, rowsOf, streamedText } from './transcript.js';
import { retryText } from './wording.js';

const LINE_CHARACTERS = 160;
const MARKS: Partial<Record<string, string>> = { call: '→', result: '←', source: '§', event: '·' };
/** The person has seen these entries already, or the command prints its own message for them, so the view skips them. */
const TOLD_ELSEWHERE: LogEntry['type'][] = ['message', 'approval_requested', 'blocked', 'reply'];

/** Shows an exchange as it happens: the model's text on stdout, if `streams`, and a line for each call on stderr. */
export class LiveView {
  readonly #streams: boolean;
  readonly #stream = new PlainStream();
  #turnHasText = false;
  #midLine = false;

  constructor(streams: boolean) {
    this.#streams = streams;
  }

  show(event: WatchEvent): void {
    if (event.type === 'progress') {
      if (this.#streams) this.#write(this.#stream.write(streamedText(event)));
    } else if (event.type === 'reset') {
      this.endLine();
      if (this.#turnHasText) note(DISCARDED, 'yellow');
      this.#turnHasText = false;
    } else if (event.type === 'retry') {
      note(retryText(event), 'yellow');
    } else {
      this.#entry(event.entry);
    }
  }

  endLine(): void {
    this.#write(this.#stream.end());
    if (this.#midLine) this.#write('\n');
  }

  #entry(entry: LogEntry): void {
    if (entry.type === 'turn') {
      this.endLine();
      this.#turnHasText = false;
    }
    if (TOLD_ELSEWHERE.includes(entry.type) || (entry.type === 'waiting' && entry.wait.kind === 'question')) return;
    for (const [label, text] of rowsOf(entry)) {
      const mark = MARKS[label];
      if (!mark) continue;
      this.endLine();
      const line = oneLine(text.slice(0, LINE_CHARACTERS));
      note(`${mark} ${line}${text.length > LINE_CHARACTERS ? '…' : ''}`, 'dim');
    }
  }

  #write(text: string): void {
    if (text === '') return;
    write(text);
    this.#turnHasText = true;
    this.#midLine = !text.endsWith('\n');
  }
}
