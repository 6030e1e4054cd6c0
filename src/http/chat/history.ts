import type { Session } from '../../client/session.js';
import { findLast } from '../../client/read/log-search.js';
import { publicEvent } from '../public-view.js';
import { Answer, answerId } from './answer.js';
import { uiPartOf, type Chunk, type ToolPart, type UiMessage } from './protocol.js';

/** Reads the newest `limit` user messages and their answers, in the form that `useChat` takes as `messages`. */
export async function readMessages(
  session: Session,
  length: number,
  limit: number,
  links: string,
): Promise<UiMessage[]> {
  let seen = 0;
  const first = await findLast(
    session,
    length,
    ({ type }) => ['message', 'imported'].includes(type) && ++seen === limit,
  );

  const messages: UiMessage[] = [];
  const queued = new Map<string, UiMessage>();
  let open: { answer: Answer; message: UiMessage } | undefined;
  for await (const entry of session.log({ from: first?.offset ?? 0, to: length })) {
    const event = publicEvent({ type: 'entry', entry }, links);
    if (event?.type === 'imported') {
      messages.push({ id: `imported-${event.offset}`, role: event.role, parts: event.parts.map(uiPartOf) });
    } else if (event?.type === 'message') {
      queued.set(event.id, { id: event.id, role: 'user', parts: event.parts.map(uiPartOf) });
    } else if (event?.type === 'exchange' || event?.type === 'taken') {
      // A steering message stands before the answer that it changed.
      const message = queued.get(event.id);
      if (message) messages.splice(event.type === 'taken' && open ? -1 : messages.length, 0, message);
      queued.delete(event.id);
      if (event.type === 'taken') continue;
      open = { answer: new Answer('hold'), message: { id: answerId(event.id), role: 'assistant', parts: [] } };
      messages.push(open.message);
    } else if (event && open) {
      for (const chunk of open.answer.add(event)) applyChunk(open.message, chunk);
    }
  }
  return [...messages.filter(({ parts }) => parts.length > 0), ...queued.values()];
}

/** Does to a message what the SDK's client does with a chunk. */
function applyChunk(message: UiMessage, chunk: Chunk): void {
  const { parts } = message;
  if ('toolCallId' in chunk) {
    const { toolCallId } = chunk;
    const part = parts.findLast((other): other is ToolPart => 'toolCallId' in other && other.toolCallId === toolCallId);
    if (part) Object.assign(part, toolChanges(part, chunk));
    else if (chunk.type === 'tool-input-available') {
      const { toolName, input } = chunk;
      parts.push({ type: `tool-${toolName}`, toolCallId, state: 'input-available', input, providerExecuted: true });
    }
  } else if (chunk.type === 'data-request') {
    const index = parts.findIndex((part) => 'id' in part && part.id === chunk.id);
    parts[index < 0 ? parts.length : index] = chunk;
  } else if (chunk.type === 'file' || chunk.type === 'source-url') parts.push(chunk);
  else if (chunk.type === 'start-step') parts.push({ type: 'step-start' });
  else if (chunk.type === 'text-delta') parts.push({ type: 'text', text: chunk.delta });
  else if (chunk.type === 'message-metadata') message.metadata = chunk.messageMetadata;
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
