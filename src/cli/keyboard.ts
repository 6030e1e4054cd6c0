import { createInterface } from 'node:readline/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { badInput } from './exit.js';
import { whenAborted } from './signals.js';
import { isInteractive } from './terminal.js';

const TYPE_AHEAD_MS = 50;

/** Lines from stdin, with line editing on a terminal. Close it to give the terminal back. */
export class Keyboard {
  readonly #readline = createInterface({ input: process.stdin, output: process.stderr, terminal: isInteractive() });
  readonly #lines = this.#readline[Symbol.asyncIterator]();
  readonly #closed = new AbortController();

  constructor() {
    // In raw mode Ctrl-C is a key, and no signal.
    this.#readline.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
    this.#readline.on('close', () => {
      this.#closed.abort();
    });
  }

  /** The next line that no question took. Undefined at the end of the input, or once `signal` has aborted. */
  async line(signal: AbortSignal): Promise<string | undefined> {
    if (isInteractive() && !this.#closed.signal.aborted) this.#readline.prompt(true);
    const next = await Promise.race([whenAborted(signal), this.#lines.next()]);
    if (next && !next.done) return next.value;
    if (isInteractive()) process.stderr.write('\n');
    return undefined;
  }

  /** What was typed before the question appeared never answers it. Undefined if it was left unanswered. */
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

/** Asks one question of the person at the terminal. With nobody there, the command line stands as the answer. */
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
