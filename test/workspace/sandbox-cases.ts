import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { bash } from '../../src/workspace/tools/bash.js';
import * as sandboxes from '../../src/workspace/index.js';
import { until } from '../server/probes.js';
import { scratch, sessionFiles } from './support.js';

/** What every sandbox of ours must pass. */
export function sandboxCases(kind: 'bubblewrap' | 'unconfined' | 'virtualShell'): void {
  describe(kind, () => {
    for (const { name, run } of sandboxes.sandboxConformance(sandboxes[kind]())) test(name, run);

    test('a command dies with a worker that is killed', async () => {
      const dir = scratch();
      const program = `
        const { ${kind} } = await import(${JSON.stringify(resolve('dist/src/workspace/index.js'))});
        const argv = ['bash', '-c', 'tick() { while true; do echo tick >> ticks; sleep 0.02; done; }; tick & tick'];
        ${kind}().spawn({ argv, dir: process.argv[1], writable: true, mounts: [], env: {}, signal: new AbortController().signal }).stdin.end();`;
      const worker = spawn(process.execPath, ['--input-type=module', '-e', program, dir], { stdio: 'inherit' });
      const ticks = join(dir, 'ticks');
      await until(() => existsSync(ticks));
      worker.kill('SIGKILL');
      await once(worker, 'exit');
      await until(
        async () => readFileSync(ticks, 'utf8') === (await sleep(500).then(() => readFileSync(ticks, 'utf8'))),
        20_000,
      );
    });

    test('the bash tool joins the outputs, takes a long command, and keeps what a failing one wrote', async () => {
      const files = await sessionFiles(() => undefined, { sandbox: sandboxes[kind]() });
      const command = `cat > long <<'END'\n  é ${'x'.repeat(200_000)}\nEND\necho "one é"; echo two >&2; exit 4`;
      const { value } = await files.write((workspace) => bash({ command }, workspace, 600_000));
      expect(value).toBe('one é\ntwo\n[Exit code 4]');
      expect(String(await (await files.tree()).read('long'))).toBe(`  é ${'x'.repeat(200_000)}\n`);
    });

    test('a link that a command makes by an absolute path leads to its file', async () => {
      const files = await sessionFiles(() => undefined, { sandbox: sandboxes[kind]() });
      const command = 'echo text > a; mkdir d; ln -s "$PWD/a" d/link; cat d/link';
      const { value } = await files.write((workspace) => bash({ command }, workspace, 600_000));
      expect(value).toBe('text');
      expect(String(await files.read((workspace) => workspace.read('d/link')))).toBe('text\n');
    });

    test('a command can give bytes that are not text', async () => {
      const bytes = Buffer.from([0, 255, 200, 10, 195, 169]);
      const files = await sessionFiles(() => undefined, { sandbox: sandboxes[kind]() });
      const { value } = await files.write(async (workspace) => {
        await workspace.write('bytes', bytes);
        return (await workspace.exec(['cat', 'bytes', '-'], { stdin: bytes })).stdout;
      });
      expect([...value]).toEqual([...bytes, ...bytes]);
    });
  });
}
