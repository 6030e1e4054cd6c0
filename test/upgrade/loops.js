import { ledgerIn } from './ledger.js';

/** The task queue of the application's own workflow and activity. No deploy touches its worker. */
export const TEAM_QUEUE = 'team';
/** A text that the loop `keeper` withholds from its model. */
export const SECRET = 'the secret code';

/**
 * The loops that a build serves. A message is a tool's name followed by its task, and the answer repeats the result.
 * Each effect is a line in the ledger. Slow work goes on until the test releases its task.
 */
export function loopsOf(build, { directory, system }) {
  const { defineLoop, defineTool, scriptedClient, InferenceError, UnknownOutcomeError, z } = build;
  const ledger = ledgerIn(directory);
  const { record, isReleased, released } = ledger;
  const tool = (name, result, options) =>
    defineTool({
      name,
      description: name,
      input: z.object({ task: z.string() }),
      run({ task }, runOptions) {
        record(task, runOptions.idempotencyKey);
        return result(task, runOptions);
      },
      ...options,
    });
  const tools = [
    tool('charge', () => 'charged'),
    tool('read', () => 'text '.repeat(30_000)),
    tool('page', () => 'text '.repeat(8_000)),
    tool('pay', () => 'paid', { approval: true }),
    tool('wire', () => Promise.reject(new UnknownOutcomeError('The bank hung up.')), { onUnknownOutcome: 'hold' }),
    tool('ship', released),
    tool('sync', released, { idempotent: true }),
  ];

  async function play({ messages, tools: offered }) {
    const { message } = messages.at(-1);
    if (message.role === 'tool') return { text: message.content.slice(0, 15) };
    const [name, ...words] = message.text.split(' ');
    const task = words.join(' ');
    if (offered.some((one) => one.name === name)) return { calls: [{ name, arguments: { task } }] };
    if (name === 'think') {
      record(task);
      return { text: await released(task) };
    }
    if (name === 'fail' && !isReleased(task)) throw new InferenceError('permanent', 'The key has expired.');
    if (name === 'stall' && !isReleased(task)) throw new InferenceError('retryable', 'Overloaded.');
    return { text: 'heard' };
  }
  const usage = { inputTokens: 10, outputTokens: 0, totalTokens: 10 };
  const client = scriptedClient(async (request) => ({ ...(await play(request)), usage }));

  const common = { client, model: { provider: 'test', name: 'scripted' }, tools };
  const helper = defineLoop({ ...common, name: 'helper', description: 'Helps.' });
  return [
    defineLoop({ ...common, name: 'agent', delegates: [helper] }),
    defineLoop({ ...common, name: 'edited', system }),
    ...(build.waitFor ? loopsSinceWaits(build, { common, tool, ledger, directory }) : []),
  ];
}

/** The loops that use what 0.1.0 lacks: waits, state, checks, hooks, fallbacks, patience and prices. */
function loopsSinceWaits(build, { common, tool, ledger, directory }) {
  const { defineLoop, defineCheck, scriptedClient, waitFor, InferenceError, z } = build;
  const { record, isReleased, released } = ledger;
  const woken = (task, key, result) => {
    record(`${task}-woken`, key);
    return result;
  };
  /** A tool that waits again at each wake until its task is released, so that a timer is open however long a deploy takes. */
  const repeating = (name, wait) =>
    tool(name, () => waitFor(wait), {
      onWake: ({ task }, { reason }, { idempotencyKey }) =>
        isReleased(task) ? woken(task, idempotencyKey, reason) : waitFor(wait),
    });
  const onWake = ({ task }, { value, data }, { idempotencyKey }) => woken(task, idempotencyKey, `${data} ${value}`);
  const team = (type, task) => ({ type, taskQueue: TEAM_QUEUE, args: [directory, `${task}-work`] });
  const tools = [
    ...common.tools,
    repeating('sleep', { time: '15 s' }),
    repeating('expect', { event: 'never', timeout: '15 s' }),
    tool('listen', () => waitFor({ event: 'mail', timeout: '1 day' })),
    tool('order', () => waitFor({ event: 'mail', data: 'got' }), { onWake, approval: true }),
    tool('remind', () => waitFor({ event: 'mail', data: 'got', background: 'set' }), { onWake }),
    tool('ask', () => waitFor({ question: 'How?', choices: ['air', 'sea'] })),
    tool('job', (task) => waitFor({ workflow: team('printJob', task) })),
    tool('print', (task) => waitFor({ activity: team('print', task) })),
    tool('risk', () => 'risked'),
    tool('overrun', released, { timeout: '2 s', onUnknownOutcome: 'hold' }),
    tool(
      'note',
      (task, { state, setState }) => {
        setState({ notes: [...state.notes, task] });
        return 'noted';
      },
      { writesState: true },
    ),
  ];
  const checks = [
    defineCheck({
      name: 'in',
      on: 'message',
      run: ({ text }) => (text.includes(SECRET) ? { refuse: 'No.' } : undefined),
    }),
    defineCheck({
      name: 'risk',
      on: 'call',
      run: ({ tool: name }) => (name === 'risk' ? { ask: 'Risky.' } : undefined),
    }),
    defineCheck({
      name: 'out',
      on: 'result',
      timeout: '10 min',
      async run({ input, text }) {
        if (text !== SECRET) return undefined;
        record(`${input.task}-checked`);
        await released(input.task);
        return { replace: 'withheld' };
      },
    }),
  ];
  const hook = ({ id }, { sessionId, idempotencyKey }) => {
    if (!isReleased(sessionId)) throw new Error('The chat is down.');
    record(`${sessionId}-told`, `${id} ${idempotencyKey}`);
  };
  const spent = scriptedClient(({ messages }) => {
    record(`${messages[0].message.text.split(' ')[1]}-first-model`);
    throw new InferenceError('permanent', 'No credit.', { quotaSpent: true });
  });

  // A turn costs a cent.
  const model = { ...common.model, price: { input: 1_000, output: 0 } };
  const full = { ...common, model, tools, checks, state: z.object({ notes: z.array(z.string()).default([]) }) };
  const helper = defineLoop({ ...full, name: 'aide', description: 'Helps.' });
  const fallbacks = [{ client: common.client, model: { ...model, name: 'spare' } }];
  // The changelog has this step for a loop that shares a writer with its delegate.
  const upgraded = build.version === '0.2.0' ? {} : { allowSharedWriters: true };
  return [
    defineLoop({ ...full, ...upgraded, name: 'keeper', delegates: [helper] }),
    defineLoop({ ...full, name: 'telling', onReply: hook, onRequest: hook }),
    defineLoop({ ...full, name: 'patient', limits: { attempts: 1, patience: '4 min' } }),
    defineLoop({ ...full, name: 'backed', client: spent, fallbacks }),
    defineLoop({ ...full, name: 'metered', limits: { sessionCost: 0.035 } }),
  ];
}
