/** The loops behind `npm start`: the support agent, and one that edits a file. Its shell is JavaScript, so it needs no program. */
import { defineLoop } from 'longloop';
import { scriptedClient } from 'longloop/testing';
import { virtualShell, workspaceTools } from 'longloop/workspace';
import support from '../support.js';

const coder = defineLoop({
  name: 'coder',
  client: scriptedClient([
    { calls: [{ name: 'write_file', arguments: { path: 'CHANGES.md', content: '# Changes\n' } }] },
    { calls: [{ name: 'bash', arguments: { command: 'echo "- Seal the kettle." >> CHANGES.md; sleep $PAUSE' } }] },
    'I have noted the change.',
  ]),
  model: { provider: 'scripted', name: 'coder' },
  // The pause keeps the command running after it has changed the file, so that the demo can kill its worker then.
  workspace: { sandbox: virtualShell({ env: { PAUSE: process.env.CODER_PAUSE_SECONDS ?? '0' } }) },
  tools: [workspaceTools()],
});

export default [support, coder];
