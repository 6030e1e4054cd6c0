import { expect, test } from '@jest/globals';
import { anthropicReply, text } from '../support/provider/frames.js';
import { entriesOf, loopOf, useWorld } from '../support/world.js';

const world = useWorld();

test('a paused search goes on by itself, and its citation reaches the reply and the next request', async () => {
  const search = { type: 'server_tool_use', id: 's', name: 'web_search', input: {} };
  const found = { type: 'web_search_tool_result', tool_use_id: 's', content: [] };
  const citation = { type: 'web_search_result_location', url: 'https://a.example/', encrypted_index: 'e1' };
  const cited = { ...text('Tea is hot.'), citations: [citation] };
  const iterations = [200_000, 90].map((input_tokens) => ({ type: 'message', input_tokens, output_tokens: 5 }));
  const replies = [
    anthropicReply([search], { stop_reason: 'pause_turn' }, { input_tokens: 20, output_tokens: 5 }),
    anthropicReply([found, cited], { stop_reason: 'end_turn' }, { iterations }),
  ];
  const provider = await world.provider(({ index }) => replies[index] ?? { text: 'Ok' });
  await world.deploy(loopOf({ client: provider.client('anthropic') }));
  const session = world.session();

  expect(await session.ask('Is tea hot?')).toMatchObject({
    outcome: 'answered',
    text: 'Tea is hot.',
    usage: { inputTokens: 200_110 },
    citations: [{ url: 'https://a.example/', start: 0, end: 11 }],
  });
  expect(provider.requests[1]!.body.messages.at(-1)).toEqual({ role: 'assistant', content: [search] });

  await session.ask('Thanks');
  expect(provider.requests[2]!.body.messages[2].content).toEqual([found, cited]);
  expect(await entriesOf(session, 'compaction')).toEqual([]);
  expect(JSON.stringify(await session.transcript())).not.toContain('a.example');
});
