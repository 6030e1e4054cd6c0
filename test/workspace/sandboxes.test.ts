import { expect, test } from '@jest/globals';
import { exec } from '../../src/workspace/exec.js';
import { sandboxConformance, unconfined } from '../../src/workspace/index.js';
import { sandboxCases } from './sandbox-cases.js';
import { NEVER, scratch } from './support.js';

sandboxCases('unconfined');

test('long output keeps its head and its tail', async () => {
  const place = { dir: scratch(), writable: true, mounts: [], signal: NEVER };
  const { stdout, truncated } = await exec(unconfined(), place, ['seq', '1000000'], { maxOutputBytes: 16 });
  expect(String(stdout)).toBe('1\n2\n3\n4\n\n[… cut here: the whole output is 6888896 bytes …]\n1000000\n');
  expect(truncated).toBe(true);
});

test('the conformance suite fails a sandbox that claims more than it does', async () => {
  const checks = sandboxConformance({ ...unconfined(), confined: true, network: false });
  for (const part of ['hides', 'reader', 'loopback'])
    await expect(checks.find(({ name }) => name.includes(part))!.run()).rejects.toThrow();
});
