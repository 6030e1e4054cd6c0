import { expect, test } from '@jest/globals';
import { replayTexts } from '../../activities/turn-asides.js';
import { anthropicReply, googleReply, openaiReply, text } from '../support/provider/frames.js';
import { ADAPTERS, clientOf, infer, serve } from './harness.js';

test.each(ADAPTERS)('checks get the reasoning that %s stores, and no signature, call or answer', async (adapter) => {
  const calls = [{ name: 'add', arguments: { note: 'An argument' } }];
  const provider = await serve({ reasoning: 'First,\nthink.', signed: true, text: 'Adding.', calls });
  const { turn } = await infer(clientOf(adapter, provider));
  const { reasoning, hosted } = replayTexts(turn);
  const stored = turn.providerData?.includes('think.') ? ['First,', 'think.'] : [''];
  expect([[...new Set(reasoning.split('\n'))], hosted]).toEqual([stored, []]);
});

test.each([
  [
    'anthropic',
    'web_fetch_tool_result',
    anthropicReply(
      [
        { type: 'web_fetch_tool_result', tool_use_id: 's', content: { source: { type: 'text', data: 'A page' } } },
        text('Ok'),
      ],
      { stop_reason: 'end_turn' },
    ),
  ],
  [
    'openai',
    'mcp_call',
    openaiReply(
      { type: 'mcp_call', id: 'm', name: 'find', arguments: '{}', output: 'A page' },
      { type: 'message', content: [{ text: 'Ok' }] },
    ),
  ],
  [
    'google',
    'codeExecutionResult',
    googleReply({
      content: { parts: [{ codeExecutionResult: { output: 'A page' } }, { text: 'Ok' }] },
      finishReason: 'STOP',
    }),
  ],
] as const)("checks get the result of a hosted tool of %s's", async (adapter, tool, reply) => {
  const { turn } = await infer((await serve(reply)).client(adapter));
  expect(replayTexts(turn).hosted).toEqual([{ tool, text: 'A page' }]);
});
