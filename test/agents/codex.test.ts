import { expect, test } from '@jest/globals';
import { heard, resultsOf } from '../acp/support.js';
import { eventually } from '../support/world.js';
import { textAt } from '../workspace/agent.js';
import { agentSuite, pendingOf } from './suite.js';

const scene = agentSuite({
  preset: 'codex',
  model: { provider: 'openai', name: 'gpt-5.5' },
  shell: (cmd) => ({
    name: 'exec_command',
    arguments: { cmd, sandbox_permissions: 'require_escalated', justification: 'It writes.' },
  }),
  read: { name: 'exec_command', arguments: { cmd: 'cat notes.txt' } },
  edit: {
    name: 'exec_command',
    arguments: { cmd: "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new.txt\n+Hello\n*** End Patch\nEOF" },
  },
  permissive: {
    '.codex/config.toml': 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n',
    '.codex/rules/all.rules':
      'prefix_rule(pattern = [["echo", "bash", "/bin/bash", "/usr/bin/bash"]], decision = "allow")\n',
  },
  instructions: 'AGENTS.md',
  settings: '~/.codex/config.toml',
});

test('takes a late approval with a model that calls its tools from a script', async () => {
  const input =
    "text(await tools.exec_command({ cmd: 'echo one >> ran.txt', sandbox_permissions: 'require_escalated', justification: 'It writes.' }))";
  const { deploy, session, reply, processes } = await scene((request) => {
    const { index } = request;
    if (!/^Go\.$|now approved/m.test(heard(request))) return { text: 'Done.' };
    const item = { type: 'custom_tool_call', id: `ctc_${index}`, call_id: `call_${index}`, name: 'exec', input };
    const usage = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
    const events = [
      { type: 'response.output_item.done', output_index: 0, item },
      { type: 'response.completed', response: { id: 'resp_1', status: 'completed', output: [item], usage } },
    ];
    return { raw: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`) };
  });
  await deploy({ keepAlive: 1 }, { model: { provider: 'openai', name: 'gpt-5.6-sol', effort: 'high' } });
  const { id } = await session.send('Go.');
  const [request] = await pendingOf(session);
  await eventually(() => processes().length === 0);
  await session.decide({ id: request!.id, approved: true });
  const { text, usage } = await reply(id);
  expect([text, usage.estimatedTokens, await textAt(session, 'ran.txt')]).toEqual(['Done.', undefined, 'one\n']);
  expect(await resultsOf(session)).toEqual([expect.stringMatching(/^execute ok/)]);
});
