import { z } from 'zod';
import type { Session } from '../../client/session.js';
import type { Status } from '../../client/read/status.js';
import { LongloopError } from '../../session/errors.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { describeError, HttpError, isNotFound } from '../errors.js';
import { eventStream, type Frame } from '../event-stream.js';
import { findLast } from '../../client/read/log-search.js';
import { GRANT_MS, wholeNumber, type Admitted, type Route, type Visit } from '../visit.js';
import { followExchange, type Target } from './follow.js';
import { readMessages } from './history.js';
import { chatBody, chatRequestOf, type Approval, type ChatRequest } from './request.js';

const LINK_REFUSAL = 'Invalid message: a new message must hold its files as base64 data URLs, and not as links.';

function chatStream(visit: Visit, { session, access }: Admitted, status: Status, target: Target): Response {
  async function* frames(left: AbortSignal): AsyncGenerator<Frame> {
    // `useChat` does not reconnect by itself, so we ask `authorize` again while the stream stays open.
    const revoked = new AbortController();
    const review = setInterval(() => {
      visit.permit(access).catch((error: unknown) => {
        revoked.abort(error);
      });
    }, GRANT_MS).unref();
    const showing = { retriedText: visit.settings.retriedText, links: visit.linksOf(session) };
    const stop = AbortSignal.any([left, revoked.signal]);
    try {
      for await (const data of followExchange(session, status, target, showing, stop)) {
        revoked.signal.throwIfAborted();
        yield { data };
      }
      yield { data: '[DONE]' };
    } finally {
      clearInterval(review);
    }
  }
  return eventStream(frames, {
    signal: visit.request.signal,
    headers: { 'x-vercel-ai-ui-message-stream': 'v1' },
    onError: (error) => ({
      data: { type: 'error', errorText: describeError(error, visit.settings.onError).error.message },
    }),
  });
}

async function send(visit: Visit, admitted: Admitted, request: ChatRequest & { action: 'send' }): Promise<Response> {
  const { session, grant } = admitted;
  const { id, content, isRetry } = request;
  if (content !== undefined) await session.send(content, { id, actor: grant.actor, watch: true });
  let status = await session.status();
  let later = 0;
  const start = await findLast(session, status.length, (entry) => {
    if (entry.type === 'exchange' && entry.id !== id) later += 1;
    return (entry.type === 'exchange' || entry.type === 'message') && entry.id === id;
  });
  if (content === undefined && !start) throw new HttpError(400, 'invalid_input', LINK_REFUSAL);
  // The log cannot be rewritten, so `regenerate` continues an exchange that failed, and repeats any other answer.
  if (isRetry && later === 0 && status.state === 'idle' && status.lastReply?.outcome === 'failed') {
    status = await session.resume({ actor: grant.actor });
  }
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

/** A chat exists in the browser before its first message starts the session. */
function statusIfStarted(session: Session): Promise<Status | undefined> {
  return session.status().catch((error: unknown) => {
    if (isNotFound(error)) return undefined;
    throw error;
  });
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
      const { limit } = visit.query(z.object({ limit: wholeNumber.pipe(z.int().min(1).max(1_000)).default(100) }));
      const status = await statusIfStarted(session);
      return status ? readMessages(session, status.length, limit, visit.linksOf(session)) : [];
    },
  },
];
