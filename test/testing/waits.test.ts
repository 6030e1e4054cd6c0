import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { waitFor } from '../../src/index.js';
import { createTestEnvironment, type TestEnvironment } from '../../src/testing/index.js';
import { ADDRESS, callsThenEchoes, loopOf, toolOf, WORKFLOW_BUNDLE } from '../support/world.js';

const nap = toolOf('nap', () => waitFor({ time: '3 days' }), {
  onWake: (_: any, { reason }: any) => `woke: ${reason}`,
});
const sleeper = loopOf({
  name: 'sleeper',
  description: 'Sleeps.',
  tools: [nap],
  script: callsThenEchoes({ name: 'nap' }),
});
const boss = loopOf({
  name: 'boss',
  delegates: [sleeper],
  script: callsThenEchoes({ name: 'sleeper', arguments: { task: 'Sleep' } }),
});

let environment: TestEnvironment;
beforeAll(async () => {
  const worker = { workflowBundle: WORKFLOW_BUNDLE };
  environment = await createTestEnvironment({ address: ADDRESS, loops: [sleeper, boss], worker });
});
afterAll(() => environment.close());

test.concurrent.each(['sleeper', 'boss'])('the clock of %s is moved up to a wait and then past it', async (loop) => {
  const session = environment.sessions.session(randomUUID(), { loop });
  const asking = session.ask('Go');
  const wait = await environment.nextWait(session);
  expect(wait).toMatchObject({ kind: 'time', tool: 'nap' });
  expect(wait.session === session.id).toBe(loop === 'sleeper');

  await environment.advanceClock(session, '2 days');
  expect((await environment.sessions.session(wait.session).status()).waits).toHaveLength(1);
  await environment.advanceClock(session, '1 day');
  expect((await asking).text).toContain('woke: time');
  await expect(environment.advanceClock(session, 'soon')).rejects.toMatchObject({ code: 'invalid_input' });
});

test('closing an environment ends the waits for replies that are still open', async () => {
  const worker = { workflowBundle: WORKFLOW_BUNDLE };
  const own = await createTestEnvironment({ address: ADDRESS, loops: [sleeper], worker });
  const session = own.sessions.session(randomUUID(), { loop: 'sleeper' });
  const asking = session.ask('Go').catch((error) => error);
  await own.nextWait(session);
  // This poll waits for the run to close, so only its cancellation can end it.
  const { runId } = await own.client.workflow.getHandle(session.id).describe();
  const request = { namespace: 'default', execution: { workflowId: session.id, runId }, historyEventFilterType: 2 };
  const polling = own.client.workflowService.getWorkflowExecutionHistory({ ...request, waitNewEvent: true });
  const ended = polling.catch((error) => error);

  await own.close();
  expect(await ended).toMatchObject({ details: 'The connection was closed.' });
  expect((await asking).message).toMatch(/shut down/);
});
