import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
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

test('the kit works under node:test, prints nothing of its own, and lets the process end', async () => {
  const file = fileURLToPath(new URL('under-node-test.mjs', import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['--test-reporter=tap', file], {
    env: process.env,
  });
  expect(stdout).toMatch(/^# pass 2\n# fail 0$/m);
  expect(stderr).toBe('');
}, 400_000);
