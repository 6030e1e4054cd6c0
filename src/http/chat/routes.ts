import { z } from 'zod';
import type { Status } from '../../client/read/status.js';
import { LongloopError } from '../../session/errors.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { answerStream } from '../answer-stream.js';
import { exchangeCount, readHistory, statusIfStarted } from '../history.js';
import { findLast } from '../../client/read/log-search.js';
import type { Admitted, Route, Visit } from '../visit.js';
import { Conversation } from './conversation.js';
import { deliver } from './deliver.js';
import { followExchange, type Target } from './follow.js';
import { chatBody, chatRequestOf, type Approval, type Said } from './request.js';

/** Streams an exchange. A caller that accepts only JSON is told where the exchange is, and follows it by itself. */
function chatStream(visit: Visit, { session, access }: Admitted, status: Status, target: Target): Response {
  if (visit.request.headers.get('accept') === 'application/json') return Response.json(target, { status: 202 });
  const showing = { retriedText: visit.settings.retriedText, links: visit.linksOf(session) };
  async function* chunks(stop: AbortSignal): AsyncGenerator {
    yield* followExchange(session, status, target, showing, stop);
    yield '[DONE]';
  }
  const headers = { 'x-vercel-ai-ui-message-stream': 'v1' };
  return answerStream(visit, access, chunks, ({ message }) => ({ type: 'error', errorText: message }), headers);
}

async function send(visit: Visit, admitted: Admitted, said: Said): Promise<Response> {
  const { session } = admitted;
  const id = await deliver(visit, admitted, said);
  const status = await session.status();
  const start = await findLast(
    session,
    status.length,
    (entry) => (entry.type === 'exchange' || entry.type === 'message') && entry.id === id,
  );
  // A queued message is followed from the exchange ahead of it, which may be waiting for a person.
  const isQueued = start?.type === 'message' && status.exchange !== undefined;
  const ahead = isQueued ? await findLast(session, start.offset, ({ type }) => type === 'exchange') : undefined;
  return chatStream(visit, admitted, status, { from: (ahead ?? start)?.offset ?? 0, messageId: id });
}

function requestIds(entry: LogEntry): string[] {
  if (entry.type === 'delegate_report') return entry.pending.map(({ id }) => id);
  return entry.type === 'approval_requested' ? [entry.id] : [];
}

async function decide(visit: Visit, admitted: Admitted, approvals: readonly Approval[]): Promise<Response> {
  const { session, grant } = admitted;
  const refusals = new Map<string, LongloopError>();
  for (const approval of approvals) {
    await session.decide({ ...approval, actor: grant.actor }).catch((error: unknown) => {
      // The request may have ended elsewhere. The others still count, and the stream shows what the log says.
      if (!(error instanceof LongloopError) || !['conflict', 'not_found'].includes(error.code)) throw error;
      refusals.set(approval.id, error);
    });
  }
  const answered = approvals.map(({ id }) => id);
  const status = await session.status();
  let isInside = false;
  const start = await findLast(session, status.length, (entry) => {
    isInside ||= requestIds(entry).some((id) => answered.includes(id));
    return isInside && entry.type === 'exchange';
  });
  for (const [id, refusal] of refusals) {
    // The log has no outcome to show for a request that it never held, or that is still open.
    if (!start || status.pending.some((request) => request.id === id)) throw refusal;
  }
  return chatStream(visit, admitted, status, { from: start?.offset ?? status.length, answered });
}

export const CHAT_ROUTES: readonly Route[] = [
  {
    method: 'POST',
    path: '/chat',
    async serve(visit) {
      const body = await visit.body(chatBody);
      const request = chatRequestOf(body);
      const admitted = await visit.admit(request.action, body.id);
      return request.action === 'send' ? send(visit, admitted, request) : decide(visit, admitted, request.approvals);
    },
  },
  {
    method: 'GET',
    path: '/chat/:id/stream',
    async serve(visit) {
      const admitted = await visit.admit('read');
      const { session } = admitted;
      const status = await statusIfStarted(session);
      if (!status || status.state === 'closed' || (status.exchange === undefined && status.queued === 0)) {
        return new Response(null, { status: 204 });
      }
      const type = status.exchange === undefined ? 'message' : 'exchange';
      const start = await findLast(session, status.length, (entry) => entry.type === type);
      return chatStream(visit, admitted, status, { from: start?.offset ?? 0 });
    },
  },
  {
    method: 'GET',
    path: '/chat/:id',
    async serve(visit) {
      const { session } = await visit.admit('read');
      const { limit } = visit.query(z.object({ limit: exchangeCount }));
      const { events } = await readHistory(session, { limit }, visit.linksOf(session));
      return new Conversation(events).messages().filter(({ parts }) => parts.length > 0);
    },
  },
];
