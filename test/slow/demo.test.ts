import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, expect, test } from '@jest/globals';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const temporary = mkdtempSync(join(tmpdir(), 'longloop-test-'));
afterAll(() => rmSync(temporary, { recursive: true, force: true }));

test('the demo runs, checks its claims and leaves nothing behind', async () => {
  const env = { ...process.env, TMPDIR: temporary };
  const { stdout } = await promisify(execFile)('npm', ['start', '--silent'], { cwd: ROOT, env });
  expect(stdout).toMatch(
    /scripted[^]*SIGKILL[^]*1 refund[^]*"model-a" → "model-b"[^]*rehearses 3[^]*changed in 0[^]*→ "Done[^]*adopts[^]*Checked/,
  );
  expect(stdout).toMatch(/>> CHANGES\.md[^]*SIGKILL[^]*is "# Changes\\n":[^]*is "# Changes\\n- Seal the kettle\.\\n":/);
  expect(stdout.split('\n').length).toBeLessThanOrEqual(34);
  expect(readdirSync(temporary).filter((name) => name.startsWith('longloop'))).toEqual([]);
  const pids = [...stdout.matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid));
  expect(pids).toHaveLength(3);
  for (const pid of pids) expect(() => process.kill(pid, 0)).toThrow('ESRCH');
}, 180_000);
