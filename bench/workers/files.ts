import { defineLoop, type Loop } from '../../src/index.js';
import { scriptedClient } from '../../src/testing/index.js';
import { recall } from '../../src/toolkit/index.js';
import { at } from '../harness/lists.js';
import { readerOptions } from './loops.js';

/** It answers with the number of files whose bytes its request held. Its provider's name gives it Anthropic's limits. */
const clerk = defineLoop({
  name: 'clerk',
  model: { provider: 'anthropic', name: 'scripted', capacity: { contextTokens: 200_000 } },
  client: scriptedClient(({ messages }) => {
    const parts = messages.flatMap(({ message }) => ('parts' in message ? message.parts : []));
    return {
      text: String(parts.filter(({ type }) => type === 'inlineFile').length),
      usage: { inputTokens: 1, outputTokens: 1, totalTokens: 2 },
    };
  }),
});

const searching = scriptedClient(({ messages }) => {
  const { message } = at(messages, -1);
  if (message.role === 'tool') return message.content;
  return {
    calls: [{ name: 'recall', arguments: { query: 'text' in message ? message.text.replace('Find ', '') : '' } }],
  };
});

/** The reader, which also searches its past when a message begins with "Find". */
const recaller = defineLoop({
  ...readerOptions,
  name: 'recaller',
  tools: [...readerOptions.tools, recall()],
  client: {
    infer(request, options) {
      const last = request.messages.slice(-3).findLast(({ message }) => message.role === 'user')?.message;
      const isSearch = request.purpose !== 'summary' && last && 'text' in last && last.text.startsWith('Find ');
      return (isSearch ? searching : readerOptions.client).infer(request, options);
    },
  },
});

export const fileLoops: readonly Loop[] = [clerk, recaller];
