import type { Content } from '../../messages/values.js';
import { callId } from '../chat/answer.js';
import { uiPartOf, type Prose } from '../chat/protocol.js';
import type { SessionEvent, StoredEvent } from '../public-view.js';
import type { Message } from './input.js';

/** An event of the protocol. The tests check them against its own client. */
export interface AgUiEvent {
  readonly type: string;
  readonly [field: string]: unknown;
}

function contentOf(parts: readonly Content[]): unknown {
  const shown = parts.map(uiPartOf).map((part) => {
    if (part.type === 'text') return part;
    const type = /^(image|audio|video)\//.exec(part.mediaType)?.[1] ?? 'document';
    const source = { type: 'url', value: part.url, mimeType: part.mediaType };
    return { type, source, metadata: { filename: part.filename } };
  });
  return shown.length === 1 && shown[0] && 'text' in shown[0] ? shown[0].text : shown;
}

function textOf(parts: readonly Content[]): string {
  return parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
}

/** True if a client's list already says what the log does. It may also have reasoning, which is not stored. */
function agrees(had: readonly Message[], logged: readonly Message[]): boolean {
  const gist = (list: readonly Message[]): string =>
    JSON.stringify(
      list
        .filter(({ role }) => role !== 'reasoning')
        .map(({ id, content, toolCalls }) => [id, content ?? '', (toolCalls as unknown[] | undefined)?.length ?? 0]),
    );
  return gist(had) === gist(logged);
}

/**
 * Turns a session's events into the protocol's, and keeps the list of messages that the client has after them. The protocol
 * can take a message back, or put one in the middle, only by sending that whole list.
 */
export class Thread {
  #messages: Message[] = [];
  /** The user's messages that the client came with. It keeps its own form of them. */
  readonly #own: ReadonlyMap<string, Message>;
  readonly #queued = new Map<string, Message>();
  /** The ids of a turn's messages come from its exchange's offset, since its text is sent before it has one of its own. */
  #step = { exchange: 0, number: 0, attempt: 0 };
  #turnOffset = 0;
  #lastText = '';
  #draft = { text: '', reasoning: '' };

  constructor(had: readonly Message[]) {
    this.#own = new Map(had.filter(({ role }) => role === 'user').map((message) => [message.id, message]));
  }

  /** Takes the log's past, and brings the client's list up to date with it if need be. `newest` is the message that it sends. */
  *catchUp(past: readonly StoredEvent[], had: readonly Message[], newest: Message | undefined): Generator<AgUiEvent> {
    for (const event of past) Array.from(this.add(event));
    const logged = [...this.#messages, ...this.#queued.values()];
    const ids = new Set(logged.map(({ id }) => id));
    const start = had.findIndex((message) => ids.has(message.id) || message === newest);
    const unlogged = newest && !ids.has(newest.id) ? [newest] : [];
    const all = [...(start < 0 ? had : had.slice(0, start)), ...logged, ...unlogged];
    const isCurrent = agrees(had, all);
    this.#messages = isCurrent ? [...had] : all;
    if (isCurrent) return;
    // A client leaves the messages that it has where they are. So those that must move are first taken away.
    const wanted = new Set(all.map(({ id }) => id));
    const firstMoved = had.filter(({ id }) => wanted.has(id)).findIndex(({ id }, index) => id !== all[index]?.id);
    if (firstMoved >= 0) yield this.#snapshot(all.slice(0, firstMoved));
    yield this.#snapshot();
  }

  *add(event: SessionEvent): Generator<AgUiEvent> {
    switch (event.type) {
      case 'text':
      case 'reasoning':
        yield* this.#say(event.type, event.text);
        return;
      case 'reset':
        yield* this.dropDraft();
        return;
      case 'imported': {
        const content = event.role === 'user' ? contentOf(event.parts) : textOf(event.parts);
        yield* this.#insert({ id: `imported-${event.offset}`, role: event.role, content });
        return;
      }
      case 'message': {
        const { id, parts } = event;
        this.#queued.set(id, this.#own.get(id) ?? { id, role: 'user', content: contentOf(parts) });
        return;
      }
      case 'exchange':
        [this.#step, this.#lastText] = [{ exchange: event.offset, number: 0, attempt: 0 }, ''];
        yield* this.#take(event.id);
        return;
      case 'taken':
        yield* this.#take(event.id);
        return;
      case 'turn':
        yield* this.#turn(event);
        return;
      case 'result': {
        const [messageId, toolCallId] = [`result-${event.offset}`, callId(this.#turnOffset, event.call)];
        const { text: content, status } = event;
        this.#messages.push({
          id: messageId,
          role: 'tool',
          toolCallId,
          content,
          ...(status !== 'ok' && { error: status }),
        });
        yield { type: 'TOOL_CALL_RESULT', messageId, toolCallId, content, role: 'tool' };
        return;
      }
      case 'reply':
        for (const id of event.ids) yield* this.#take(id);
        // A refusal by a check has a text that no turn holds.
        if (event.outcome === 'refused' && this.#lastText === '') yield* this.#turn({ ...event, calls: [] });
        return;
      default:
        return;
    }
  }

  /** Takes back what the model call in progress has said. */
  *dropDraft(): Generator<AgUiEvent> {
    if (this.#draft.text === '' && this.#draft.reasoning === '') return;
    yield* this.#endDraft();
    // A client keeps reasoning that a snapshot leaves out, so we empty it.
    const dropped = this.#idOf('reasoning');
    this.#messages = this.#messages.map((message) => (message.id === dropped ? { ...message, content: '' } : message));
    this.#step.attempt += 1;
    yield this.#snapshot();
  }

  #idOf(kind: Prose): string {
    const { exchange, number, attempt } = this.#step;
    return kind === 'text' ? `turn-${exchange}-${number}` : `reasoning-${exchange}-${number}-${attempt}`;
  }

  #snapshot(messages = [...this.#messages]): AgUiEvent {
    return { type: 'MESSAGES_SNAPSHOT', messages };
  }

  *#insert(message: Message): Generator<AgUiEvent> {
    if (this.#messages.some(({ id }) => id === message.id)) return;
    this.#messages.push(message);
    yield this.#snapshot();
  }

  *#take(id: string): Generator<AgUiEvent> {
    const message = this.#queued.get(id) ?? this.#own.get(id);
    const index = this.#messages.findIndex((other) => other.id === id);
    // A message that has waited its turn moves behind the answers that came meanwhile.
    if (this.#queued.delete(id) && index >= 0 && this.#messages.slice(index).some(({ role }) => role !== 'user')) {
      this.#messages = this.#messages.toSpliced(index, 1);
      yield this.#snapshot();
    }
    if (message) yield* this.#insert(message);
  }

  *#say(kind: Prose, delta: string): Generator<AgUiEvent> {
    if (delta === '') return;
    const messageId = this.#idOf(kind);
    if (this.#draft[kind] === '' && kind === 'text') yield { type: 'TEXT_MESSAGE_START', messageId, role: 'assistant' };
    if (this.#draft[kind] === '' && kind === 'reasoning') {
      yield { type: 'REASONING_START', messageId };
      yield { type: 'REASONING_MESSAGE_START', messageId, role: 'reasoning' };
    }
    this.#draft[kind] += delta;
    yield { type: kind === 'text' ? 'TEXT_MESSAGE_CONTENT' : 'REASONING_MESSAGE_CONTENT', messageId, delta };
  }

  *#endDraft(): Generator<AgUiEvent> {
    const { text, reasoning } = this.#draft;
    this.#draft = { text: '', reasoning: '' };
    if (reasoning !== '') {
      this.#messages.push({ id: this.#idOf('reasoning'), role: 'reasoning', content: reasoning });
      yield { type: 'REASONING_MESSAGE_END', messageId: this.#idOf('reasoning') };
      yield { type: 'REASONING_END', messageId: this.#idOf('reasoning') };
    }
    if (text !== '') yield { type: 'TEXT_MESSAGE_END', messageId: this.#idOf('text') };
  }

  *#turn({
    offset,
    text,
    calls,
  }: Pick<StoredEvent & { type: 'turn' }, 'offset' | 'text' | 'calls'>): Generator<AgUiEvent> {
    if (!text.startsWith(this.#draft.text)) yield* this.dropDraft();
    yield* this.#say('text', text.slice(this.#draft.text.length));
    yield* this.#endDraft();
    const id = this.#idOf('text');
    const toolCalls = calls.map(({ name, arguments: input }, index) => {
      return { id: callId(offset, index), type: 'function', function: { name, arguments: input } };
    });
    for (const { id: toolCallId, function: called } of toolCalls) {
      yield { type: 'TOOL_CALL_START', toolCallId, toolCallName: called.name, parentMessageId: id };
      if (called.arguments !== '') yield { type: 'TOOL_CALL_ARGS', toolCallId, delta: called.arguments };
      yield { type: 'TOOL_CALL_END', toolCallId };
    }
    if (text !== '' || calls.length > 0) {
      this.#messages.push({ id, role: 'assistant', content: text, ...(calls.length > 0 && { toolCalls }) });
    }
    [this.#turnOffset, this.#lastText] = [offset, text];
    this.#step = { ...this.#step, number: this.#step.number + 1, attempt: 0 };
  }
}
