import { expect, test } from '@jest/globals';
import { Recorder } from '../../src/acp/recorder.js';

function recording() {
  const recorder = new Recorder(({ input }) => input);
  recorder.isMuted = false;
  const say = (text: string) => recorder.add({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
  const update = (fields: object) => recorder.add({ sessionUpdate: 'tool_call_update', toolCallId: 'a', ...fields });
  recorder.add({ sessionUpdate: 'tool_call', toolCallId: 'a', title: 'ls', kind: 'execute' });
  return { recorder, say, update };
}

test("watchers see all the text of a step's first turn, and none of its second", () => {
  const { recorder, say, update } = recording();
  let shown = '';
  say('Let me ');
  recorder.showTo((progress) => void (shown += progress.type === 'text' ? progress.text : ''));
  say('look.');
  update({ status: 'completed' });
  say('It is empty.');
  expect(recorder.take(true, [])).toMatchObject({ before: { text: 'Let me look.' }, after: { text: 'It is empty.' } });
  expect(shown).toBe('Let me look.');
});

test("a command's output that comes in pieces is its result", () => {
  const { recorder, update } = recording();
  for (const data of ['a.txt\n', 'b.txt\n']) update({ _meta: { terminal_output_delta: { data } } });
  update({ status: 'completed', rawOutput: { exit_code: 0 } });
  expect(recorder.take(false, []).done).toMatchObject([{ status: 'ok', text: 'a.txt\nb.txt\n' }]);
});
