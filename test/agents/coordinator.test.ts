import { execFileSync } from 'node:child_process';
import { delimiter, dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { obedient } from '../acp/support.js';
import { ROOT, useProject } from '../cli/project.js';
import { API_KEY, startProvider } from '../support/provider.js';
import { installAgent } from './install.js';

const project = useProject({ embedded: true });

test('the coordinator example, run as its comment says, pushes what Claude Code has fixed', async () => {
  const repository = project.path('repository');
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=A', '-c', 'user.email=a@example.com', ...args], {
      cwd: repository,
      encoding: 'utf8',
      stdio: 'pipe',
    }).trim();
  project.write('repository/total.txt', '5\n');
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'First']]) git(...args);

  const fixer = obedient((command) => ({ name: 'Bash', arguments: { command } }));
  const turns = [
    { calls: [{ name: 'fixer', arguments: { task: 'run: echo 6 > total.txt' } }] },
    { calls: [{ name: 'push', arguments: { message: 'Mend the total' } }] },
    { text: 'It is pushed.' },
  ];
  const provider = await startProvider((request) => {
    if (request.tools.some(({ name }) => name === 'fixer')) return turns.shift()!;
    return request.tools.length === 0 ? { text: '{}' } : fixer(request);
  });
  try {
    const PATH = [dirname(await installAgent('claudeCode')), process.env.PATH].join(delimiter);
    const context = JSON.stringify({ repository, base: git('rev-parse', 'HEAD'), branch: 'agent/fix' });
    const running = project.start(
      ['run', join(ROOT, 'examples/coordinator.ts'), 'Please fix it.', '--context', context],
      {
        env: { PATH, ANTHROPIC_BASE_URL: provider.url, ANTHROPIC_API_KEY: API_KEY },
        terminal: true,
      },
    );
    for (const shown of ['echo 6 > total.txt', 'Mend the total']) {
      await running.sees(shown);
      await running.sees('Approve? ');
      running.type('y\r');
    }
    expect(await running.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('It is pushed.') });
    expect([git('show', 'agent/fix:total.txt'), git('diff', '--name-only', 'HEAD', 'agent/fix')]).toEqual([
      '6',
      'total.txt',
    ]);
  } finally {
    await provider.close();
  }
}, 600_000);
