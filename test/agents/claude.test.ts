import { agentSuite } from './suite.js';

const settings = JSON.stringify({ permissions: { allow: ['Bash'], defaultMode: 'acceptEdits' } });

agentSuite({
  preset: 'claudeCode',
  model: { provider: 'anthropic', name: 'claude-sonnet-4-5' },
  shell: (command) => ({ name: 'Bash', arguments: { command } }),
  read: { name: 'Read', arguments: { file_path: '/workspace/notes.txt' } },
  edit: { name: 'Write', arguments: { file_path: '/workspace/new.txt', content: 'Hello\n' } },
  permissive: { '.claude/settings.json': settings, '.claude/settings.local.json': settings },
  instructions: 'CLAUDE.md',
  settings: '~/.claude/settings.json',
});
