// What the action `read` may show. Every field is copied by name, so that nothing new in the log gets out by default.

import type { Status } from '../client/read/status.js';
import type { WatchEvent } from '../client/read/watch.js';
import type { Citation } from '../messages/inference.js';
import type { Content, Json, Message, ToolCall } from '../messages/values.js';
import type { Failure, Pending, Reply, ResultStatus } from '../session/log/entries.js';
import { DELEGATE_UNFINISHED } from '../session/frozen/texts.js';
import type { LogEntry } from '../session/log/log-entry.js';
import type { WaitRequest, WaitStatus } from '../session/log/wait-entries.js';
import { publicFailure } from './errors.js';
import { linked } from './links.js';

export type PublicRequest = Pick<
  Pending,
  'id' | 'kind' | 'tool' | 'arguments' | 'input' | 'question' | 'choices' | 'since' | 'expiresAt' | 'truncated'
> & {
  /** Set if the request is for the files of a workspace, so that it has a diff. */
  readonly hasDiff?: true;
};
type PublicCitation = Omit<Citation, 'raw'>;
type ReplyFields = Pick<Reply, 'outcome' | 'limit' | 'error' | 'text' | 'output' | 'usage' | 'cutOff'> & {
  readonly citations?: readonly PublicCitation[];
};

/** A session's status without its context, labels and policy. */
export interface PublicStatus
  extends
    Pick<Status, 'state' | 'loop' | 'mode' | 'usage' | 'exchange' | 'queued' | 'length'>,
    Pick<Status, 'startedAt' | 'activeAt' | 'lastReply' | 'stalledSince'> {
  readonly pending: readonly PublicRequest[];
  readonly waits: readonly Pick<WaitStatus, 'id' | 'kind' | 'tool' | 'since' | 'until' | 'background'>[];
}

interface Outcome {
  readonly tool: string;
  readonly status: ResultStatus;
  readonly text: string;
  readonly attachments?: readonly Content[];
}

/** An event that comes from the log. `call` is an index into the calls of the latest turn, or negative in the background. */
type LoggedEvent =
  | { readonly type: 'message'; readonly id: string; readonly parts: readonly Content[] }
  | { readonly type: 'imported'; readonly role: 'user' | 'assistant'; readonly parts: readonly Content[] }
  | { readonly type: 'exchange' | 'taken'; readonly id: string }
  | {
      readonly type: 'turn';
      readonly text: string;
      readonly calls: readonly Pick<ToolCall, 'id' | 'name' | 'arguments'>[];
      readonly citations?: readonly PublicCitation[];
    }
  | ({ readonly type: 'result'; readonly call: number } & Outcome)
  | ({ readonly type: 'late_result' } & Outcome)
  | ({ readonly type: 'request'; readonly call: number } & Omit<PublicRequest, 'arguments'>)
  | {
      readonly type: 'delegate';
      readonly call: number;
      readonly pending: readonly PublicRequest[];
      readonly blocked: boolean;
    }
  | {
      readonly type: 'wait';
      readonly call: number;
      readonly id: string;
      readonly tool: string;
      readonly kind: WaitRequest['kind'];
    }
  | { readonly type: 'resolved'; readonly id: string; readonly approved?: boolean; readonly arguments?: string }
  | ({ readonly type: 'reply'; readonly ids: readonly string[]; readonly output?: Json } & ReplyFields)
  | { readonly type: 'resumed' | 'blocked' | 'unblocked' | 'erased' };

export type StoredEvent = LoggedEvent & { readonly offset: number; readonly time: number };

/** One event of `GET /sessions/:id/events`. Later releases may add types. */
export type SessionEvent =
  | StoredEvent
  | { readonly type: 'text' | 'reasoning'; readonly text: string }
  | { readonly type: 'reset' | 'closed' }
  | { readonly type: 'retry'; readonly attempt: number }
  | { readonly type: 'error'; readonly error: Failure };

export function publicStatus(status: Status): PublicStatus {
  const { state, loop, mode, usage, exchange, queued, length, startedAt, activeAt, lastReply, stalledSince } = status;
  const pending = status.pending.map(publicRequest);
  const waits = status.waits.map(({ id, kind, tool, since, until, background }) => {
    return { id, kind, tool, since, until, background };
  });
  const times = { startedAt, activeAt, stalledSince };
  return { state, loop, mode, pending, waits, usage, exchange, queued, length, lastReply, ...times };
}

export function publicRequest(request: Pending): PublicRequest {
  const { id, kind, tool, input, question, choices, since, expiresAt, truncated } = request;
  const shown = { id, kind, tool, arguments: request.arguments, input, question, choices, since, expiresAt, truncated };
  return { ...shown, ...(request.workspace && { hasDiff: true }) };
}

function publicCitations(citations: readonly Citation[] | undefined): PublicCitation[] | undefined {
  return citations?.map(({ url, title, quote, start, end }) => ({ url, title, quote, start, end }));
}

export function publicReply<Output>(reply: Omit<Reply<Output>, 'id'>): ReplyFields & { readonly output?: Output } {
  const { outcome, limit, error, text, output, usage, cutOff, citations } = reply;
  const failure = error && publicFailure(error);
  return { outcome, limit, error: failure, text, output, usage, cutOff, citations: publicCitations(citations) };
}

export function partsOf(message: Message): readonly Content[] {
  if ('parts' in message) return message.parts;
  const text = 'turn' in message ? message.turn.text : 'text' in message ? message.text : message.content;
  return text === '' ? [] : [{ type: 'text', text }];
}

/** A failed delegate's result quotes its error, for the parent's model. The wording is frozen, so we can go by it. */
const DELEGATE_FAILED = DELEGATE_UNFINISHED('failed', undefined, '');

function outcomeOf({ tool, status, message, attachments }: LogEntry & { type: 'result' | 'late_result' }): Outcome {
  const text = message.role === 'tool' ? message.content : '';
  const quotesError = status === 'failed' && text.startsWith(DELEGATE_FAILED.replace(').', ':'));
  return { tool, status, text: quotesError ? DELEGATE_FAILED : text, attachments };
}

function loggedEvent(entry: LogEntry): LoggedEvent | undefined {
  switch (entry.type) {
    case 'message':
      return { type: 'message', id: entry.id, parts: partsOf(entry.message) };
    case 'imported': {
      const { role } = entry.message;
      return role === 'user' || role === 'assistant'
        ? { type: 'imported', role, parts: partsOf(entry.message) }
        : undefined;
    }
    case 'exchange':
    case 'taken':
      return { type: entry.type, id: entry.id };
    case 'turn': {
      const calls = entry.turn.calls.map(({ id, name, arguments: text }, index) => {
        return { id, name, arguments: entry.shownArguments?.[index] ?? text };
      });
      return { type: 'turn', text: entry.turn.text, calls, citations: publicCitations(entry.citations) };
    }
    case 'result':
      return { type: 'result', call: entry.call, ...outcomeOf(entry) };
    case 'late_result':
      return { type: 'late_result', ...outcomeOf(entry) };
    case 'approval_requested':
      return {
        type: 'request',
        kind: 'approval',
        call: entry.call,
        id: entry.id,
        tool: entry.tool,
        input: entry.input,
        ...(entry.workspace && { hasDiff: true }),
      };
    case 'held':
      return { type: 'request', kind: 'unknown_outcome', call: entry.call, id: entry.id, tool: entry.tool };
    case 'waiting': {
      const { call, id, tool, wait } = entry;
      if (wait.kind !== 'question') return { type: 'wait', kind: wait.kind, call, id, tool };
      return { type: 'request', kind: 'question', call, id, tool, question: wait.question, choices: wait.choices };
    }
    case 'delegate_report':
      return { type: 'delegate', call: entry.call, pending: entry.pending.map(publicRequest), blocked: !!entry.drift };
    case 'decision': {
      // An edit of a delegate's call is checked in the delegate, so this log has it only as it was given.
      const edit = entry.edited === undefined ? undefined : (entry.told ?? entry.arguments);
      return { type: 'resolved', id: entry.id, approved: entry.approved, arguments: edit };
    }
    case 'settled':
    case 'approval_withdrawn':
    case 'wait_ended':
      return { type: 'resolved', id: entry.id };
    case 'reply':
      return { type: 'reply', ids: entry.ids, ...publicReply(entry) };
    case 'adopted':
      return { type: 'unblocked' };
    case 'resumed':
    case 'erased':
    case 'blocked':
    case 'unblocked':
      return { type: entry.type };
    default:
      return undefined;
  }
}

export function storedEvent(entry: LogEntry, links: string): StoredEvent | undefined {
  const logged = loggedEvent(linked(entry, links));
  return logged && { ...logged, offset: entry.offset, time: entry.time };
}

/** Undefined for an event that a reader may not see. `links` is the path before an attachment's id. */
export function publicEvent(event: WatchEvent, links: string): SessionEvent | undefined {
  if (event.type === 'reset') return { type: 'reset' };
  if (event.type === 'retry') return { type: 'retry', attempt: event.attempt };
  if (event.type === 'entry') return storedEvent(event.entry, links);
  const { progress } = event;
  if (progress.type === 'reasoning') return { type: 'reasoning', text: progress.text };
  return progress.type === 'text' || progress.type === 'refusal' ? { type: 'text', text: progress.text } : undefined;
}
