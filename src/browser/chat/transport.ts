import { answerId } from '../../http/chat/answer.js';
import { Conversation } from '../../http/chat/conversation.js';
import type { Chunk, UiMessage } from '../../http/chat/protocol.js';
import type { Approval } from '../../http/chat/request.js';
import type { History } from '../../http/history.js';
import type { Settings } from '../../http/options.js';
import { hasCode, type Api } from '../api.js';
import { chunksOf, type Question, type Shown } from './stream.js';

/** A message as the SDK holds it, as far as we read it. */
interface ChatMessage {
  readonly id: string;
  readonly role: string;
  readonly parts: readonly object[];
}

interface Post {
  readonly chatId: string;
  readonly trigger: string;
  readonly messageId: string | undefined;
  readonly messages: readonly ChatMessage[];
  readonly abortSignal?: AbortSignal;
}

interface Decision {
  /** The id of the message that has the request. */
  readonly in: string;
  readonly toolCallId: string;
  readonly approval: Approval;
}

/** A transport for the AI SDK's chat. It posts only what is new, and knows how much of each answer the chat has. */
export class Transport {
  readonly resumeStreamIsReplay = true;
  /** The messages that the chat begins with. */
  readonly history: readonly UiMessage[];
  readonly #api: Api;
  readonly #retriedText: Settings['retriedText'];
  /** By the id of the chat's assistant message. */
  readonly #shown = new Map<string, Shown>();
  /** The stored messages of which the chat has no answer yet, by their ids in the chat. */
  readonly #owed = new Map<string, Question>();
  /** The ids of the approvals that have been posted. */
  readonly #posted = new Set<string>();
  /** The offset of the last event of `history`. */
  readonly #loaded: number;
  /** True if an answer has just ended, behind which other messages waited. */
  #isOwedDue = false;
  /** True if the next post is one that `hasMoreToDo` has asked for. */
  #isAutomatic = false;

  constructor(api: Api, { events, from }: History, retriedText: Settings['retriedText']) {
    [this.#api, this.#retriedText, this.#loaded] = [api, retriedText, events.at(-1)?.offset ?? -1];
    const conversation = new Conversation(events);
    this.history = conversation.messages().filter(({ parts }) => parts.length > 0);
    const exchanges = events.flatMap((event) => (event.type === 'exchange' ? event : []));
    for (const { id, offset } of exchanges) {
      const answer = this.history.find((message) => message.id === answerId(id));
      const questions = [{ messageId: id, from: offset }];
      if (answer) this.#shown.set(answer.id, { questions, given: this.#loaded, hasReply: !!answer.metadata });
    }
    for (const { id } of this.history.slice(this.history.findLastIndex(({ role }) => role === 'assistant') + 1)) {
      if (conversation.unanswered.has(id))
        this.#owed.set(id, { messageId: id, from: exchanges.at(-1)?.offset ?? from });
    }
  }

  /** The SDK asks this after a decision and after each stream, and posts if it is true. */
  hasMoreToDo(messages: readonly ChatMessage[]): boolean {
    const isDue = this.#isOwedDue && this.#owed.has(messages.at(-1)?.id ?? '');
    return (this.#isAutomatic = isDue || this.#decisionsIn(messages).length > 0);
  }

  async sendMessages({ chatId, trigger, messageId, messages, abortSignal }: Post): Promise<ReadableStream<Chunk>> {
    const isAutomatic = this.#isAutomatic && messageId !== undefined;
    this.#isAutomatic = false;
    // The SDK goes on with this message if it is the assistant's, and otherwise begins a new one.
    const message = messages.find(({ id }) => id === messageId) ?? messages.at(-1);
    if (trigger === 'regenerate-message' || (!isAutomatic && message?.role === 'user')) {
      const body = { id: chatId, trigger, message };
      const question = await this.#api.post<Question>('/chat', body, abortSignal);
      // An edit drops the messages after it.
      const kept = new Set(messages.map(({ id }) => id));
      for (const id of this.#owed.keys()) if (!kept.has(id)) this.#owed.delete(id);
      for (const [id, shown] of this.#shown) shown.hasReply ||= !kept.has(id);
      this.#owed.set(message?.id ?? '', question);
      return streamOf((signal) => this.#answerOwed(signal), abortSignal);
    }
    const decisions = this.#decisionsIn(messages);
    if (decisions.length > 0) return streamOf((signal) => this.#decide(decisions, message, signal), abortSignal);
    return streamOf((signal) => (message?.role === 'user' ? this.#answerOwed(signal) : []), abortSignal);
  }

  /** Gives an unfinished answer from its start, or else the answers that the chat has not had, or else null. */
  async reconnectToStream({ abortSignal }: { abortSignal?: AbortSignal }): Promise<ReadableStream<Chunk> | null> {
    const unfinished = [...this.#shown.values()].findLast(({ hasReply }) => !hasReply);
    if (unfinished) return streamOf((signal) => this.#show({ ...unfinished, given: -1 }, signal), abortSignal);
    if (this.#owed.size === 0) await this.#findReminders(abortSignal);
    return this.#owed.size === 0 ? null : streamOf((signal) => this.#answerOwed(signal), abortSignal);
  }

  /** Finds the exchanges that no message began. Another page's messages are left out, since a stream cannot add those. */
  async #findReminders(signal: AbortSignal | undefined): Promise<void> {
    const { events } = await this.#api.get<History>(this.#api.path('/history'), signal);
    const known = new Set([...this.#shown.values()].flatMap(({ questions }) => questions.map((one) => one.messageId)));
    for (const event of events) {
      if (event.type === 'message') known.add(event.id);
      if (event.type === 'exchange' && event.offset > this.#loaded && !known.has(event.id)) {
        this.#owed.set(event.id, { messageId: event.id, from: event.offset });
      }
    }
  }

  #decisionsIn(messages: readonly ChatMessage[]): Decision[] {
    return messages.flatMap(({ id, parts }) =>
      (parts as readonly (Omit<Decision, 'in'> & { readonly state?: string })[])
        .filter(({ state, approval }) => state === 'approval-responded' && !this.#posted.has(approval.id))
        .map(({ toolCallId, approval }) => ({ in: id, toolCallId, approval })),
    );
  }

  async *#decide(decisions: Decision[], message: ChatMessage | undefined, signal: AbortSignal): AsyncGenerator<Chunk> {
    for (const { toolCallId, approval, in: holder } of decisions) {
      const { id, approved, reason } = approval;
      this.#posted.add(id);
      try {
        await this.#api.post(this.#api.path('/decide'), { id, approved, reason });
      } catch (error) {
        // If the request has ended elsewhere, the answer will show how.
        if (hasCode(error, 'conflict', 'not_found', 'session_closed')) continue;
        // The request is open again, so that the user can decide again. Nothing is posted later behind their back.
        if (holder === message?.id) {
          yield { type: 'tool-approval-request', toolCallId, approvalId: id };
          this.#posted.delete(id);
        }
        yield { type: 'error', errorText: (error as Error).message };
        return;
      }
    }
    const holder = decisions.at(-1)?.in ?? '';
    const shown = this.#shown.get(holder);
    if (shown && holder === message?.id) yield* this.#show(shown, signal);
    else if (shown && message?.role === 'user') yield* this.#show({ ...shown, given: -1 }, signal);
  }

  async *#answerOwed(signal: AbortSignal): AsyncGenerator<Chunk> {
    const questions = [...this.#owed.values()];
    if (questions.length > 0) yield* this.#show({ questions, given: -1, hasReply: false }, signal);
  }

  async *#show(shown: Shown, signal: AbortSignal): AsyncGenerator<Chunk> {
    this.#isOwedDue = false;
    for await (const chunk of chunksOf(this.#api, shown, this.#retriedText, signal)) {
      if (chunk.type === 'start') this.#shown.set(chunk.messageId, shown);
      if (chunk.type === 'start' || shown.hasReply) {
        for (const [id, question] of this.#owed) if (shown.questions.includes(question)) this.#owed.delete(id);
      }
      this.#isOwedDue = shown.hasReply;
      yield chunk;
    }
  }
}

/** The next chunk is made only when the chat has taken the last, so we know how much it has. */
function streamOf(
  make: (signal: AbortSignal) => AsyncIterable<Chunk> | Iterable<Chunk>,
  given: AbortSignal | undefined,
): ReadableStream<Chunk> {
  const stop = new AbortController();
  const chunks = (async function* (): AsyncGenerator<Chunk> {
    yield* make(given ? AbortSignal.any([given, stop.signal]) : stop.signal);
  })();
  return new ReadableStream(
    {
      async pull(controller) {
        const next = await chunks.next();
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      },
      cancel() {
        stop.abort();
        chunks.return(undefined).catch(() => undefined);
      },
    },
    { highWaterMark: 0 },
  );
}
