// Has Temporal run a session now and then every morning: npx tsx examples/temporal-app/schedule.ts
import { Client, Connection } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';

const { connectionOptions, namespace } = loadClientConnectConfig();
const connection = await Connection.connect(connectionOptions);
const client = new Client({ connection, namespace });

const { scheduleId } = await client.schedule.create({
  scheduleId: 'morning-triage',
  spec: { calendars: [{ hour: 8 }], timezone: 'UTC' },
  state: { triggerImmediately: true },
  action: {
    type: 'startWorkflow',
    workflowType: 'loopSession',
    taskQueue: 'longloop',
    // Without `once` the session stays open, and the Schedule skips every later run.
    args: [{ loop: 'triage', message: 'Review the open tickets.', context: { customer: 'c_17' }, once: true }],
  },
});
console.log(`Created the Schedule ${scheduleId}.`);
await connection.close();
