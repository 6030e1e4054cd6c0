import { styleText } from 'node:util';
import { escapedJson, plain } from './safe-text.js';

type Style = 'dim' | 'bold' | 'yellow' | 'red';

const { stdin, stdout, stderr } = process;
const PIPED_PROGRESS_MS = 2_000;

const readerLeft = new AbortController();
/** Aborted when stdout takes no more, as after `| head`. Its reason is the stream's error. */
export const outputClosed: AbortSignal = readerLeft.signal;
stdout.on('error', (error) => {
  readerLeft.abort(error);
});
stderr.on('error', () => undefined);

/** Whether there is a person to ask. */
export function isInteractive(): boolean {
  // Despite its type, `isTTY` is undefined on a pipe.
  return [stdin, stderr].every((stream) => stream.isTTY);
}

/** Node's `hasColors` honours NO_COLOR, FORCE_COLOR and TERM. */
function paint(stream: NodeJS.WriteStream, text: string, style?: Style): string {
  return style && stream.isTTY && stream.hasColors() ? styleText(style, text, { stream }) : text;
}

/** Writes data. Like all that this module writes, it is cleared of control sequences. */
export function write(text: string, style?: Style): void {
  outputClosed.throwIfAborted();
  stdout.write(paint(stdout, plain(text), style));
}

export function print(line: string, style?: Style): void {
  write(line, style);
  write('\n');
}

export function printJson(value: unknown): void {
  print(escapedJson(JSON.stringify(value)));
}

/** Tells the person something, on stderr. */
export function note(line: string, style?: Style): void {
  stderr.write(`${stderr.isTTY ? '\r\x1b[K' : ''}${paint(stderr, plain(line), style)}\n`);
}

/** Resolves when the stream has handed on all that was written to it. */
export function flushed(stream: NodeJS.WriteStream = stdout): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve));
}

/**
 * Says what is going on once the work has taken a moment: in one line that a terminal redraws and then clears, and
 * elsewhere in a new line every two seconds, if there is news. The work must print nothing to the terminal.
 */
export async function withProgress<T>(
  label: string,
  work: (update: (label: string) => void) => Promise<T>,
): Promise<T> {
  let shown = '';
  const timer = setInterval(
    () => {
      if (label === shown) return;
      shown = label;
      if (stderr.isTTY)
        stderr.write(`\r\x1b[K${paint(stderr, plain(`${label}…`).slice(0, stderr.columns - 1), 'dim')}`);
      else note(`${label}…`);
    },
    stderr.isTTY ? 300 : PIPED_PROGRESS_MS,
  );
  try {
    return await work((news) => (label = news));
  } finally {
    clearInterval(timer);
    if (shown && stderr.isTTY) stderr.write('\r\x1b[K');
  }
}
