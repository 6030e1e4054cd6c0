/**
 * The agent of a Next.js chat. It runs in a worker of its own, and its model is scripted, so it needs no key.
 * Run `npm install` in the repository and then in this folder. Then, in two terminals:
 *
 *   npm run agent
 *   npm run dev
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { defineLoop, defineTool, waitFor, type InferenceClient, type InferenceRequest } from 'longloop';
import { scriptedClient, type ScriptedTurn } from 'longloop/testing';
import { z } from 'zod';

const refund = defineTool({
  name: 'refund',
  description: 'Refund an order.',
  input: z.object({ order: z.string() }),
  approval: true,
  run: ({ order }) => `Order ${order} is refunded.`,
});

const remind = defineTool({
  name: 'remind',
  description: 'Remind the customer after some seconds.',
  input: z.object({ seconds: z.int().positive() }),
  run: ({ seconds }) => waitFor({ time: `${seconds} seconds`, background: 'The reminder is set.' }),
  onWake: () => 'This is your reminder.',
});

const listFiles = defineTool({
  name: 'list_files',
  description: 'List the files that the customer has sent.',
  input: z.object({}),
  idempotent: true,
  async run(_input, { attachments }) {
    const files = await attachments();
    return `I have ${files.map(({ name, size }) => `${name} (${size} bytes)`).join(' and ')}.`;
  },
});

const POLICY =
  'You may return any kettle, pan or knife within thirty days, with or without its box. We pay for the postage, and ' +
  'the money goes back the way it came, as soon as one of us has approved it. That is the whole policy.';

function script({ messages }: InferenceRequest): ScriptedTurn {
  const last = messages.at(-1)?.message;
  if (last?.role === 'tool') return last.content;
  const said = JSON.stringify(last);
  const [, verb = '', number] = /(refund|remind)\D*(\d+)/i.exec(said) ?? [];
  if (said.includes('your reminder')) return 'This is your reminder.';
  if (last && 'parts' in last) return { calls: [{ name: 'list_files' }] };
  if (/refund/i.test(verb)) return { calls: [{ name: 'refund', arguments: { order: String(number) } }] };
  if (/remind/i.test(verb)) return { calls: [{ name: 'remind', arguments: { seconds: Number(number) } }] };
  return /policy/i.test(said) ? POLICY : 'Try "Refund order 17", "Remind me in 5 seconds", "Your policy?" or a file.';
}

/** Says the script's text a word at a time, as a model does. For a real one, see `longloop/providers`. */
const client: InferenceClient = {
  async infer(request, options) {
    const result = await scriptedClient(script).infer(request, { ...options, onProgress: () => undefined });
    for (const text of result.turn.text.match(/\S+\s*/g) ?? []) {
      options.onProgress({ type: 'text', blockId: '0', text });
      await sleep(80, undefined, { signal: options.signal });
    }
    return result;
  },
};

export default defineLoop({
  name: 'shop',
  client,
  model: { provider: 'scripted', name: 'model-a' },
  system: 'You help the customers of a kitchen shop.',
  tools: [refund, remind, listFiles],
});
