/**
 * A coordinator hands a bug to Claude Code, and pushes the result once a person has approved the diff. Claude Code works on
 * the coordinator's files, in a sandbox with no network. It may edit as it likes, and each command waits for a person.
 * It needs Linux, git, bubblewrap, and `claude-agent-acp` on the PATH.
 *
 *   export ANTHROPIC_API_KEY=... MODEL=<model id>
 *   npx longloop run examples/coordinator.ts 'The test fails. Please fix it.' \
 *     --context '{"repository":"/path/to/repo","base":"<commit>","branch":"agent/fix"}'
 */
import { defineLoop, type InferenceClient, type Loop, type Model } from 'longloop';
import { claudeCode, type Harness } from 'longloop/acp';
import { anthropic } from 'longloop/providers';
import { context, push, workspace, type Context } from './coding-agent/agent.js';

export function coordinator(client: InferenceClient, agent: Harness, model: Model): Loop<Context> {
  const fixer = defineLoop({
    name: 'fixer',
    description: 'Fixes a bug in the repository, and says what it changed.',
    client: agent,
    model,
    system: 'Run the tests first, make the smallest change that mends them, and run them again.',
    workspace: 'parent',
  });
  return defineLoop({
    name: 'coordinator',
    client,
    model,
    system: 'Hand each bug to the fixer. Push when it says that the tests pass.',
    context,
    workspace,
    delegates: [fixer],
    tools: [push],
  });
}

export default coordinator(anthropic(), claudeCode({ approval: ({ kind }) => kind !== 'edit' }), {
  provider: 'anthropic',
  name: process.env.MODEL ?? 'claude-sonnet-4-5',
});
