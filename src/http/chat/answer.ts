import type { Settings } from '../options.js';
import type { PublicRequest, SessionEvent } from '../public-view.js';
import { LiveProse } from './live-prose.js';
import { uiPartOf, type Chunk } from './protocol.js';

type EventOf<Type extends SessionEvent['type']> = SessionEvent & { type: Type };

/** A call that has no result yet, or a delegate's call that awaits approval. */
interface OpenCall {
  readonly toolCallId: string;
  readonly toolName: string;
  input: unknown;
  /** The requests that it waits on: its own, or its delegate's. */
  requests: readonly string[];
}

const FINISH_REASON = { answered: 'stop', interrupted: 'stop', limit: 'length', refused: 'content-filter' } as const;

export function answerId(exchange: string): string {
  return `answer-${exchange}`;
}

export function jsonOrText(text: string): unknown {
  try {
    // A result such as `007` or a long number is text that only looks like JSON.
    return /^\s*[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/** A provider's own ids may repeat from turn to turn. */
export function callId(turnOffset: number, index: number): string {
  return `call-${turnOffset}-${index}`;
}

function inputChunk({ toolCallId, toolName, input }: OpenCall): Chunk {
  return { type: 'tool-input-available', toolCallId, toolName, input, providerExecuted: true };
}

/** Turns the events of one exchange into the chunks of one assistant message. */
export class Answer {
  readonly #retriedText: Settings['retriedText'];
  readonly #prose = { reasoning: new LiveProse('reasoning'), text: new LiveProse('text') };
  /** A step is `split` once a delegate's requests have followed it. Its calls' input can then no longer be sent again. */
  #step: 'none' | 'drafting' | 'stored' | 'split' = 'none';
  #lastText = '';
  readonly #calls = new Map<number, OpenCall>();
  /** By the request's id. */
  readonly #delegateCalls = new Map<string, OpenCall>();
  /** Questions and unknown outcomes, for which the protocol has no part of its own. */
  readonly #otherRequests = new Map<string, object>();
  /** A delegate's report may still list a request that has just been answered. */
  readonly #answered = new Set<string>();

  constructor(retriedText: Settings['retriedText']) {
    this.#retriedText = retriedText;
  }

  /** Says which of the open calls wait for a person. */
  get waiting(): 'none' | 'some' | 'all' {
    const count = [...this.#calls.values()].filter(({ requests }) => requests.length > 0).length;
    return count === 0 ? 'none' : count === this.#calls.size ? 'all' : 'some';
  }

  *add(event: SessionEvent): Generator<Chunk> {
    switch (event.type) {
      case 'text':
      case 'reasoning':
        if (this.#retriedText === 'hold') return;
        yield* this.#beginStep();
        yield* this.#prose[event.type].add(event.text);
        return;
      case 'reset':
        yield* this.#reset();
        return;
      case 'turn':
        yield* this.#turn(event);
        return;
      case 'request':
        yield* this.#request(event);
        return;
      case 'delegate':
        yield* this.#delegate(event.call, event.pending);
        return;
      case 'resolved':
        yield* this.#resolved(event);
        return;
      case 'result':
        yield* this.#result(event);
        return;
      case 'reply':
        yield* this.#reply(event);
        return;
      default:
        return;
    }
  }

  *#beginStep(): Generator<Chunk> {
    if (this.#step === 'stored' || this.#step === 'split') yield { type: 'finish-step' };
    if (this.#step !== 'drafting') yield { type: 'start-step' };
    this.#step = 'drafting';
  }

  *#endProse(): Generator<Chunk> {
    for (const prose of Object.values(this.#prose)) yield* prose.end();
  }

  *#reset(): Generator<Chunk> {
    if (this.#step !== 'drafting') return;
    if (this.#retriedText === 'reset') yield { type: 'reset-step' };
    for (const prose of Object.values(this.#prose)) prose[this.#retriedText === 'reset' ? 'forget' : 'retry']();
  }

  *#turn({ offset, text, calls, citations = [] }: EventOf<'turn'>): Generator<Chunk> {
    yield* this.#beginStep();
    // The stored text is the truth, and whatever of it was streamed is not sent again.
    this.#prose.text.retry();
    yield* this.#prose.text.add(text);
    yield* this.#endProse();
    [this.#step, this.#lastText] = ['stored', text];
    for (const [index, { url, title }] of citations.entries()) {
      if (url !== undefined) yield { type: 'source-url', sourceId: `source-${offset}-${index}`, url, title };
    }
    this.#calls.clear();
    for (const [index, { name, arguments: input }] of calls.entries()) {
      const call = { toolCallId: callId(offset, index), toolName: name, input: jsonOrText(input), requests: [] };
      this.#calls.set(index, call);
      yield inputChunk(call);
    }
  }

  *#request(request: EventOf<'request'>): Generator<Chunk> {
    const call = this.#calls.get(request.call);
    if (!call) return;
    call.requests = [request.id];
    // An approval shows what will really run. Another request takes the part out of `approval-responded`, in which
    // `useChat` would send the approval again and again.
    call.input = request.input ?? call.input;
    if (this.#step !== 'split') yield inputChunk(call);
    if (request.kind !== 'approval') yield this.#otherRequest(request);
    else yield { type: 'tool-approval-request', toolCallId: call.toolCallId, approvalId: request.id };
  }

  #otherRequest({ id, kind, tool, question, choices }: Omit<PublicRequest, 'arguments'>): Chunk {
    const data = { id, kind, tool, question, choices };
    this.#otherRequests.set(id, data);
    return { type: 'data-request', id, data: { ...data, open: true } };
  }

  /** A delegate's requests get a step of their own, since `useChat` sends approvals only if their whole step is answered. */
  *#delegate(index: number, pending: readonly PublicRequest[]): Generator<Chunk> {
    const call = this.#calls.get(index);
    if (!call) return;
    const ids = pending.map(({ id }) => id);
    for (const id of call.requests.filter((known) => !ids.includes(known))) yield* this.#resolved({ id });
    const added = pending.filter(({ id }) => !call.requests.includes(id) && !this.#answered.has(id));
    call.requests = ids.filter((id) => !this.#answered.has(id));
    if (added.length > 0 && this.#step !== 'split') {
      yield* this.#beginStep();
      this.#step = 'split';
    }
    for (const request of added) {
      if (request.kind !== 'approval') {
        yield this.#otherRequest(request);
        continue;
      }
      const input = request.input ?? jsonOrText(request.arguments);
      const inner = { toolCallId: `request-${request.id}`, toolName: request.tool, input, requests: [] };
      this.#delegateCalls.set(request.id, inner);
      yield inputChunk(inner);
      yield { type: 'tool-approval-request', toolCallId: inner.toolCallId, approvalId: request.id };
    }
  }

  *#resolved({
    id,
    approved,
    arguments: edit,
  }: Pick<EventOf<'resolved'>, 'id' | 'approved' | 'arguments'>): Generator<Chunk> {
    this.#answered.add(id);
    const [other, inner] = [this.#otherRequests.get(id), this.#delegateCalls.get(id)];
    const call = [...this.#calls.values()].find(({ requests }) => requests.includes(id));
    if (call) call.requests = call.requests.filter((request) => request !== id);
    this.#otherRequests.delete(id);
    this.#delegateCalls.delete(id);

    if (other) {
      yield { type: 'data-request', id, data: { ...other, open: false } };
    } else if (inner) {
      // The call's result is in the delegate's log, which is not this reader's to see.
      const { toolCallId } = inner;
      if (approved === undefined) yield { type: 'tool-output-error', toolCallId, errorText: 'The request has ended.' };
      else if (approved) yield { type: 'tool-output-available', toolCallId, output: 'Approved.' };
      else yield { type: 'tool-output-denied', toolCallId };
    } else if (call && approved !== false && this.#step !== 'split') {
      if (edit !== undefined) call.input = jsonOrText(edit);
      yield inputChunk(call);
    }
  }

  *#result({ call: index, status, text, attachments = [] }: EventOf<'result'>): Generator<Chunk> {
    const call = this.#calls.get(index);
    if (!call) return;
    for (const id of call.requests) {
      // A question in the background stays open after its call has a result.
      if (this.#delegateCalls.has(id) || status !== 'ok') yield* this.#resolved({ id });
    }
    this.#calls.delete(index);
    const { toolCallId } = call;
    if (status === 'ok') yield { type: 'tool-output-available', toolCallId, output: jsonOrText(text) };
    else if (status === 'denied') yield { type: 'tool-output-denied', toolCallId };
    else yield { type: 'tool-output-error', toolCallId, errorText: text };
    for (const part of attachments.map(uiPartOf)) {
      if (part.type === 'file') yield { type: 'file', mediaType: part.mediaType, url: part.url };
    }
  }

  *#reply({ outcome, output, error, text, limit }: EventOf<'reply'>): Generator<Chunk> {
    // A refusal by a check has a text that no turn holds.
    if (outcome === 'refused' && text !== '' && this.#lastText === '') {
      yield* this.#beginStep();
      yield* this.#prose.text.add(text);
    }
    yield* this.#endProse();
    yield { type: 'message-metadata', messageMetadata: { outcome, limit, output } };
    if (outcome === 'failed') yield { type: 'error', errorText: error?.message ?? 'The exchange failed.' };
    else yield* this.finish(FINISH_REASON[outcome]);
  }

  *finish(finishReason: Extract<Chunk, { type: 'finish' }>['finishReason']): Generator<Chunk> {
    if (this.#step !== 'none') yield { type: 'finish-step' };
    yield { type: 'finish', finishReason };
  }
}
