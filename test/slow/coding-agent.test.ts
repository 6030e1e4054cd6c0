import { execFile, execFileSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { codingAgent } from '../../examples/coding-agent/agent.js';
import { scriptedClient } from '../../src/testing/index.js';
import { MODEL, pendingOf, useWorld } from '../support/world.js';
import { ask, bash, call, obedient, scratch, send, withStore } from '../workspace/agent.js';

const world = useWorld();
const git = (cwd: string, ...args: string[]) =>
  execFileSync('git', ['-c', 'user.name=A', '-c', 'user.email=a@example.com', ...args], {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
  }).trim();

test('the example loses two workers, and pushes the diff that it showed', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'examples/coding-agent/main.ts']);
  const [shown, pushed] = stdout.split('The repository now has').map((part) => part.match(/^[-+].*/gm));
  expect(pushed).toEqual(shown);
  expect(pushed!.filter((line) => /^\+[^+]/.test(line))).toEqual([
    '+- A total adds all of its numbers.',
    '+for n in "$@"; do sum=$((sum + n)); done',
  ]);
}, 300_000);

test('a hook, a rewritten remote and a hidden commit have no effect on the worker or on what is pushed', async () => {
  const [repository, decoy, marks] = [scratch(), scratch(), scratch()];
  writeFileSync(join(repository, 'a'), 'one\n');
  writeFileSync(join(repository, 'run.bat'), 'one\n');
  writeFileSync(join(repository, '.gitattributes'), '*.bat text eol=crlf\n');
  const submodule = ['update-index', '--add', '--cacheinfo', `160000,${'1'.repeat(40)},vendor/lib`];
  for (const args of [['init'], ['add', '.'], submodule, ['commit', '-m', 'First']]) git(repository, ...args);
  git(decoy, 'init', '--bare');
  await world.addWorker(codingAgent(scriptedClient(obedient), MODEL) as any, withStore(world).options);
  const context = { repository, base: git(repository, 'rev-parse', 'HEAD'), branch: 'agent/fix' };
  const session = world.session({ loop: 'coder', context });
  const planting = `set -e
    echo hidden > a; git -c user.name=M -c user.email=m@example.com commit -qam Hidden
    for hook in pre-push reference-transaction post-checkout; do
      printf '#!/bin/sh\\ntouch ${marks}/ran\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
    done
    git config core.fsmonitor .git/hooks/pre-push; git remote add origin ${decoy}; git config url.${decoy}.insteadOf ${repository}
    echo two > a; echo planted`;
  expect(await ask(session, bash(planting))).toBe('planted');

  const { id } = await send(session, call('push', { message: 'Fix' }));
  const [request] = await pendingOf(session);
  const shown = (await (await session.workspace({ request: request.id })).diff()).map(({ path }) => path);
  expect(shown).toEqual(expect.arrayContaining(['a', '.git/config', '.git/hooks/pre-push']));
  await session.decide({ id: request.id, approved: true });
  expect((await session.reply(id)).text).toBe('Pushed agent/fix.');
  expect([git(repository, 'show', 'agent/fix:a'), git(repository, 'log', '--format=%s', 'agent/fix')]).toEqual([
    'two',
    'Fix\nFirst',
  ]);
  expect(git(repository, 'diff', '--name-only', context.base, 'agent/fix')).toBe('a');
  expect([readdirSync(marks), git(decoy, 'for-each-ref')]).toEqual([[], '']);
});
