import { randomUUID } from 'node:crypto';
import type { Priority } from '@temporalio/common';
import type { Loop, OutputOf, StateOf } from '../definition/loop/loop.js';
import type { Attachment, Json, Message } from '../messages/values.js';
import type { Attribution, Reply } from '../session/log/entries.js';
import { LongloopError, parseInput } from '../session/errors.js';
import { contextDigest } from '../session/frozen/ids.js';
import { checkedConversation, exportedJson, type Sourced } from '../session/log/imports.js';
import { identifier, type Expectation } from '../session/protocol/inputs.js';
import { INTERNAL, type UpdateName } from '../session/protocol/names.js';
import type { RuntimeChoice } from '../session/state/pin.js';
import type { TextChange } from '../session/log/policy-texts.js';
import { parseStart } from '../session/protocol/start-input.js';
import { valuesOf } from '../session/views/status.js';
import { readEntries } from '../store/log-reader.js';
import type { ReadEntry } from '../store/losses.js';
import { filesAt, type Address, type Endpoint } from './transport/address.js';
import { ask, send, withMessageId } from './write/asking.js';
import * as checks from './call-options.js';
import { command } from './write/commands.js';
import { deleteSession, type Deletion } from '../operations/deletion/deletion.js';
import { erase, type Erased, type Erasure } from '../operations/erasure/erasing.js';
import { closedError, hasCode } from './transport/failures.js';
import { notify, type Notification } from './write/notifying.js';
import { readPolicy, readTextChanges, type Policy } from './read/policy.js';
import { resultsAfterClose, type ResultAfterClose } from './read/kept-results.js';
import { look, type Look } from './read/look.js';
import { awaitReply, replyIfAny } from './read/replies.js';
import { forkInto, importInto, storedMessages } from '../operations/fork/seeding.js';
import type { Outgoing } from './write/sending.js';
import { startSession, type Start } from './write/starting.js';
import { readStatus, withWholeRequests, type Status } from './read/status.js';
import { itemsOf } from './read/transcript.js';
import { update } from './transport/updates.js';
import { untilCompacted, untilEnded } from './read/waiting.js';
import { isWatched, watch, type WatchEvent } from './read/watch.js';
import type { WorkspaceTree } from '../workspace/tree.js';
import { readWorkspace, type WorkspaceAt } from './read/workspace.js';
import type { SessionFiles } from '../files/temporal.js';
import { noAttachment } from '../store/attachments.js';
import { exportOf, readAttachments, withBytes } from './read/attachments.js';
import type { Parts } from './write/attaching.js';

/** Naming another loop or context than an existing session has is `session_mismatch`. */
export interface SessionOptions<Context = unknown> {
  /** Needed to start the session. Without it, the session is addressed as it is. */
  readonly loop?: string;
  /** JSON of at most 16 KB, fixed for the session. */
  readonly context?: Context;
  /** Used only when the session starts. */
  readonly mode?: string;
  /** Used only when the session starts. */
  readonly runtime?: RuntimeChoice;
  /** Up to 8 strings of 1 to 64 characters by which `list` finds the session. They are not secret. Used only at the start. */
  readonly labels?: readonly string[];
  /** Temporal's priority and fairness key, for the session, its activities and its delegates. Used only at the start. */
  readonly priority?: Priority;
}

export interface WaitOptions {
  /** Ends the waiting, not the work: `interrupt` does that. */
  readonly signal?: AbortSignal;
}

export interface SendOptions extends WaitOptions {
  /** A repeated id is one message. Default: a random one. */
  readonly id?: string;
  /** `steer` joins the running exchange at its next step. Default: `queue`. */
  readonly whenBusy?: 'queue' | 'steer' | 'reject';
  /** Who sends it, for the log. */
  readonly actor?: string;
  /** Says that another process will watch the reply, so that its progress is sent often from the first word. */
  readonly watch?: boolean;
}

export interface Decision extends Attribution {
  readonly id: string;
  readonly approved: boolean;
  /** With an approval: an object, or its JSON text, to run with in place of the model's arguments. */
  readonly arguments?: string | Readonly<Record<string, unknown>>;
}

export interface Answer {
  readonly id: string;
  readonly answer: string;
  readonly actor?: string;
}

export type Settlement = Attribution &
  ({ readonly result: Json; readonly failed?: boolean } | { readonly rerun: true });

/** A handle on one session. It holds no connection and no state, so make one wherever it is needed. */
export class Session<L extends Loop = Loop> {
  readonly id: string;
  readonly #address: Address;
  readonly #start?: Start;
  readonly #expect: Expectation;

  /** @internal */
  constructor(endpoint: Endpoint, id: string, options: SessionOptions) {
    this.id = parseInput('session id', identifier, id);
    this.#address = { endpoint, id };
    const { loop, context, mode, runtime, labels, ...others } = options;
    const { priority } = parseInput('session options', checks.temporalOptions, others);
    const origin = parseStart({ loop: loop ?? '-', context, mode, runtime, labels });
    this.#start = loop === undefined ? undefined : { origin, priority };
    this.#expect = { loop, context: context === undefined ? undefined : contextDigest(origin.context) };
  }

  /** Stores a message, starting the session if need be. A file may have 100 MB with a file store, and 24 MB without. */
  async send(message: string | Parts, options: SendOptions = {}): Promise<{ id: string }> {
    const outgoing = this.#outgoing(message, options);
    await send(this.#address, outgoing);
    return { id: outgoing.id };
  }

  /** Sends a message and waits for its reply. A failed exchange is a reply too: look at its `outcome`. */
  async ask(message: string | Parts, options: SendOptions = {}): Promise<Reply<OutputOf<L>>> {
    return ask(this.#address, this.#outgoing(message, options), options.id !== undefined);
  }

  /** Waits for the reply to a message. Rejects with a `DriftError` while the session is blocked. */
  async reply(id: string, options: WaitOptions = {}): Promise<Reply<OutputOf<L>>> {
    parseInput('message id', identifier, id);
    const { signal } = parseInput('reply options', checks.waitOptions, options);
    let stored = false;
    const waiting = awaitReply(this.#address, id, { expect: this.#expect, signal, onStored: () => (stored = true) });
    return withMessageId(id, () => stored, waiting);
  }

  /** @internal Gives a message's reply without waiting for it. */
  async replyIfAny(id: string): Promise<Reply | undefined> {
    return replyIfAny(await this.#look(), id);
  }

  /** Says how the session stands, and what it waits for. */
  status(): Promise<Status> {
    return readStatus(this.#address, this.#expect);
  }

  /** Gives the state that the session's tools keep. */
  async state(): Promise<StateOf<L>> {
    return JSON.parse(JSON.stringify(valuesOf((await this.#look()).state))) as StateOf<L>;
  }

  /** Gives the system texts, descriptions and schemas that the session is pinned to, or was at offset `at`. */
  async policy(options: { at?: number } = {}): Promise<Policy> {
    const { at } = parseInput('policy options', checks.atOptions, options);
    return readPolicy(await this.#look(), at);
  }

  /** Gives the old and new texts of the drift that blocks the session, or of the `blocked` or `adopted` entry at `at`. */
  async textChanges(options: { at?: number } = {}): Promise<TextChange[]> {
    const { at } = parseInput('textChanges options', checks.atOptions, options);
    return readTextChanges(this.#address, await this.#look(), at);
  }

  /** Gives the true results of calls that ended after the session had closed, and so are not in its log. */
  async resultsAfterClose(): Promise<ResultAfterClose[]> {
    return resultsAfterClose(this.#address.endpoint, await this.#look());
  }

  /** The whole conversation, whatever compaction and `resultBytes` keep from the model. */
  async transcript(): Promise<Message[]> {
    const messages: Message[] = [];
    const { entries, files } = await this.#whole();
    for await (const { message } of itemsOf(withBytes(entries, files, false))) messages.push(message);
    return messages;
  }

  /** The transcript as lines of `llm_wire.message.v1`, each with its newline. */
  async *export(): AsyncGenerator<string> {
    const { entries, files } = await this.#whole();
    for await (const message of exportOf(entries, files)) yield `${JSON.stringify(exportedJson(message))}\n`;
  }

  /** The session's images and files that the model may see, oldest first. */
  async attachments(): Promise<Attachment[]> {
    return readAttachments(this.#address, await this.#look());
  }

  /** One of `attachments()`. Rejects with `not_found` if none has this id. */
  async attachment(id: string): Promise<Attachment> {
    const found = (await this.attachments()).find((one) => one.id === id);
    if (found) return found;
    throw noAttachment(parseInput('attachment id', identifier, id));
  }

  /** The entries from offset `from` up to `to` or the present end, or else the `last` so many. It reads a page at a time. */
  async *log(options: { from?: number; to?: number; last?: number } = {}): AsyncGenerator<ReadEntry> {
    const { from = 0, to, last } = parseInput('log options', checks.logOptions, options);
    const { log, state } = await this.#look();
    yield* readEntries(
      log,
      last === undefined ? from : Math.max(0, state.length - last),
      Math.min(to ?? Infinity, state.length),
    );
  }

  /**
   * Gives the entries from offset `from` (default 0) and live progress, until the session closes or `signal` aborts. If
   * this handle names a loop and the session does not exist yet, it waits for the session's first message.
   */
  async *watch(options: { from?: number; signal?: AbortSignal } = {}): AsyncGenerator<WatchEvent> {
    const { from = 0, signal } = parseInput('watch options', checks.watchOptions, options);
    try {
      yield* watch(this.#address, this.#expect, from, signal);
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
  }

  /** Starts the session with no message. With `messages`, they are its past, and the id must be free. */
  async start(options: { messages?: readonly Message[] } = {}): Promise<void> {
    const { messages } = parseInput('start options', checks.startOptions, options);
    if (messages) await this.#import(messages.map((json, index) => ({ where: `messages.${index}`, json })));
    else await startSession(this.#address, this.#startable());
    await this.#started();
  }

  /** Starts the session from what `export` wrote, or from one JSON array of such messages. The id must be free. */
  async import(text: string): Promise<void> {
    await this.#import(storedMessages(parseInput('import', checks.importText, text)));
    await this.#started();
  }

  /** The session's files, read from the file store with no worker. Rejects with `not_found` if it has no workspace yet. */
  workspace(options: WorkspaceAt = {}): Promise<WorkspaceTree> {
    return readWorkspace(this.#address, this.#expect, options);
  }

  /** Starts an idle copy that has the first `at` entries of this log (default: all), and its pin, context and labels. */
  async fork(id: string, options: { at?: number } = {}): Promise<Session<L>> {
    const { at } = parseInput('fork options', checks.atOptions, options);
    const fork = new Session<L>(this.#address.endpoint, id, {});
    await forkInto(fork.#address, this.#address, this.#expect, at);
    return fork;
  }

  /** Checks the worker's loop now, and continues a failed exchange. Rejects with a `DriftError` if they differ. */
  async resume(attribution: Attribution = {}): Promise<Status> {
    return withWholeRequests(this.#address, await this.#command('resume', attribution));
  }

  /** Accepts the worker's loop, on the record. The fingerprint is that of the drift that was reviewed. */
  async adopt(adoption: Attribution & { readonly fingerprint: string }): Promise<Status> {
    return withWholeRequests(this.#address, await this.#command('adopt', adoption));
  }

  /** Approves or denies a pending request. Repeating a decision does nothing; reversing it is a `conflict`. */
  async decide(decision: Decision): Promise<void> {
    await this.#command('decide', decision);
  }

  /** Gives a held call its true result, or has it run again with the same idempotency key. */
  async settle(settlement: Settlement & { readonly id: string }): Promise<void> {
    await this.#command('settle', settlement);
  }

  /** Answers a pending question. Repeating an answer does nothing; changing it is a `conflict`. */
  async answer(answer: Answer): Promise<void> {
    await this.#command('answer', answer);
  }

  /** Ends a wait for this event. An event that comes before its wait is kept. */
  notify(notification: Notification): Promise<{ id: string }> {
    return notify(this.#address, notification, this.#expect);
  }

  /** Ends one wait, and cancels the workflow or activity that it waits for. */
  async cancelWait(wait: Attribution & { readonly id: string }): Promise<void> {
    await this.#command('cancelWait', wait);
  }

  /** Stops the running exchange; with `id`, only if it is that message's. Queued messages stay. */
  interrupt(options: Attribution & { readonly id?: string } = {}): Promise<{ interrupted: boolean }> {
    return this.#command('interrupt', options);
  }

  /** Takes effect at the next model call. Null is the loop's base. */
  async setMode(mode: string | null, attribution: Attribution = {}): Promise<void> {
    await this.#command('setMode', { ...attribution, mode });
  }

  /** Summarises the older conversation for the model, at the next step boundary, and waits for that. */
  async compact(options: WaitOptions = {}): Promise<void> {
    const { signal } = parseInput('compact options', checks.waitOptions, options);
    const { offset: from } = await this.#command<{ offset: number }>('compact', {});
    if (await untilCompacted(this.watch({ from, signal }))) return;
    signal?.throwIfAborted();
    throw closedError(this.#address);
  }

  /** Interrupts the session, gives its queued messages an `interrupted` reply, and waits for it to end. It stays readable. */
  async close(attribution: Attribution = {}): Promise<void> {
    await this.#command('close', attribution).catch((error: unknown) => {
      if (!hasCode(error, 'session_closed')) throw error;
    });
    await untilEnded(this.#address);
  }

  /**
   * Removes every run, segment and delegate, for good, and waits up to `timeoutMs` (default: the client's) for the server
   * to finish. Running tools are not waited for: `close` first for that.
   */
  async delete(options: { timeoutMs?: number } = {}): Promise<Deletion> {
    const { timeoutMs = this.#address.endpoint.timeoutMs } = parseInput(
      'delete options',
      checks.deleteOptions,
      options,
    );
    return deleteSession(this.#address, timeoutMs);
  }

  /**
   * Replaces a text or an attachment with `[erased]` in all that the session has stored, and resolves once the server has deleted the old
   * bytes. It is `busy` while work is in flight. If it fails or its process dies, call it again.
   */
  erase(erasure: Erasure): Promise<Erased> {
    return erase(this.#address, this.#expect, erasure);
  }

  #outgoing(content: string | Parts, options: SendOptions): Outgoing {
    const { id = randomUUID(), watch, ...others } = parseInput('send options', checks.sendOptions, options);
    const watched = watch ?? isWatched(this.#address);
    return { ...others, content, id, watched, expect: this.#expect, start: this.#start };
  }

  #startable(): Start {
    if (this.#start) return this.#start;
    throw new LongloopError('invalid_input', 'loop: name the loop in order to start a session.');
  }

  async #import(source: readonly Sourced[]): Promise<void> {
    await importInto(this.#address, this.#startable(), checkedConversation(source));
  }

  /** Waits until a worker has accepted or refused the session's loop, context, mode and runtime. */
  async #started(): Promise<void> {
    await update(this.#address, INTERNAL.ready, [{}, { expect: this.#expect }], { updateId: randomUUID() });
  }

  /** Reads the session, and checks that it has the loop and context that this handle names. */
  #look(): Promise<Look> {
    return look(this.#address, { expect: this.#expect });
  }

  async #whole(): Promise<{ entries: AsyncIterable<ReadEntry>; files: SessionFiles }> {
    const { log, state } = await this.#look();
    return { entries: readEntries(log, 0, state.length), files: filesAt(this.#address, log.nonce) };
  }

  #command<T>(name: UpdateName, input: unknown): Promise<T> {
    return command(this.#address, name, input, this.#expect);
  }
}
