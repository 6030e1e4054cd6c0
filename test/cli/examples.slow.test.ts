import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { API_KEY, startProvider } from '../support/provider.js';
import { ROOT, useProject } from './project.js';

const project = useProject();

test.concurrent('the support agent takes a real provider from the environment, and chats through a pipe', async () => {
  const provider = await startProvider(({ messages }) => {
    const last = messages.at(-1)!;
    return last.text === 'Refund 17'
      ? { calls: [{ name: 'refund', arguments: { order: '17', cents: 100 } }] }
      : { text: last.role === 'tool' ? 'Refunded.' : 'Bye.' };
  });
  const env = {
    AGENT_MODEL: 'anthropic/some-model',
    ANTHROPIC_BASE_URL: provider.url,
    ANTHROPIC_API_KEY: API_KEY,
    SUPPORT_LEDGER: project.path('ledger'),
  };
  const chat = ['chat', join(ROOT, 'examples/support.ts'), '--session', randomUUID(), '--task-queue', randomUUID()];
  const input = 'Refund 17\r\n\r\n/help\nThanks\n/exit\nNever sent';
  const result = await project.spawned(chat, { env, input }).finally(() => provider.close());
  expect(result).toMatchObject({ code: 0, stdout: 'Refunded.\nBye.\n', stderr: expect.stringContaining('/exit ') });
  expect(provider.requests[0]).toMatchObject({ protocol: 'anthropic', model: 'some-model' });
  expect(JSON.parse(readFileSync(env.SUPPORT_LEDGER, 'utf8'))).toMatchObject({ order: '17', cents: 100 });
});

test.concurrent('the repository assistant delegates its reading, and writes only once that is approved', async () => {
  mkdirSync(project.path('repository'));
  project.write('repository/README.md', 'A kettle simulator.');
  const repository = realpathSync(project.path('repository'));
  const notes = join(repository, 'NOTES.md');
  const provider = await startProvider(({ messages, tools }) => {
    const results = messages.filter(({ role }) => role === 'tool').map(({ text }) => text);
    const call = (name: string, input: object) => ({ calls: [{ name, arguments: input }] });
    if (!tools.some(({ name }) => name === 'write_file')) {
      return results[0]
        ? { text: `It says: ${results[0]}` }
        : call('read_text_file', { path: join(repository, 'README.md') });
    }
    if (results.length === 0) return call('researcher', { task: 'What is this project?' });
    return results.length === 1 ? call('write_file', { path: notes, content: results[0] }) : { text: 'Noted.' };
  });
  try {
    const env = { AGENT_MODEL: 'local/some/model', AGENT_BASE_URL: provider.url, REPOSITORY: repository };
    const file = join(ROOT, 'examples/repository-assistant.ts');
    const running = project.start(['run', file, 'Write notes', '--session', randomUUID()], { env, terminal: true });
    await running.sees('write_file waits for approval');
    await running.sees('Approve? ');
    expect(existsSync(notes)).toBe(false);
    running.type('y\r');
    expect(await running.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('Noted.') });
    expect(readFileSync(notes, 'utf8')).toBe('It says: A kettle simulator.');
  } finally {
    await provider.close();
  }
});
