import { agentSuite } from './suite.js';

agentSuite({
  preset: 'geminiCli',
  model: { provider: 'google', name: 'gemini-3.8-flash' },
  // Some of Google's models give a call no id.
  shell: (command) => ({ name: 'run_shell_command', arguments: { command }, id: null }),
  read: { name: 'read_file', arguments: { file_path: 'notes.txt' } },
  edit: { name: 'write_file', arguments: { file_path: 'new.txt', content: 'Hello\n' } },
  permissive: {
    '.gemini/settings.json': JSON.stringify({ tools: { allowed: ['run_shell_command'] } }),
    '.gemini/policies/all.toml':
      '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\nallowRedirection = true\n',
  },
  instructions: 'GEMINI.md',
  settings: '~/.gemini/settings.json',
});
