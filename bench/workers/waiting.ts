import { z } from 'zod';
import { defineLoop, defineTool, waitFor, type InferenceRequest, type Loop } from '../../src/index.js';
import { scriptedClient, type ScriptedTurn } from '../../src/testing/index.js';
import { at } from '../harness/lists.js';
import { prose } from '../harness/prose.js';
import { report } from '../harness/serve.js';

export const EVENT = 'go';
export const STATE_BYTES = 60_000;
export const WAKER_WINDOW_TOKENS = 20_000;
const TOKENS_PER_MESSAGE = 50;
const MODEL = { provider: 'bench', name: 'scripted' };
const ENOUGH = 'Enough.';

const hold = defineTool({
  name: 'hold',
  description: 'Wait for the event.',
  input: z.object({}),
  run: () => waitFor({ event: EVENT, timeout: '30 days' }),
});

function holdOnce({ messages }: InferenceRequest): ScriptedTurn {
  return at(messages, -1).message.role === 'tool' ? 'It came.' : { calls: [{ name: 'hold' }] };
}

const listen = defineTool({
  name: 'hold',
  description: 'Wait for one event after another.',
  input: z.object({}),
  run: () => waitFor({ event: EVENT }),
  onWake: () => waitFor({ event: EVENT }),
});

const remind = defineTool({
  name: 'remind',
  description: 'Set a reminder, unless enough have been set.',
  input: z.object({ times: z.int().optional() }),
  writesState: true,
  run({ times }, { state, setState }) {
    const left = times ?? z.int().parse(state.left);
    setState({ left: left - 1 });
    return left > 0 ? waitFor({ time: 1, background: 'Set.' }) : ENOUGH;
  },
});

/** A message says how often to wake. Each wake is an exchange, in which the model sets the next reminder. */
function remindAgain({ messages, tools }: InferenceRequest): ScriptedTurn {
  const inputTokens = messages.length * TOKENS_PER_MESSAGE;
  const usage = { inputTokens, outputTokens: 0, totalTokens: inputTokens };
  const { message } = at(messages, -1);
  if (message.role === 'tool' && message.content === ENOUGH) report('request');
  if (tools.length === 0 || message.role === 'tool') return { text: 'Done.', usage };
  const times = message.role === 'user' && 'text' in message ? Number(message.text) : null;
  return { calls: [{ name: 'remind', arguments: { times } }], usage };
}

/** A message says how many steps to take. If the context says so, the first fills the state and each later one changes it. */
const counter = defineLoop({
  name: 'counter',
  model: MODEL,
  context: z.object({ writes: z.boolean() }),
  state: z.object({ bulk: z.string().default(''), count: z.int().default(0) }),
  limits: { steps: 2_000, calls: 2_000 },
  tools: [
    defineTool<z.ZodObject, { writes: boolean }>({
      name: 'count',
      description: 'Count one step.',
      input: z.object({}),
      writesState: true,
      run(_input, { context, state, setState }) {
        if (context.writes)
          setState(state.bulk ? { count: Number(state.count) + 1 } : { bulk: prose('bulk', STATE_BYTES) });
        return 'Counted.';
      },
    }),
  ],
  client: scriptedClient(({ messages }) => {
    const { message } = at(messages, 0);
    const steps = 'text' in message ? Number(message.text) : 0;
    return messages.length < 2 * steps ? { calls: [{ name: 'count' }] } : 'Done.';
  }),
});

/** A message says up to which count to go. Each step writes the whole state anew. */
const rewriter = defineLoop({
  name: 'rewriter',
  model: { ...MODEL, capacity: { contextTokens: WAKER_WINDOW_TOKENS } },
  state: z.object({ bulk: z.string().default(''), count: z.int().default(0) }),
  limits: { steps: 2_000, calls: 2_000 },
  tools: [
    defineTool({
      name: 'rewrite',
      description: 'Write the state anew.',
      input: z.object({ upTo: z.int() }),
      writesState: true,
      run({ upTo }, { state, setState }) {
        const count = Number(state.count) + 1;
        setState({ count, bulk: prose(`bulk ${count}`, STATE_BYTES) });
        return count < upTo ? String(upTo) : ENOUGH;
      },
    }),
  ],
  client: scriptedClient(({ messages, tools }) => {
    const inputTokens = messages.length * TOKENS_PER_MESSAGE;
    const usage = { inputTokens, outputTokens: 0, totalTokens: inputTokens };
    const { message } = at(messages, -1);
    const upTo = Number('content' in message ? message.content : 'text' in message && message.text);
    return tools.length > 0 && upTo > 0
      ? { calls: [{ name: 'rewrite', arguments: { upTo } }], usage }
      : { text: 'Done.', usage };
  }),
});

export const waitingLoops: Loop[] = [
  defineLoop({ name: 'waiter', model: MODEL, tools: [hold], client: scriptedClient(holdOnce) }),
  defineLoop({ name: 'listener', model: MODEL, tools: [listen], client: scriptedClient(holdOnce) }),
  defineLoop({
    name: 'timed-waiter',
    model: MODEL,
    tools: [hold],
    client: scriptedClient((request) => {
      report('request');
      return holdOnce(request);
    }),
  }),
  defineLoop({
    name: 'waker',
    model: { ...MODEL, capacity: { contextTokens: WAKER_WINDOW_TOKENS } },
    state: z.object({ left: z.int().default(0) }),
    tools: [remind],
    client: scriptedClient(remindAgain),
  }),
  counter,
  rewriter,
];
