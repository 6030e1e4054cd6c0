/**
 * A coding agent fixes a failing test, loses two workers on the way, and pushes exactly the diff that was approved.
 * It needs Linux, git and bubblewrap, and no key.
 *
 *   npx tsx examples/coding-agent/main.ts
 */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Pending } from 'longloop';
import { openStage, type WorkerProcess } from '../demo/stage.js';

const repository = mkdtempSync(join(tmpdir(), 'longloop-repository-'));
process.once('exit', () => {
  rmSync(repository, { recursive: true, force: true });
});
const git = (...args: string[]): string =>
  execFileSync('git', ['-c', 'user.name=A', '-c', 'user.email=a@example.com', ...args], {
    cwd: repository,
    encoding: 'utf8',
  }).trim();
writeFileSync(join(repository, 'total.sh'), 'sum=0\nfor n in "$@"; do sum=$n; done\necho $sum\n');
writeFileSync(
  join(repository, 'test.sh'),
  '[ "$(sh total.sh 1 2 3)" = 6 ] && echo passed || { echo failed; exit 1; }\n',
);
writeFileSync(join(repository, 'CHANGES.md'), '# Changes\n');
git('init', '--initial-branch=main');
git('add', '.');
git('commit', '--message', 'Add totals');

const stage = await openStage();
const start = (): Promise<WorkerProcess> =>
  stage.startWorker({ PATH: process.env.PATH ?? '' }, fileURLToPath(new URL('scripted.ts', import.meta.url)));
let worker = await start();
async function replaceWorker(when: string): Promise<void> {
  await worker.stop('SIGKILL');
  console.log(`\nThe worker is killed ${when}. Another one starts, with an empty disk.\n`);
  worker = await start();
}

const context = { repository, base: git('rev-parse', 'HEAD'), branch: 'agent/fix-total' };
const session = stage.sessions.session('fix-total', { loop: 'coder', context });
const { id } = await session.send('The test fails. Please fix it.');

/** Prints the results of calls until `count` have come. */
let [offset, results] = [0, 0];
async function showResults(count: number): Promise<void> {
  while (results < count) {
    await sleep(100);
    for await (const entry of session.log({ from: offset })) {
      offset = entry.offset + 1;
      if (entry.type === 'reply' && entry.error) throw new Error(entry.error.message);
      if (entry.type !== 'result' || entry.message.role !== 'tool') continue;
      results += 1;
      console.log(`${entry.tool}: ${entry.message.content.replaceAll('\n', '\n  ')}`);
    }
  }
}

await showResults(3);
await sleep(1_000);
await replaceWorker('in the middle of a command');
await showResults(4);

let request: Pending | undefined;
while (!(request = (await session.status()).pending[0])) await sleep(100);
console.log(`\n${request.tool} ${request.arguments} waits for approval, for these changes:\n`);
for (const { path, change, patch } of await (await session.workspace({ request: request.id })).diff()) {
  console.log(patch ?? `${change}: ${path}`);
}
await replaceWorker('while the request waits');
await session.decide({ id: request.id, approved: true });
await showResults(5);
console.log(`\n${(await session.reply(id)).text} The repository now has:\n`);
console.log(git('diff', `main..${context.branch}`));
process.exit(0);
