import { EventEmitter, once } from 'node:events';
import { finished } from 'node:stream/promises';
import {
  client,
  type ClientContext,
  type RequestPermissionRequest,
  type RequestPermissionResponse,
  type SessionUpdate,
} from '@agentclientprotocol/sdk';
import pTimeout from 'p-timeout';
import { AgentError } from '../definition/loop/harness.js';
import type { SandboxProcess } from '../definition/loop/workspace.js';
import { errorText } from '../messages/text.js';
import { messagesOf } from './messages.js';
import { suspend, type Suspension } from './suspend.js';

const QUOTED_CHARACTERS = 2_000;
const DRAIN_MS = 1_000;

export interface Handlers {
  onUpdate(update: SessionUpdate): void;
  onRequest(request: RequestPermissionRequest): Promise<RequestPermissionResponse>;
}

/** An agent's process and the connection to it. Every wait on it ends when it exits, falls silent or is stopped. */
export class Link {
  readonly #silenceMs: number;
  readonly #changes = new EventEmitter();
  readonly #killed = new AbortController();
  #process?: SandboxProcess;
  #gone: Promise<unknown> = Promise.resolve();
  #suspension?: Suspension;
  #resumed?: Suspension;
  #fault?: Error;
  #errorOutput = '';

  constructor(silenceMs: number) {
    this.#silenceMs = silenceMs;
  }

  get hasEnded(): boolean {
    return this.#fault !== undefined;
  }

  hasMoved(): boolean {
    return this.#suspension?.hasMoved() === true;
  }

  /** Says that the agent has shown a sign of life, and that a wait may be over. */
  readonly changed = (): void => {
    this.#changes.emit('change');
  };

  connect(spawn: (signal: AbortSignal) => SandboxProcess, handlers: Handlers): ClientContext {
    if (this.#fault) throw this.#fault;
    const started = (this.#process = spawn(this.#killed.signal));
    started.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.#errorOutput = (this.#errorOutput + text).slice(-QUOTED_CHARACTERS);
    });
    const stream = messagesOf(started, this.changed, this.fail.bind(this));
    const connection = client({ name: 'longloop' })
      .onNotification('session/update', ({ params }) => {
        try {
          handlers.onUpdate(params.update);
        } catch (error) {
          this.fail(error as Error);
        }
        this.changed();
      })
      .onRequest('session/request_permission', ({ params }) => handlers.onRequest(params))
      .connect(stream);
    const drained = (): Promise<unknown> =>
      pTimeout(Promise.allSettled([finished(started.stdout), finished(started.stderr)]), {
        milliseconds: DRAIN_MS,
        message: false,
      });
    this.#gone = started.exited
      .then(
        (code) => `exited with code ${code}`,
        (error: unknown) => `could not be started: ${errorText(error)}`,
      )
      .then(async (how) => {
        await drained();
        this.fail(new AgentError(`The agent ${how}.`));
      });
    return connection.agent;
  }

  /** Kills the agent. The first cause stands. */
  fail(cause: Error): void {
    this.#fault ??= cause;
    this.#killed.abort();
    this.changed();
  }

  async stop(): Promise<void> {
    this.fail(new AgentError('The agent was stopped.'));
    await this.#gone;
  }

  /** Waits for a condition. With `graceMs` it gives up quietly after that long. Without, silence is a fault. */
  async until(isMet: () => boolean, graceMs?: number): Promise<void> {
    const giveUp = new AbortController();
    const timer = setTimeout(() => {
      // What is in the pipe is read first, in case it was the worker that stood still.
      setImmediate(() => {
        giveUp.abort();
      });
    }, graceMs ?? this.#silenceMs);
    try {
      while (!this.#fault && !isMet()) {
        await once(this.#changes, 'change', { signal: giveUp.signal });
        if (graceMs === undefined) timer.refresh();
      }
    } catch (error) {
      if (!giveUp.signal.aborted) throw error;
      if (graceMs === undefined)
        this.fail(
          new AgentError(`The agent hangs: it was silent for ${this.#silenceMs} ms, which is its timeout.`, true),
        );
    } finally {
      clearTimeout(timer);
    }
    if (this.#fault) throw await this.#explained(this.#fault);
  }

  /** Waits for the answer to one of our requests. `explain` makes the fault of an error in it. */
  async answer<T>(request: Promise<T>, explain: (error: unknown) => Error): Promise<T> {
    let isAnswered = false;
    const onAnswer = (): void => {
      isAnswered = true;
      this.changed();
    };
    request.then(onAnswer, (error: unknown) => {
      this.fail(explain(error));
    });
    await this.until(() => isAnswered);
    return request;
  }

  async suspend<T>(work: () => Promise<T>): Promise<T> {
    await this.until(() => true);
    const first = await this.#process?.pid;
    if (first === undefined) throw new AgentError('This sandbox cannot suspend an agent. Use bubblewrap().', true);
    const suspension = (this.#suspension = await suspend(first));
    const done = await work();
    if (suspension.hasMoved())
      this.fail(new AgentError('A process of the agent ran or ended while its files were being saved.'));
    await this.until(() => true);
    return done;
  }

  resume(): void {
    if (!this.#fault) this.#suspension?.resume();
    [this.#resumed, this.#suspension] = [this.#suspension, undefined];
  }

  /** Waits for a condition. It gives up `graceMs` after the processes that have started since `resume` have ended. */
  async untilQuiet(isMet: () => boolean, graceMs: number): Promise<void> {
    const deadline = performance.now() + this.#silenceMs;
    const isBusy = (): boolean => this.#resumed?.hasNewcomer() === true;
    let wasBusy: boolean;
    do {
      wasBusy = isBusy();
      await this.until(isMet, graceMs);
    } while (!isMet() && (wasBusy || isBusy()) && performance.now() < deadline);
  }

  async #explained(fault: Error): Promise<Error> {
    await this.#gone;
    const output = this.#errorOutput.trim();
    if (!(fault instanceof AgentError)) return fault;
    return new AgentError(
      errorText(fault.message + (output && ` Its error output ends with:\n${output}`)),
      fault.isFinal,
    );
  }
}
