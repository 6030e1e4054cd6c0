import { z } from 'zod';
import { exchangeCount, readHistory } from './history.js';
import { publicEvent, publicReply, publicStatus } from './public-view.js';
import { wholeNumber, type Route } from './visit.js';
import { watchStream } from './watch-stream.js';

export const READ_ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/sessions/:id',
    async serve(visit) {
      const { session } = await visit.admit('read');
      return publicStatus(await session.status());
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/replies/:messageId',
    async serve(visit) {
      const { session } = await visit.admit('read');
      const reply = await session.replyIfAny(visit.param('messageId'));
      return reply ? { id: reply.id, ...publicReply(reply) } : new Response(null, { status: 204 });
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/history',
    async serve(visit) {
      const { session } = await visit.admit('read');
      const range = z.strictObject({ from: wholeNumber.optional(), to: wholeNumber.optional(), limit: exchangeCount });
      return readHistory(session, visit.query(range), visit.linksOf(session));
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/events',
    async serve(visit) {
      const admitted = await visit.admit('read');
      return watchStream(visit, admitted, (event) => publicEvent(event, visit.linksOf(admitted.session)));
    },
  },
];
