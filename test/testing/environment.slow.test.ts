import { describe, expect, test } from '@jest/globals';
import { createTestEnvironment } from '../../src/testing/index.js';
import { loopOf, WORKFLOW_BUNDLE } from '../support/world.js';

describe('createTestEnvironment', () => {
  test('runs a loop, deploys another, survives a bad one, and closes', async () => {
    const worker = { workflowBundle: WORKFLOW_BUNDLE, taskQueue: 'mine' };
    const environment = await createTestEnvironment({ loops: [loopOf({ script: () => 'Old.' })], worker });
    try {
      const session = environment.sessions.session('one', { loop: 'agent' });
      expect((await session.ask('Hi')).text).toBe('Old.');
      expect((await environment.client.workflow.getHandle('one').describe()).taskQueue).toBe('mine');

      await expect(environment.deploy({ loops: [] })).rejects.toMatchObject({ code: 'invalid_definition' });
      expect((await session.ask('Hi')).text).toBe('Old.');

      await environment.deploy({ loops: [loopOf({ system: 'Changed.', script: () => 'New.' })] });
      const drift = await session.ask('Hi', { id: 'last' }).catch((error) => error);
      expect(drift).toMatchObject({ code: 'drift', changes: [{ field: 'system' }] });
      await session.adopt({ fingerprint: drift.fingerprint });
      expect((await session.reply('last')).text).toBe('New.');
    } finally {
      await environment.close();
    }
    await environment.close();
    await expect(environment.deploy({ loops: [loopOf()] })).rejects.toThrow('The test environment is closed');
  });

  test.each([
    [{ taskQueue: 'mine' }, /taskQueue/],
    [{ worker: { namespace: 'mine' } }, /worker\.namespace.*set by the test kit/],
    [{ worker: { workflowBundle: WORKFLOW_BUNDLE, progressPaceMs: 1 } }, /progressPaceMs/],
  ])('refuses bad options (%#)', async (options, message) => {
    await expect(createTestEnvironment({ loops: [loopOf()], ...options } as any)).rejects.toThrow(message);
  });
});
