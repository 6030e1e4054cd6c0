import { styleText } from 'node:util';
import { escapedJson, plain } from './safe-text.js';

type Style = 'dim' | 'bold' | 'yellow' | 'red';

const PIPED_PROGRESS_MS = 2_000;

const readerLeft = new AbortController();
/** Aborts when stdout can take no more, as after `| head`. Its reason is the stream's error. */
export const outputClosed: AbortSignal = readerLeft.signal;

/** Turns an error of stdout into `outputClosed`. Without a listener, such an error would crash the process. */
export function watchOutput(): void {
  process.stdout.on('error', (error) => {
    readerLeft.abort(error);
  });
  process.stderr.on('error', () => undefined);
}

/** Whether there is a person to ask. */
export function isInteractive(): boolean {
  // Despite its type, `isTTY` is undefined on a pipe.
  return [process.stdin, process.stderr].every((stream) => stream.isTTY);
}

/** Node's `hasColors` honours NO_COLOR, FORCE_COLOR and TERM. */
function paint(stream: NodeJS.WriteStream, text: string, style?: Style): string {
  return style && stream.isTTY && stream.hasColors() ? styleText(style, text, { stream }) : text;
}

/** Writes data to stdout. Every function of this module removes control sequences from its text. */
export function write(text: string, style?: Style): void {
  outputClosed.throwIfAborted();
  process.stdout.write(paint(process.stdout, plain(text), style));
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
  const { stderr } = process;
  stderr.write(`${stderr.isTTY ? '\r\x1b[K' : ''}${paint(stderr, plain(line), style)}\n`);
}

/** Resolves when the stream has handed on all that was written to it. */
export function flushed(stream: NodeJS.WriteStream = process.stdout): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve));
}

/**
 * Shows a label on stderr once the work has taken a moment. On a terminal the line is redrawn, and cleared at the end, so
 * the work must print nothing itself. Elsewhere a changed label is printed as a new line, at most every two seconds.
 */
export async function withProgress<T>(
  label: string,
  work: (update: (label: string) => void) => Promise<T>,
): Promise<T> {
  const { stderr } = process;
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
