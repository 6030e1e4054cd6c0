// Has Temporal run an agent now, and then on each working day: npx tsx examples/temporal-app/schedule.ts
import { Client, Connection, type ScheduleOptions } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';

const { connectionOptions, namespace } = loadClientConnectConfig();
const connection = await Connection.connect(connectionOptions);
const client = new Client({ connection, namespace });

const everyMorning = {
  // It stays at 8:00 in Berlin when the clocks change.
  spec: { calendars: [{ hour: 8, dayOfWeek: { start: 'MONDAY', end: 'FRIDAY' } }], timezone: 'Europe/Berlin' },
  // After an outage of the server, a run that is later than this is dropped.
  policies: { catchupWindow: '4 hours' },
  state: { triggerImmediately: true },
} satisfies Partial<ScheduleOptions>;

// A fresh session each time.
await client.schedule.create({
  ...everyMorning,
  scheduleId: 'morning-triage',
  action: {
    type: 'startWorkflow',
    workflowType: 'loopSession',
    taskQueue: 'longloop',
    // Without `once` the session stays open, and the Schedule skips every later run.
    args: [{ loop: 'triage', message: 'Review the open tickets.', context: { customer: 'c_17' }, once: true }],
  },
});

// A message to one session that lives on, and so knows what it did the day before.
await client.schedule.create({
  ...everyMorning,
  scheduleId: 'morning-reminder',
  action: { type: 'startWorkflow', workflowType: 'remindDesk', taskQueue: 'tickets', args: ['c_17', 'What is new?'] },
});

console.log('Created the Schedules morning-triage and morning-reminder.');
await connection.close();
