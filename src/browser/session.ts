import { Conversation } from '../http/chat/conversation.js';
import type { Part, UiMessage } from '../http/chat/protocol.js';
import type { PublicRequest, PublicStatus, StoredEvent } from '../http/public-view.js';
import { Api, hasCode, SessionError, type ConnectOptions } from './api.js';
import { readSession, type Reader } from './read.js';
import { backOffMs, sleep, whileInView } from './waiting.js';

export interface SessionSnapshot {
  /** The conversation, oldest first, with the text that the model is writing now. */
  readonly messages: readonly UiMessage[];
  /** The approvals, questions and unknown outcomes that wait for a person. */
  readonly requests: readonly PublicRequest[];
  /** Undefined until the session has loaded. One that no message has started yet is `idle`. */
  readonly state?: PublicStatus['state'];
  readonly status?: PublicStatus;
  /** True if `loadEarlier` has more. */
  readonly hasEarlier: boolean;
  /** Why the rest may be out of date. The store keeps trying, and clears this when it has succeeded. */
  readonly error?: SessionError;
}

export interface SessionCommands {
  /** Resolves once the message is stored. A repeated `id` is one message. */
  readonly send: (
    message: string | { readonly text?: string; readonly files?: Iterable<File> | ArrayLike<File> | null },
    options?: { readonly id?: string; readonly whenBusy?: 'queue' | 'steer' | 'reject' },
  ) => Promise<{ id: string }>;
  readonly decide: (decision: {
    readonly id: string;
    readonly approved: boolean;
    readonly reason?: string;
    readonly arguments?: string | Readonly<Record<string, unknown>>;
  }) => Promise<void>;
  readonly answer: (answer: { readonly id: string; readonly answer: string }) => Promise<void>;
  readonly interrupt: () => Promise<{ interrupted: boolean }>;
  /** Adds the hundred exchanges before the first of `messages`. */
  readonly loadEarlier: () => Promise<void>;
}

export interface SessionStore extends SessionCommands {
  readonly getSnapshot: () => SessionSnapshot;
  /** Calls `listener` after each change, until the function that it returns is called. */
  readonly subscribe: (listener: () => void) => () => void;
  /** Stops following. The session itself goes on. */
  readonly close: () => void;
}

/** These last a few seconds in all, which is enough for a web server to restart. */
const SEND_TRIES = 5;

/** Follows a session: whatever happens to it appears, whoever caused it, and also after a disconnect. */
export function connectSession(options: ConnectOptions): SessionStore {
  const { open, ...store } = createStore(options);
  return { ...store, close: open() };
}

/** Makes a store that makes no request of its own until `open`, which returns the function that stops it again. */
export function createStore(
  options: ConnectOptions,
): Omit<SessionStore, 'close'> & { readonly open: () => () => void } {
  const reader = readSession(new Api(options));
  const view = new View(reader);
  const listeners = new Set<() => void>();
  const notify = (): void => {
    for (const listener of listeners) queueMicrotask(listener);
  };
  reader.subscribe(notify);

  const send: SessionCommands['send'] = async (message, { id: given, whenBusy } = {}) => {
    const { text, files } = typeof message === 'string' ? { text: message, files: [] } : message;
    const id = given ?? randomId();
    const body = bodyOf({ id, text, whenBusy }, Array.from(files ?? []));
    // A message with the caller's own id may be a repeat, which would never come back to us.
    if (text && !given) view.showSending(id, text);
    notify();
    for (let [tries, mayApply] = [1, false]; ; tries += 1) {
      try {
        return await reader.command('messages', body);
      } catch (thrown) {
        const error = thrown as SessionError;
        mayApply ||= error.mayApply;
        if (!hasCode(error, 'offline') || tries === SEND_TRIES) {
          view.showSending(id, undefined);
          notify();
          throw new SessionError({ code: error.code, message: error.message, mayApply, messageId: id });
        }
      }
      await sleep(backOffMs(tries));
    }
  };

  return {
    open: () => whileInView((signal) => reader.follow(signal)),
    getSnapshot: () => view.snapshot(),
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    send,
    async decide(decision) {
      await reader.command('decide', decision);
    },
    async answer(answer) {
      await reader.command('answer', answer);
    },
    interrupt: () => reader.command('interrupt'),
    loadEarlier: () => reader.loadEarlier(),
  };
}

/** `crypto.randomUUID` is missing from a page that is served over plain HTTP. */
function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join('-');
}

function bodyOf(fields: Record<string, string | undefined>, files: readonly File[]): object {
  if (files.length === 0) return fields;
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) form.append(name, value);
  for (const file of files) form.append('file', file);
  return form;
}

const NONE: readonly never[] = [];

/** Makes snapshots of what a reader has. It folds each event once, and gives the same snapshot until something changes. */
class View {
  readonly #reader: Reader;
  #conversation = new Conversation();
  #folded: readonly StoredEvent[] = NONE;
  /** The messages that this page has sent, until they come back from the log. */
  readonly #sending = new Map<string, UiMessage>();
  #last?: { readonly of: unknown; readonly snapshot: SessionSnapshot };

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  showSending(id: string, text: string | undefined): void {
    if (text === undefined) this.#sending.delete(id);
    else this.#sending.set(id, { id, role: 'user', parts: [{ type: 'text', text }] });
    this.#last = undefined;
  }

  snapshot(): SessionSnapshot {
    const followed = this.#reader.getSnapshot();
    if (this.#last?.of === followed) return this.#last.snapshot;
    const { entries, draft, status, from, error } = followed;
    this.#fold(entries ?? NONE);
    const live = (['reasoning', 'text'] as const).flatMap((type): Part[] =>
      draft[type] === '' ? [] : [{ type, text: draft[type], state: 'streaming' }],
    );
    const shown = this.#conversation.messages(live).filter(({ parts, metadata }) => parts.length > 0 || metadata);
    // The status may be ahead of the messages or behind them. The session is idle only when both say so.
    const isBusy = this.#conversation.isBusy || this.#sending.size > 0;
    const state = status && status.state !== 'idle' ? status.state : isBusy ? 'running' : 'idle';
    const snapshot: SessionSnapshot = {
      messages: [...shown, ...this.#sending.values()],
      requests: status?.pending ?? NONE,
      state: entries && state,
      status,
      hasEarlier: from > 0,
      error: hasCode(error, 'not_found') ? undefined : error,
    };
    this.#last = { of: followed, snapshot };
    return snapshot;
  }

  #fold(entries: readonly StoredEvent[]): void {
    const isContinued = entries[this.#folded.length - 1] === this.#folded.at(-1);
    if (!isContinued) [this.#conversation, this.#folded] = [new Conversation(), NONE];
    for (const event of entries.slice(this.#folded.length)) {
      this.#conversation.add(event);
      if (event.type === 'message') this.#sending.delete(event.id);
    }
    this.#folded = entries;
  }
}
