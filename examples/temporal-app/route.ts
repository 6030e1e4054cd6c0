// Runs the application's workflow for one ticket: npx tsx examples/temporal-app/route.ts 42
import { Client, Connection } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import type { routeTicket } from './workflows.js';

const [id = '42'] = process.argv.slice(2);
const { connectionOptions, namespace } = loadClientConnectConfig();
const connection = await Connection.connect(connectionOptions);
const client = new Client({ connection, namespace });

const options = { taskQueue: 'tickets', workflowId: `route-${id}` };
console.log(await client.workflow.execute<typeof routeTicket>('routeTicket', { ...options, args: [id] }));
await connection.close();
