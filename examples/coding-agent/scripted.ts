/** The coding agent with a model that follows a script, so that it needs no key. */
import { scriptedClient, type ScriptedTurn } from 'longloop/testing';
import { codingAgent } from './agent.js';

const call = (name: string, input: Record<string, string>): ScriptedTurn => ({ calls: [{ name, arguments: input }] });

export default codingAgent(
  scriptedClient([
    call('bash', { command: 'sh test.sh' }),
    call('read_file', { path: 'total.sh' }),
    call('edit_file', { path: 'total.sh', old: 'sum=$n', new: 'sum=$((sum + n))' }),
    call('bash', { command: 'echo "- A total adds all of its numbers." >> CHANGES.md; sleep 3; sh test.sh' }),
    call('push', { message: 'Add all numbers to the total' }),
    'The test passes, and the fix is pushed.',
  ]),
  { provider: 'scripted', name: 'coder' },
);
