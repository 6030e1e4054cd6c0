import type { StoredEvent } from '../public-view.js';
import { Answer, answerId } from './answer.js';
import { uiPartOf, type Chunk, type Part, type ToolPart, type UiMessage } from './protocol.js';

/** Folds a session's events into messages, in the form that `useChat` takes. A message that changes becomes a new object. */
export class Conversation {
  readonly #messages: UiMessage[] = [];
  readonly #queued = new Map<string, UiMessage>();
  /** Of the last message. */
  #answer?: Answer;
  #isOpen = false;
  /** The ids of the user's messages that have no reply yet. */
  readonly unanswered = new Set<string>();

  constructor(events: readonly StoredEvent[] = []) {
    for (const event of events) this.add(event);
  }

  /** True while an exchange runs, or a message awaits its own. */
  get isBusy(): boolean {
    return this.#isOpen || this.unanswered.size > 0;
  }

  /** `live` are the parts of the turn in progress. An answer has no parts until its model has said something. */
  messages(live: readonly Part[] = []): UiMessage[] {
    const last = this.#messages.at(-1);
    if (!last || !this.#isOpen || live.length === 0) return [...this.#messages, ...this.#queued.values()];
    const drafted: UiMessage = { ...last, parts: [...last.parts, { type: 'step-start' }, ...live] };
    return [...this.#messages.slice(0, -1), drafted, ...this.#queued.values()];
  }

  add(event: StoredEvent): void {
    switch (event.type) {
      case 'imported':
        this.#messages.push({ id: `imported-${event.offset}`, role: event.role, parts: event.parts.map(uiPartOf) });
        return;
      case 'message':
        this.#queued.set(event.id, { id: event.id, role: 'user', parts: event.parts.map(uiPartOf) });
        this.unanswered.add(event.id);
        return;
      case 'exchange':
        this.#take(event.id, this.#messages.length);
        this.#messages.push({ id: answerId(event.id), role: 'assistant', parts: [] });
        [this.#answer, this.#isOpen] = [new Answer('hold'), true];
        return;
      case 'taken':
        // A steering message stands before the answer that it changed.
        this.#take(event.id, this.#answer ? -1 : this.#messages.length);
        return;
      case 'resumed':
        if (this.#messages.at(-1)?.metadata?.outcome !== 'failed') return;
        this.#change((message) => ({ ...message, metadata: undefined }));
        this.#isOpen = true;
        return;
      case 'reply':
        // Messages that are still queued at a close or a fork get a reply with no exchange.
        if (!this.#isOpen) this.#answer = undefined;
        this.#show(event);
        for (const id of event.ids) {
          if (!this.#isOpen) this.#take(id, this.#messages.length);
          this.unanswered.delete(id);
        }
        this.#isOpen = false;
        return;
      default:
        this.#show(event);
    }
  }

  #take(id: string, index: number): void {
    const message = this.#queued.get(id);
    if (message) this.#messages.splice(index, 0, message);
    this.#queued.delete(id);
  }

  #show(event: StoredEvent): void {
    for (const chunk of this.#answer?.add(event) ?? []) this.#change((message) => withChunk(message, chunk));
  }

  #change(change: (message: UiMessage) => UiMessage): void {
    this.#messages.push(...this.#messages.splice(-1).map(change));
  }
}

/** Does to a message what the SDK's client does with a chunk. */
function withChunk(message: UiMessage, chunk: Chunk): UiMessage {
  const { parts, metadata } = message;
  const put = (part: Part, index = -1): UiMessage => {
    return { ...message, parts: index < 0 ? [...parts, part] : parts.with(index, part) };
  };
  if ('toolCallId' in chunk) {
    const { toolCallId } = chunk;
    const index = parts.findLastIndex((other) => 'toolCallId' in other && other.toolCallId === toolCallId);
    const part = parts[index] as ToolPart | undefined;
    if (part) return put({ ...part, ...toolChanges(part, chunk) }, index);
    if (chunk.type !== 'tool-input-available') return message;
    const { toolName, input } = chunk;
    return put({ type: `tool-${toolName}`, toolCallId, state: 'input-available', input, providerExecuted: true });
  }
  switch (chunk.type) {
    case 'data-request':
      return put(
        chunk,
        parts.findIndex((part) => 'id' in part && part.id === chunk.id),
      );
    case 'file':
    case 'source-url':
      return put(chunk);
    case 'start-step':
      return put({ type: 'step-start' });
    case 'text-delta':
      return put({ type: 'text', text: chunk.delta });
    case 'message-metadata':
      return { ...message, metadata: chunk.messageMetadata };
    case 'error':
      return { ...message, metadata: metadata && { ...metadata, error: chunk.errorText } };
    default:
      return message;
  }
}

function toolChanges({ approval }: ToolPart, chunk: Extract<Chunk, { toolCallId: string }>): Partial<ToolPart> {
  const approved = approval && { ...approval, approved: true };
  switch (chunk.type) {
    case 'tool-input-available':
      return { state: 'input-available', input: chunk.input, approval: undefined };
    case 'tool-approval-request':
      return { state: 'approval-requested', approval: { id: chunk.approvalId } };
    case 'tool-output-available':
      return { state: 'output-available', output: chunk.output, approval: approved };
    case 'tool-output-error':
      return { state: 'output-error', errorText: chunk.errorText, approval: undefined };
    case 'tool-output-denied':
      return { state: 'output-denied', approval: { id: approval?.id ?? chunk.toolCallId, approved: false } };
  }
}
