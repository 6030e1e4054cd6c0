import { expect, test } from '@jest/globals';
import { crashTest } from '../../src/testing/index.js';
import { WORKFLOW_BUNDLE } from '../support/world.js';
import { ask, bash, coder } from '../workspace/agent.js';

test('crashTest finds the same files wherever the worker is lost', async () => {
  const report = await crashTest(
    () => ({
      loops: [coder()],
      scenario: (sessions) => ask(sessions.session('s', { loop: 'agent' }), bash('echo once >> log; cat log')),
    }),
    { timeoutMs: 120_000, worker: { workflowBundle: WORKFLOW_BUNDLE } },
  );
  expect(report.runs.map(({ loss }) => loss)).toEqual(
    expect.arrayContaining(['after s: setUp', 'after s: bash (turn 1, call 1)']),
  );
  expect(Object.keys(report.clean.files!.s)).toEqual(['log']);
  for (const run of report.runs) expect([run.files, run.unknownOutcomes]).toEqual([report.clean.files, []]);
}, 300_000);
