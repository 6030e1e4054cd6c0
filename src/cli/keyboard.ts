import { createInterface } from 'node:readline/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { badInput } from './exit.js';
import { whenAborted } from './signals.js';
import { isInteractive } from './render/terminal.js';

const TYPE_AHEAD_MS = 50;

/** Reads lines from stdin, with line editing on a terminal. Close it to give the terminal back. */
export class Keyboard {
  readonly #readline = createInterface({ input: process.stdin, output: process.stderr, terminal: isInteractive() });
  readonly #lines = this.#readline[Symbol.asyncIterator]();
  readonly #closed = new AbortController();
  /** A read that was abandoned is kept for the next call, or it would swallow a line. */
  #reading?: Promise<IteratorResult<string>>;

  constructor() {
    // In raw mode the terminal sends Ctrl-C as a key, so we raise the signal ourselves.
    this.#readline.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
    this.#readline.on('close', () => {
      this.#closed.abort();
    });
  }

  /** Returns the next line that did not answer a question. Undefined at the end of the input, or once `signal` has aborted. */
  async line(signal: AbortSignal): Promise<string | undefined> {
    if (isInteractive() && !this.#closed.signal.aborted) this.#readline.prompt(true);
    const next = await Promise.race([whenAborted(signal), (this.#reading ??= this.#lines.next())]);
    if (next) this.#reading = undefined;
    if (next && !next.done) return next.value;
    if (isInteractive()) process.stderr.write('\n');
    return undefined;
  }

  /** Asks a question. Keys typed before it appeared are not taken as the answer. Returns undefined if there is none. */
  async ask(question: string, signal?: AbortSignal): Promise<string | undefined> {
    await sleep(TYPE_AHEAD_MS);
    const over = AbortSignal.any([this.#closed.signal, ...(signal ? [signal] : [])]);
    if (over.aborted) return undefined;
    for (const name of ['e', 'u']) this.#readline.write(null, { ctrl: true, name });
    const answer = await this.#readline.question(question, { signal: over }).catch(() => undefined);
    return answer?.trim();
  }

  close(): void {
    this.#readline.close();
  }
}

export function isYes(answer: string | undefined): boolean {
  return /^y(es)?$/i.test(answer ?? '');
}

/** Asks one question of the person at the terminal. If stdin is not a terminal, the answer is yes. */
export async function confirmed(question: string, wayOut: string): Promise<boolean> {
  if (!process.stdin.isTTY) return true;
  if (!isInteractive()) throw badInput(`Nothing was done: with stderr redirected, you cannot be asked. ${wayOut}`);
  const keyboard = new Keyboard();
  try {
    return isYes(await keyboard.ask(`${question} [y/N] `));
  } finally {
    keyboard.close();
  }
}
