import { Client, Connection } from '@temporalio/client';
import { SessionClient } from 'longloop';
import { createHandler } from 'longloop/http';

const connection = Connection.lazy({ address: process.env.TEMPORAL_ADDRESS ?? '127.0.0.1:7233' });

const handler = createHandler({
  sessions: new SessionClient(new Client({ connection })),
  basePath: '/api',
  // Here a chat belongs to whoever has its random address. In your application, check that it is the signed-in user's.
  authorize: (_request, { action, sessionId = '' }) =>
    /^chat-[0-9a-f-]{36}$/.test(sessionId) &&
    ['read', 'send', 'decide', 'interrupt'].includes(action) && { actor: 'customer', loop: 'shop' },
});

export { handler as GET, handler as POST };
