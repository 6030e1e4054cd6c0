import { once } from 'node:events';
import { Client, Connection } from '@temporalio/client';
import pMap from 'p-map';
import { z } from 'zod';
import { SessionClient } from '../../src/index.js';
import { range } from '../harness/lists.js';

// A process that sends events to one session. It says when it is connected, and begins when it is told to.

const senderSettings = z.strictObject({
  address: z.string(),
  session: z.string(),
  event: z.string(),
  events: z.int(),
  atOnce: z.int(),
});
export type SenderSettings = z.infer<typeof senderSettings>;

const { address, session, event, events, atOnce } = senderSettings.parse(JSON.parse(process.argv[2] ?? ''));
const client = new Client({ connection: await Connection.connect({ address }) });
const sessions = new SessionClient(client, { timeoutMs: 60_000 });
process.on('disconnect', () => process.exit(1));
process.send?.('ready');
await once(process, 'message');
await pMap(range(events), (payload) => sessions.session(session).notify({ event, payload }), { concurrency: atOnce });
process.exit();
