import type { Session } from '../client/session.js';
import type { Pending } from '../session/log/entries.js';
import { DriftError, LongloopError } from '../session/errors.js';
import type { Status } from '../session/views/status.js';
import { EXIT, type ExitCode } from './exit.js';
import { isYes, Keyboard } from './keyboard.js';
import { attributionOf, type OperatorOptions } from './options.js';
import { isInteractive, note } from './render/terminal.js';
import { diffHint, driftLines, driftWayOut, pendingLines, requestLines } from './render/wording.js';

/** Matches `n` or `no`, with an optional reason. After `no` a reason needs a comma or colon, so "no problem" is not a denial. */
const DENIAL = /^(?:no?$|(?:no?[,:]|n\s)\s*(.+))/i;

interface AttendantOptions extends OperatorOptions {
  /** Accept a changed loop without asking. */
  readonly adopt?: boolean;
  /** True if the worker runs inside this command. A later `longloop adopt` would then find no worker, so we offer `--adopt`. */
  readonly ownsWorker?: boolean;
}

export function resumeUnlessDrifted(session: Session): Promise<DriftError | undefined> {
  return session.resume(attributionOf()).then(
    () => undefined,
    (error: unknown) => {
      if (error instanceof DriftError) return error;
      throw error;
    },
  );
}

/** Deals with what holds a session up: it asks the person at the terminal, or says what someone has to do. */
export class Attendant {
  readonly #session: Session;
  readonly #options: AttendantOptions;
  readonly #seen = new Set<string>();
  #keyboard?: Keyboard;

  constructor(session: Session, options: AttendantOptions) {
    this.#session = session;
    this.#options = options;
  }

  /** The keyboard is opened at first use, so that a command that asks nothing can run in the background. */
  get keyboard(): Keyboard {
    return (this.#keyboard ??= new Keyboard());
  }

  close(): void {
    this.#keyboard?.close();
  }

  /** Returns an exit code if the command must end because the session waits for someone else. */
  async attend(status: Status, signal: AbortSignal): Promise<ExitCode | undefined> {
    if (status.drift && !(await this.#unblock(signal))) return signal.aborted ? undefined : EXIT.blocked;
    const { pending, length } = status.drift ? await this.#session.status() : status;
    const asks = isInteractive() && !this.#options.json;
    for (const request of pending.filter(({ id }) => !this.#seen.has(id))) {
      if (signal.aborted) return undefined;
      this.#seen.add(request.id);
      if (asks && request.kind !== 'unknown_outcome') {
        if (!(await this.#ask(request, length, signal))) return this.#leave(request);
      } else {
        this.#leave(request);
      }
    }
    return !asks && pending.some(({ background }) => !background) ? EXIT.waiting : undefined;
  }

  #leave(request: Pending): ExitCode {
    note(pendingLines(this.#session.id, request, this.#options).join('\n'));
    return EXIT.waiting;
  }

  /** Returns true once the session is not blocked. It first checks again, since the worker may have been rolled back. */
  async #unblock(signal: AbortSignal): Promise<boolean> {
    const drift = await resumeUnlessDrifted(this.#session);
    if (!drift) return true;
    note(driftLines(drift, await this.#session.textChanges()).join('\n'), 'yellow');
    const { fingerprint } = drift;
    const { adopt, ownsWorker, json } = this.#options;
    const mayAsk = ownsWorker && isInteractive() && !json;
    if (fingerprint && (adopt || (mayAsk && isYes(await this.keyboard.ask('Adopt the change? [y/N] ', signal))))) {
      await this.#session.adopt({ fingerprint, ...attributionOf() });
      return true;
    }
    if (signal.aborted) return false;
    note(
      ownsWorker && fingerprint
        ? 'Your message is kept. To go on, undo the change or add --adopt, and run again without the message.'
        : `Your message is kept. ${driftWayOut(this.#session.id, drift, this.#options)}`,
    );
    return false;
  }

  /** Asks the person to decide or answer. Returns false if the input ended while the request was still open. */
  async #ask(request: Pending, from: number, signal: AbortSignal): Promise<boolean> {
    if (!(await this.#isPending(request))) return true;
    note([...requestLines(request), ...diffHint(this.#session.id, request, this.#options)].join('\n'), 'yellow');
    const moot = new AbortController();
    const over = AbortSignal.any([signal, moot.signal]);
    const withdraw = (): void => {
      moot.abort();
    };
    // An error can be ignored here: the command's main watch meets the same one and reports it.
    this.#untilDecided(request, from, over).then(withdraw, () => undefined);
    try {
      const responded = await (request.kind === 'question' ? this.#answer(request, over) : this.#decide(request, over));
      return responded || over.aborted;
    } finally {
      withdraw();
    }
  }

  /** Returns false if no decision was typed. */
  async #decide({ id }: Pending, signal: AbortSignal): Promise<boolean> {
    let answer: string | undefined = '';
    while (answer !== undefined && !isYes(answer) && !DENIAL.test(answer)) {
      answer = await this.keyboard.ask('Approve? [y, n, or n and a reason] ', signal);
    }
    if (answer === undefined) return false;
    const reason = DENIAL.exec(answer)?.[1];
    await this.#session.decide({ id, approved: isYes(answer), ...attributionOf({ reason }) });
    return true;
  }

  /** Returns false if the input ended. A question from the background may be left for later, with an empty line. */
  async #answer(request: Pending, signal: AbortSignal): Promise<boolean> {
    for (;;) {
      const typed = await this.keyboard.ask(request.background ? 'Answer, or Enter for later: ' : 'Answer: ', signal);
      if (typed === undefined) return false;
      if (typed === '' && request.background) {
        this.#leave(request);
        return true;
      }
      if (typed === '') continue;
      try {
        await this.#session.answer({ id: request.id, answer: typed, actor: attributionOf().actor });
        return true;
      } catch (error) {
        // The answer is not one of the choices, and the question stays.
        if (!(error instanceof LongloopError) || error.code !== 'invalid_input') throw error;
        note(error.message, 'yellow');
      }
    }
  }

  async #isPending({ id }: Pending): Promise<boolean> {
    return (await this.#session.status()).pending.some((request) => request.id === id);
  }

  /** Resolves when the request is gone. It can expire, or be decided elsewhere, while we wait for the person. */
  async #untilDecided(request: Pending, from: number, signal: AbortSignal): Promise<void> {
    for await (const event of this.#session.watch({ from, signal })) {
      if (event.type === 'entry' && !(await this.#isPending(request))) return;
    }
  }
}
